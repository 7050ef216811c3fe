//! Bounds what other programs' JSON takes once it is parsed.

/// Values in one document. Two bytes of `0,` parse to about a hundred, so a limit on bytes is not enough.
pub const VALUE_LIMIT: usize = 1_000_000;

/// Whether `json` has over [`VALUE_LIMIT`] values, of which an empty list or object counts as two.
pub fn is_crowded(json: &[u8]) -> bool {
    let (mut quoted, mut escaped) = (false, false);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_count_and_what_a_string_holds_does_not() {
        let text = "\",[{\\".repeat(VALUE_LIMIT);
        let with = |zeros| is_crowded(json!([text, vec![0; zeros]]).to_string().as_bytes());
        assert!(!with(VALUE_LIMIT - 3) && with(VALUE_LIMIT - 2));
    }
}
