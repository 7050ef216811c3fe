//! Model services: their routes, their credentials and their lists of models.

mod account;
mod credential;
mod databricks;
pub mod http;
pub mod loopback;
mod models;
pub mod oauth;

pub use account::{Account, Answer, PAUSES};
pub use credential::Credential;
pub use models::Listing;

use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::{Error, ModelId};

/// The dialects that a provider serves a model in, best first.
pub fn dialects(provider: &Provider, model: &ModelId) -> Vec<Dialect> {
    let served = |dialect: &Dialect| {
        provider.kind != ProviderKind::Databricks || databricks::serves(model, *dialect)
    };
    provider.dialects.iter().copied().filter(served).collect()
}

/// Where a provider takes requests in a dialect.
pub fn route(provider: &Provider, dialect: Dialect) -> String {
    let prefix =
        if provider.kind == ProviderKind::Databricks { databricks::prefix(dialect) } else { "" };
    provider.route(&format!("{prefix}{}", dialect.path()))
}

/// `what` reads on from the provider's name, like "rejected its key".
pub fn needs_sign_in(provider: &Provider, what: &str) -> Error {
    let name = &provider.name;
    let hint = match provider.kind {
        ProviderKind::Databricks => {
            format!("run `beehive provider login {name}`, or `beehive provider set-key {name}`")
        }
        _ => format!("run `beehive provider set-key {name}`"),
    };
    Error::needs_sign_in(format!("the provider `{name}` {what}"), hint)
}

/// `what` reads on from the provider's name, like "cannot be reached".
pub fn unavailable(provider: &Provider, what: impl std::fmt::Display) -> Error {
    Error::unavailable(
        format!("the provider `{}` {what}", provider.name),
        format!(
            "check that {} is up, then run `beehive provider models {}`",
            provider.url, provider.name
        ),
    )
}
