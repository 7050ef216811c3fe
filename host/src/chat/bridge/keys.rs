//! The agent's key, as Buzz's programs are given it and as it is taken out of what they print.

use nostr::ToBech32;
use secrecy::SecretString;

use crate::relay::Link;

/// The variables by which Buzz's programs act as the agent.
pub(super) fn identity(link: &Link) -> Vec<(&'static str, SecretString)> {
    let attestation = link
        .attestation()
        .map(|attestation| serde_json::json!(attestation.tag().as_slice()).to_string());
    let variables = [
        ("BUZZ_PRIVATE_KEY", Some(link.keys().secret_key().to_secret_hex())),
        ("BUZZ_AUTH_TAG", attestation),
        ("NO_COLOR", Some("1".into())),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect()
}

/// The CLI's help shows the values of its variables.
pub(super) fn redact(link: &Link, text: &str) -> String {
    let secret = link.keys().secret_key();
    let Ok(nsec) = secret.to_bech32();
    text.replace(&secret.to_secret_hex(), "[key]").replace(&nsec, "[key]")
}
