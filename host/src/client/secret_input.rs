//! What a typed or pasted key must look like.

/// A key or token came with something around it, or is no key at all.
#[derive(Debug, thiserror::Error)]
#[error("it has a space, a line break or a character outside ASCII")]
pub struct MalformedSecret;

/// Checks a key or a token, which may be empty. A passphrase is free text, and is not checked so.
pub fn check_secret(text: &str) -> Result<(), MalformedSecret> {
    text.chars().all(|c| c.is_ascii_graphic()).then_some(()).ok_or(MalformedSecret)
}
