//! The `{{NAME}}` placeholders in the values of a custom harness's variables.

use std::collections::BTreeMap;

/// What a contract may know of these variables: each value with all but its placeholders left out.
pub fn only_placeholders(env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let reduce = |value| pieces(value).filter_map(|(piece, name)| name.and(Some(piece))).collect();
    env.iter().map(|(name, value)| (name.clone(), reduce(value))).collect()
}

/// Splits a defined value into text and `{{NAME}}` pieces; the latter come with their name.
pub fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    fn leading(text: &str) -> Option<&str> {
        let after = text.strip_prefix("{{")?;
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        (end > 0 && after[end..].starts_with("}}")).then(|| &after[..end])
    }
    std::iter::from_fn(move || {
        let name = leading(rest);
        let text_end =
            || rest.bytes().skip(1).position(|byte| byte == b'{').map_or(rest.len(), |at| at + 1);
        let (piece, after) = rest.split_at(name.map_or_else(text_end, |name| name.len() + 4));
        rest = after;
        (!piece.is_empty()).then_some((piece, name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_found_among_other_braces() {
        let value = r#"é{"a":{{{KEY}}},"b":"{{ no }}{{}}{{URL}}{{open"#;
        assert_eq!(pieces(value).filter_map(|(_, name)| name).collect::<Vec<_>>(), ["KEY", "URL"]);
        assert_eq!(pieces(value).map(|(piece, _)| piece).collect::<String>(), value);
    }
}
