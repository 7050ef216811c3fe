//! What can go wrong on the way to a provider, and what its errors mean.

use std::fmt::Display;

use crate::model::Error;
use crate::model::catalog::provider::{Provider, ProviderKind};

/// In lower case: how providers say, under a rate limit's status, that no wait would help.
const ABOUT_THE_REQUEST: [&str; 13] = [
    "request too large",
    "request_too_large",
    "request is too large",
    "prompt is too long",
    "input is too long",
    "tokens must be reduced",
    "reduce your message size",
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "prompt tokens limit exceeded",
    "required for long context",
    "exceeds the maximum number of tokens",
];

/// Why a request could not be made with a provider's credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AccountError {
    /// The credential is missing, or the provider rejected it.
    #[error(transparent)]
    NeedsSignIn(Error),
    /// The credential cannot be used for now, as when its store is locked.
    #[error(transparent)]
    Unusable(#[from] Error),
    /// Something did not answer, which says nothing of the credential.
    #[error(transparent)]
    Unavailable(Error),
}

impl AccountError {
    /// `what` reads on from the provider's name, like "rejected its key".
    pub(super) fn needs_sign_in(provider: &Provider, what: &str) -> Self {
        let name = &provider.name;
        let hint = match provider.kind {
            ProviderKind::Databricks => {
                format!("run `beehive provider login {name}`, or `beehive provider set-key {name}`")
            }
            _ => format!("run `beehive provider set-key {name}`"),
        };
        Self::NeedsSignIn(Error::needs_sign_in(format!("the provider `{name}` {what}"), hint))
    }

    /// As [`unavailable`].
    pub fn unavailable(provider: &Provider, what: impl Display) -> Self {
        Self::Unavailable(unavailable(provider, what))
    }
}

impl From<AccountError> for Error {
    fn from(error: AccountError) -> Self {
        let (AccountError::NeedsSignIn(error)
        | AccountError::Unusable(error)
        | AccountError::Unavailable(error)) = error;
        error
    }
}

/// `what` reads on from the provider's name, like "cannot be reached".
pub fn unavailable(provider: &Provider, what: impl Display) -> Error {
    Error::unavailable(
        format!("the provider `{}` {what}", provider.name),
        format!(
            "check that {} is up, then run `beehive provider models {}`",
            provider.url, provider.name
        ),
    )
}

/// Whether the text of a rate limit's error says that this one request can never pass.
pub fn blames_the_request(error: &str) -> bool {
    let error = error.to_ascii_lowercase();
    ABOUT_THE_REQUEST.iter().any(|wording| error.contains(wording))
}
