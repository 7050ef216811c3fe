//! Keeps other people's text harmless and bounded.

use super::{Error, Result};

/// `text` with every character that could steer a terminal replaced. Line
/// breaks and tabs stay.
pub fn plain(text: &str) -> String {
    let steers = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (c.is_control() && c != '\n' && c != '\t')
    };
    text.replace("\r\n", "\n").replace(steers, "\u{fffd}")
}

/// `text` as one plain line of at most `limit` characters.
pub fn line(text: &str, limit: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(limit).collect();
    let joined = plain(&words.join(" "));
    if joined.chars().count() <= limit {
        return joined;
    }
    joined.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

pub fn is_secret_key(text: &str) -> bool {
    text.to_ascii_lowercase().contains("nsec1")
}

/// A rejected value as an error shows it. What looks like a secret key is withheld.
pub fn quoted(text: &str) -> String {
    if is_secret_key(text) {
        return "a secret key".into();
    }
    format!("`{}`", line(text, 80))
}

/// The longest start of `text` that takes at most `limit` bytes inside a JSON string.
pub fn prefix_escaped_within(text: &str, limit: usize) -> &str {
    let mut size = 0;
    let over = text.char_indices().find(|(_, c)| {
        size += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        size > limit
    });
    over.map_or(text, |(at, _)| &text[..at])
}

/// Whether `text` takes at most `limit` bytes inside a JSON string.
pub fn fits_escaped(text: &str, limit: usize) -> bool {
    prefix_escaped_within(text, limit).len() == text.len()
}

/// `text` as one word of a shell's command.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The most backticks in a row. Markdown code with more of them around it cannot be ended by `text`.
pub fn most_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// `text` as a Markdown code block that it cannot end.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(most_backticks(text).max(2) + 1);
    format!("{fence}\n{}\n{fence}", plain(text))
}

/// Such as "5 min ago".
pub fn ago(then: super::Seconds, now: super::Seconds) -> String {
    match now.saturating_sub(then) {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// Such as "2 min 5 s".
pub fn duration(seconds: super::Seconds) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// Digits, in groups of three or not, or with `k` or `M`.
pub fn tokens(text: &str) -> Result<u64> {
    let text = text.trim().to_ascii_lowercase();
    let suffixed = |(suffix, factor)| Some((text.strip_suffix(suffix)?, factor));
    let (digits, factor) =
        [('k', 1000), ('m', 1_000_000)].into_iter().find_map(suffixed).unwrap_or((&text, 1));
    let groups: Vec<_> = digits.split([',', '_']).collect();
    let count = groups[1..]
        .iter()
        .all(|group| group.len() == 3)
        .then(|| groups.concat().parse::<u64>().ok())
        .flatten();
    let count = count.and_then(|count| count.checked_mul(factor)).filter(|count| *count <= 1 << 50);
    count.ok_or_else(|| {
        Error::invalid(
            "that is not a whole number of tokens",
            "write it like 500000, 500,000 or 500k",
        )
    })
}

/// The items, separated by commas, or "none".
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_do_not_survive() {
        assert_eq!(
            plain("a\u{1b}[2J\u{9b}\r\n\tb\u{202e}\r"),
            "a\u{fffd}[2J\u{fffd}\n\tb\u{fffd}\u{fffd}"
        );
    }

    #[test]
    fn budgets_read_as_people_type_them() {
        for text in ["2000000", "2,000,000", " 2_000k", "2M"] {
            assert_eq!(tokens(text), Ok(2_000_000), "{text}");
        }
        for text in ["1,5M", "1.5M", "", "-1", "99999999999999999999"] {
            assert!(tokens(text).is_err(), "{text}");
        }
    }

    #[test]
    fn lines_are_cut_between_characters() {
        assert_eq!(line("één\n twee", 8), "één twee");
        assert_eq!(line("één\n twee", 5), "één …");
    }
}
