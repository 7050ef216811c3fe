//! Takes known secrets out of a text, also one that arrives piece by piece.

use secrecy::{ExposeSecret, SecretString};

/// Secret values, each with the name that is shown in its place.
#[derive(Clone, Default)]
pub struct Redactor(Vec<(String, SecretString)>);

impl Redactor {
    /// Also finds `value` as a JSON string spells it.
    pub fn add(&mut self, name: &str, value: &str) {
        let quoted = serde_json::Value::from(value).to_string();
        let escaped = Some(&quoted[1..quoted.len() - 1]).filter(|escaped| *escaped != value);
        for spelling in [value].into_iter().chain(escaped).filter(|it| !it.is_empty()) {
            self.0.push((format!("[{name}]"), spelling.into()));
        }
        // One secret may be a part of another.
        self.0.sort_by_key(|(_, value)| std::cmp::Reverse(value.expose_secret().len()));
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, (name, value)| {
            let value = value.expose_secret();
            if text.contains(value) { text.replace(value, name) } else { text }
        })
    }

    /// Takes from `stream` what is safe to show. The end stays if more text could make it a secret.
    pub fn take_safe(&self, stream: &mut String) -> String {
        let values = || self.0.iter().map(|(_, value)| value.expose_secret());
        let longest = values().next().map_or(0, str::len);
        let may_grow = |at: &usize| {
            let end = stream.get(*at..);
            end.is_some_and(|end| values().any(|it| it.len() > end.len() && it.starts_with(end)))
        };
        let first = stream.len().saturating_sub(longest);
        let mut cut = (first..stream.len()).find(may_grow).unwrap_or(stream.len());
        // A whole secret may end with the start of another, or with its own.
        while let Some(start) = values().find_map(|value| {
            let starts = cut.saturating_sub(value.len() - 1)..cut;
            starts.into_iter().find(|at| stream.as_bytes()[*at..].starts_with(value.as_bytes()))
        }) {
            cut = start;
        }
        let held = stream.split_off(cut);
        self.redact(&std::mem::replace(stream, held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_as_clean_as_its_whole_text_wherever_it_is_cut() {
        let mut redactor = Redactor::default();
        [("A", "sweets"), ("B", "sweets-héré"), ("C", "two\nlines")]
            .iter()
            .for_each(|(name, value)| redactor.add(name, value));
        let text = "ssweets sweets-héré, sweets-h two\nlines two\\nlines sweet";
        let pieces: Vec<_> = text.chars().collect();
        for size in 1..=pieces.len() {
            let (mut stream, mut shown) = (String::new(), String::new());
            for piece in pieces.chunks(size) {
                stream.extend(piece);
                shown += &redactor.take_safe(&mut stream);
            }
            assert_eq!((&*shown, &*stream), ("s[A] [B], [A]-h [C] [C] ", "sweet"), "{size}");
        }
    }
}
