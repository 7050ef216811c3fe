//! Reads other programs' JSON: within a bound on memory, and whatever its text holds.

use std::borrow::Cow;

use serde_json::Value;

/// Values in one document. Two bytes of `0,` parse to about a hundred, so a limit on bytes is not enough.
const VALUE_LIMIT: usize = 1_000_000;

/// Why some bytes were not parsed. It reads on from their name, as in "the line is not JSON".
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("has over {VALUE_LIMIT} values")]
    Crowded,
    #[error("is not JSON")]
    Malformed(#[from] serde_json::Error),
}

/// Parses `json`, with U+FFFD in place of invalid UTF-8 and of half a surrogate pair.
pub fn parse(json: &[u8]) -> Result<Value, JsonError> {
    Ok(serde_json::from_str(&prepare(json)?)?)
}

/// The text that [`parse`] would read, for a caller with a parser of its own.
/// It is borrowed if nothing had to be replaced.
pub fn prepare(json: &[u8]) -> Result<Cow<'_, str>, JsonError> {
    if is_crowded(json) {
        return Err(JsonError::Crowded);
    }
    // Node writes half a pair when a string was cut inside an emoji.
    Ok(respell(String::from_utf8_lossy(json), |meant| {
        meant.is_none().then_some(char::REPLACEMENT_CHARACTER)
    }))
}

/// `json` with each printable ASCII character in its shortest spelling, so that a
/// secret can be found in a text that cannot be parsed.
pub fn without_needless_escapes(json: &[u8]) -> Cow<'_, str> {
    respell(String::from_utf8_lossy(json), |meant| meant.filter(|c| matches!(c, ' '..='~')))
}

/// Whether `json` has over [`VALUE_LIMIT`] values, of which an empty list or object counts as two.
fn is_crowded(json: &[u8]) -> bool {
    let mut quoted = false;
    let mut escaped = false;
    let begins_value = |byte: &&u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' => return !quoted,
            _ => {}
        }
        false
    };
    json.len() >= VALUE_LIMIT && json.iter().filter(begins_value).count() >= VALUE_LIMIT
}

/// Shows `replace` what each `\u` or `\/` escape means, which for half a pair is nothing,
/// and writes the character that it returns in the escape's place.
fn respell(text: Cow<'_, str>, replace: impl Fn(Option<char>) -> Option<char>) -> Cow<'_, str> {
    let mut changed = String::new();
    let mut copied = 0;
    let mut next = 0;
    while let Some(start) = text[next..].find('\\').map(|found| next + found) {
        let rest = &text[start..];
        let Some((length, meant)) = leading_escape(rest) else {
            next = start + if rest.starts_with(r"\\") { 2 } else { 1 };
            continue;
        };
        next = start + length;
        if let Some(replacement) = replace(meant) {
            changed.push_str(&text[copied..start]);
            changed.extend(matches!(replacement, '"' | '\\').then_some('\\'));
            changed.push(replacement);
            copied = next;
        }
    }
    if copied == 0 { text } else { Cow::Owned(changed + &text[copied..]) }
}

/// The length and meaning of the `\u` or `\/` escape that `text` begins with.
fn leading_escape(text: &str) -> Option<(usize, Option<char>)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    if text.starts_with(r"\/") {
        return Some((2, Some('/')));
    }
    let meant = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok();
    Some((6 * meant.map_or(1, char::len_utf16), meant))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_count_and_what_a_string_holds_does_not() {
        let text = "\",[{\\".repeat(VALUE_LIMIT);
        let with = |zeros| parse(json!([text, vec![0; zeros]]).to_string().as_bytes());
        assert!(with(VALUE_LIMIT - 3).is_ok());
        assert!(matches!(with(VALUE_LIMIT - 2), Err(JsonError::Crowded)));
    }

    #[test]
    fn broken_text_is_replaced_and_sound_text_is_kept() {
        for (json, text) in [
            (&br#""ship \ud83d""#[..], "ship \u{fffd}"),
            (br#""\uDE80 off""#, "\u{fffd} off"),
            (br#""\ud83d\ud83d\ude80\ude80""#, "\u{fffd}🚀\u{fffd}"),
            (br#""\ud83d\u0041\ud83d\n""#, "\u{fffd}A\u{fffd}\n"),
            (br#""\\ud83d \\\ud83d""#, "\\ud83d \\\u{fffd}"),
            (b"\"caf\xe9 \xf0\x9f\"", "caf\u{fffd} \u{fffd}"),
        ] {
            assert_eq!(parse(json).unwrap(), text);
        }
        assert!(matches!(prepare(br#""\ud83d\ude80 \/""#), Ok(Cow::Borrowed(_))));
        for json in [r#""\ud8"#, r#""\é""#, r#""\u+abc""#, "\\"] {
            assert!(matches!(parse(json.as_bytes()), Err(JsonError::Malformed(_))), "{json}");
        }
    }

    #[test]
    fn needless_escapes_go_and_the_meaning_stays() {
        let json = br#""\u0061\/\u0022\u005c\\u0061\u000a""#;
        assert_eq!(without_needless_escapes(json), r#""a/\"\\\\u0061\u000a""#);
    }
}
