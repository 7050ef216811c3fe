//! A model service, without its credential.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Entry, Name};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provider {
    pub name: Name,
    pub kind: ProviderKind,
    pub url: Url,
    /// Best first.
    pub dialects: Vec<Dialect>,
}

impl Entry for Provider {
    const KIND: &'static str = "provider";

    fn name(&self) -> &Name {
        &self.name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderKind {
    Openai,
    Anthropic,
    Openrouter,
    Databricks,
    OpenaiCompatible,
    Mesh,
}

/// The request format that a model is served in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    AnthropicMessages,
    OpenaiResponses,
    OpenaiChat,
}

super::display_as_value!(ProviderKind, Dialect);
