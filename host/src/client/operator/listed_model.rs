//! Catches a mistyped model before a runtime, which never changes, is saved with it.

use std::time::Duration;

use super::Operator;
use crate::model::catalog::provider::{Provider, ProviderKind};
use crate::model::{Error, ModelId, Name, Result, text};

const DEADLINE: Duration = Duration::from_secs(5);
/// How alike, from 0 to 1, an id must be to be suggested.
const LIKENESS: f64 = 0.6;
const SUGGESTIONS: usize = 3;

impl Operator {
    /// Refuses a model that the provider's whole list lacks. With no such list, any model passes.
    pub async fn check_listed(&self, provider: &Name, model: &ModelId) -> Result<()> {
        let kind = self.entry::<Provider>(provider)?.kind;
        let listed = match tokio::time::timeout(DEADLINE, self.provider_models(provider)).await {
            Ok(Ok(listing)) if listing.incomplete.is_none() => listing.models,
            _ => return Ok(()),
        };
        let model = model.at_provider();
        if listed.is_empty() || listed.iter().any(|id| names(model.as_str(), id.as_str(), kind)) {
            return Ok(());
        }
        let mut message = format!("the provider `{provider}` does not list `{model}`");
        let alike = alike(&model, &listed);
        if !alike.is_empty() {
            message += &format!(". Did you mean {}?", alike.join(" or "));
        }
        let hint = format!(
            "run the command with an id from `beehive provider models {provider}`, or add `--unlisted` to insist"
        );
        Err(Error::not_found(message, hint))
    }
}

/// Whether `typed` is the listed id, or an alias that providers take for it.
fn names(typed: &str, listed: &str, kind: ProviderKind) -> bool {
    let is_date = |rest: &str| rest.len() == 9 && rest.starts_with("-20");
    let is_alias = |rest: &str| rest.is_empty() || rest == ":latest" || is_date(rest);
    // OpenRouter lists none of its routing variants, such as `:nitro`.
    let is_variant = kind == ProviderKind::Openrouter
        && typed.rsplit_once(':').is_some_and(|(id, _)| id == listed);
    is_variant || listed.strip_prefix(typed).is_some_and(is_alias)
}

/// The likest first, each in quotes.
fn alike(model: &ModelId, listed: &[ModelId]) -> Vec<String> {
    let plain = |id: &ModelId| id.as_str().rsplit('/').next().unwrap_or_default().to_lowercase();
    let typed = plain(model);
    let likeness = |id| (strsim::normalized_damerau_levenshtein(&typed, &plain(id)), id);
    let mut alike: Vec<_> = listed.iter().map(likeness).filter(|it| it.0 >= LIKENESS).collect();
    alike.sort_by(|one, other| other.0.total_cmp(&one.0));
    alike.iter().take(SUGGESTIONS).map(|(_, id)| text::quoted(id.as_str())).collect()
}
