//! Which harness, provider, model and effort go together.

use crate::contract::Harness;
use crate::model::catalog::effort::{self, Effort};
use crate::model::catalog::provider::{Dialect, Provider};
use crate::model::catalog::runtime::Runtime;
use crate::model::text::list;
use crate::model::{Error, ModelId, Result};

/// The dialects that both have for the runtime's model, the harness's best
/// first, or why the runtime is impossible. Without a provider there are none.
pub fn pairing(
    runtime: &Runtime,
    harness: &Harness,
    provider: Option<&Provider>,
) -> Result<Vec<Dialect>> {
    let id = &harness.id;
    let model = &runtime.model;
    if !harness.can_start() {
        let message = format!("the harness `{id}` can only be inspected: no contract starts it");
        return Err(Error::refused(
            message,
            "run `beehive harness list` and choose one that is available",
        ));
    }
    let spoken = &harness.dialects;
    let shared = match provider {
        None if harness.login.is_some() || spoken.is_empty() => Vec::new(),
        None => {
            let message =
                format!("the harness `{id}` has no sign-in of its own, and needs a provider");
            return Err(Error::refused(
                message,
                "run `beehive runtime add` with `--provider NAME`",
            ));
        }
        Some(_) if spoken.is_empty() => {
            let message = format!("the harness `{id}` takes no provider");
            return Err(Error::refused(message, "run `beehive runtime add` without `--provider`"));
        }
        Some(provider) => {
            let served = crate::provider::dialects(provider, model);
            let shared: Vec<_> =
                spoken.iter().copied().filter(|dialect| served.contains(dialect)).collect();
            if shared.is_empty() {
                let spoken = list(spoken);
                let served = list(served);
                let name = &provider.name;
                return Err(Error::refused(
                    format!(
                        "the harness `{id}` speaks {spoken}, but the provider `{name}` serves `{model}` in {served}"
                    ),
                    "run `beehive harness list` and `beehive provider list`, and choose two with a dialect in common",
                ));
            }
            shared
        }
    };
    let possible = efforts(harness, provider, model);
    let Some(effort) = runtime.effort.filter(|effort| !possible.contains(effort)) else {
        return Ok(shared);
    };
    let of_model = effort::of_model(provider.map(|provider| provider.kind), model);
    let why = match of_model {
        [] => format!("`{model}` is not known to take an effort"),
        _ if !of_model.contains(&effort) => format!("`{model}` takes {}", list(of_model)),
        _ if harness.efforts.is_empty() => format!("the harness `{id}` cannot set an effort"),
        _ => format!("the harness `{id}` takes {}", list(&harness.efforts)),
    };
    let hint = match possible.is_empty() {
        true => "run `beehive runtime add` without `--effort`".into(),
        false => format!(
            "run `beehive runtime add` without `--effort`, or with one of {}",
            list(possible)
        ),
    };
    Err(Error::refused(format!("the effort `{effort}` is not possible: {why}"), hint))
}

/// The efforts that both the model and the harness take, lowest first.
pub fn efforts(harness: &Harness, provider: Option<&Provider>, model: &ModelId) -> Vec<Effort> {
    let of_model = effort::of_model(provider.map(|provider| provider.kind), model);
    of_model
        .iter()
        .copied()
        .filter(|effort| harness.efforts.contains(&effort.to_string()))
        .collect()
}
