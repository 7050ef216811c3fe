//! Model services: their routes, their credentials and their lists of models.

mod account;
mod credential;
mod databricks;
mod error;
pub mod http;
pub mod loopback;
mod models;
pub mod oauth;

pub use account::{Account, PAUSES, ProviderResponse};
pub use credential::Credential;
pub use error::{AccountError, blames_the_request, unavailable};
pub use models::ModelListing;

use crate::model::ModelId;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};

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
