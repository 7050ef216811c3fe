//! Whom a text names with an `@`.

use std::collections::{BTreeSet, HashSet};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::markdown::prose;

/// The lines of a Markdown text that can name someone: those with an `@`, without code and addresses.
pub fn naming_lines(text: &str) -> Option<String> {
    const SIGNS: [char; 2] = ['@', '＠'];
    let words = text.contains(SIGNS).then(|| prose(text))?;
    let lines = words.lines().filter(|line| line.contains(SIGNS));
    let without_addresses = |line: &str| {
        line.split(' ').filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
    };
    Some(lines.map(without_addresses).collect::<Vec<_>>().join("\n")).filter(|it| !it.is_empty())
}

/// Those of `people` whom the [`naming_lines`] name, in any letter case. Where several names
/// begin at one `@`, only the longest counts.
pub fn named<T>(lines: &str, people: impl IntoIterator<Item = (T, String)>) -> Vec<T> {
    let people: Vec<_> = people.into_iter().map(|(it, name)| (it, folded(name.trim()))).collect();
    let names: HashSet<_> = people.iter().map(|(_, name)| name.as_str()).collect();
    let lengths: BTreeSet<_> = names.iter().map(|name| name.len()).filter(|it| *it > 0).collect();
    let text = folded(lines);
    let name_at = |(at, _): (usize, &str)| {
        let rest = if text[..at].ends_with(is_in_word) { "" } else { &text[at + 1..] };
        let mut starts = lengths.iter().rev().filter_map(|length| rest.split_at_checked(*length));
        starts.find(|(name, after)| names.contains(name) && ends_word(name, after)).map(|it| it.0)
    };
    let found: HashSet<_> = text.match_indices('@').filter_map(name_at).collect();
    people.into_iter().filter(|(_, name)| found.contains(name.as_str())).map(|(it, _)| it).collect()
}

/// Whether a Markdown text has one of `names` after an `@`.
pub fn names_any<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> bool {
    let people = names.map(|name| ((), name.to_owned()));
    naming_lines(text).is_some_and(|lines| !named(&lines, people).is_empty())
}

/// One spelling for all that read alike. Going through upper case joins `ß` with `ss` and `ς`
/// with `σ`, and the dot is what the Turkish `İ` leaves.
fn folded(text: &str) -> String {
    let lower = text.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    lower.collect::<String>().replace("i\u{307}", "i")
}

fn ends_word(name: &str, after: &str) -> bool {
    !after.starts_with(is_combining_mark)
        && (!after.starts_with(is_in_word) || name.ends_with(is_unspaced))
}

fn is_in_word(c: char) -> bool {
    (c.is_alphanumeric() || matches!(c, '_' | '-')) && !is_unspaced(c)
}

/// Whether it is of a script that puts no space after a name: Thai, Lao, Tibetan, Burmese, Khmer,
/// Japanese, Chinese or Korean.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{20000}'..='\u{3ffff}')
}
