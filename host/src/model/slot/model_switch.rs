//! Which selection the owner means by naming a model in Buzz.

use uuid::Uuid;

use super::Slot;
use crate::model::Error;
use crate::model::agent::selection::Selection;
use crate::model::buzz::observer::ControlStatus;
use crate::model::catalog::runtime::Runtime;
use crate::model::text::{list, quoted};

impl Slot {
    /// The selection to save and restart with, or else the answer to give. `heard_in` is the run
    /// that got the order. A control frame names no revision, so that run stands for one: the
    /// slot must still be as the run began.
    pub fn selection_with_model(
        &self,
        model: &str,
        heard_in: Uuid,
        runtimes: &[Runtime],
    ) -> Result<Selection, ControlStatus> {
        let name = &self.name;
        let conflict = |what: &str, hint: String| {
            Err(ControlStatus::Failure(Error::conflict(format!("{name} {what}"), hint)))
        };
        let is_wanted = |runtime: &Runtime| runtime.model.as_str() == model;
        let run = match &self.run {
            Some(run) if is_wanted(&run.runtime) && self.task.is_none() => {
                return Err(ControlStatus::Switched);
            }
            Some(run) if run.id == heard_in && self.task.is_none() => run,
            _ => return conflict("changed meanwhile", format!("run `beehive agent show {name}`")),
        };
        if run.selection != *self.selection() {
            let hint = format!("run `beehive agent restart {name}` first");
            return conflict("has saved changes that it does not run with yet", hint);
        }
        let offered = || runtimes.iter().filter(|runtime| !runtime.retired);
        let distance = |it: &&Runtime| {
            let own = &run.runtime;
            (it.harness != own.harness, it.provider != own.provider, it.effort != own.effort)
        };
        let Some(nearest) = offered().filter(|it| is_wanted(it)).min_by_key(distance) else {
            let models: std::collections::BTreeSet<_> = offered().map(|it| &it.model).collect();
            let message = format!(
                "the host has no runtime with the model {} (it has: {})",
                quoted(model),
                list(models.into_iter().take(20))
            );
            let error = Error::not_found(message, "run `beehive runtime add` on the host");
            return Err(ControlStatus::UnsupportedModel(error));
        };
        let mut as_near =
            offered().filter(|it| is_wanted(it) && distance(it) == distance(&nearest));
        if let Some(other) = as_near.find(|it| it.fingerprint() != nearest.fingerprint()) {
            let what = format!("could have that model by `{}` or `{}`", nearest.name, other.name);
            return conflict(&what, format!("run `beehive agent save {name} --runtime RUNTIME`"));
        }
        Ok(Selection { runtime: nearest.name.clone(), ..run.selection.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::slot::tests::{Cast, run_of};

    #[test]
    fn the_nearest_runtime_with_the_model_is_chosen_and_never_one_of_two() {
        let (slot, run) = (Cast::new().running(), run_of(1));
        let runtime = |name: &str, harness: &str, provider: Option<&str>| Runtime {
            name: name.parse().unwrap(),
            harness: harness.parse().unwrap(),
            provider: provider.map(|it| it.parse().unwrap()),
            model: "big".parse().unwrap(),
            ..run.runtime.clone()
        };
        let all = [
            Runtime { retired: true, ..runtime("retired", "h", None) },
            runtime("far", "other", None),
            runtime("near", "h", Some("p")),
            runtime("twin", "h", Some("p")),
            runtime("rival", "h", Some("q")),
        ];
        let choice = |heard_in: Uuid, count: usize| {
            let chosen = slot.selection_with_model("big", heard_in, &all[..count]);
            chosen.map_or_else(|it| <&str>::from(it).to_owned(), |it| it.runtime.to_string())
        };
        assert_eq!(
            [1, 2, 3, 4, 5].map(|count| choice(run.id, count)),
            ["unsupported_model", "far", "near", "near", "failure"]
        );
        assert_eq!(choice(Uuid::nil(), 2), "failure");
    }
}
