//! What a typed or pasted key must look like.

/// A key or token came with something around it, or is no key at all.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MalformedSecret {
    #[error("it has a space, a line break or a character outside ASCII")]
    NotOneWord,
    #[error("it has a quotation mark at only one end")]
    HalfQuoted,
    #[error("it is shortened with `...` or `***`, as a console shows a key after its first time")]
    Masked,
    #[error("it is the name of a variable, not its value")]
    Variable,
}

const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];

/// The key or token in `pasted`, which may be empty. It may come in quotes, as a line of a
/// shell script or an `.env` file, or after `Bearer`. A passphrase is free text, and is not read so.
pub fn clean_secret(pasted: &str) -> Result<&str, MalformedSecret> {
    let text = pasted_value(pasted);
    let key = match text.split_once(' ') {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => key.trim(),
        _ => text,
    };
    let is_quote = |c| QUOTES.iter().any(|&(open, close)| c == open || c == close);
    if ["...", "…", "***", "•••"].iter().any(|mask| key.contains(mask)) {
        Err(MalformedSecret::Masked)
    } else if key.starts_with(is_quote) || key.ends_with(is_quote) {
        Err(MalformedSecret::HalfQuoted)
    } else if key.starts_with('$') && is_variable(key.trim_matches(['$', '{', '}'])) {
        Err(MalformedSecret::Variable)
    } else if key.chars().all(|c| c.is_ascii_graphic()) {
        Ok(key)
    } else {
        Err(MalformedSecret::NotOneWord)
    }
}

/// `pasted` without its quotes, and without the variable that it is assigned to.
pub(super) fn pasted_value(pasted: &str) -> &str {
    let text = unquoted(pasted.trim_start_matches('\u{feff}'));
    let line = text.strip_prefix("export ").unwrap_or(text);
    match line.split_once('=') {
        // Base64 may end in `=`.
        Some((name, value)) if is_variable(name.trim()) && !value.trim_matches('=').is_empty() => {
            unquoted(value.trim_end_matches(';'))
        }
        _ => text,
    }
}

pub(super) fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner =
        QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    inner.map_or(text, str::trim)
}

/// Whether it is named as variables that hold a secret are.
fn is_variable(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && ["KEY", "TOKEN", "SECRET", "PAT"]
            .iter()
            .any(|word| upper.split('_').any(|it| it == *word))
}
