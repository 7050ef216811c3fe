//! A plan as the operator reads it.

use super::plan::{Change, ChangeVerb, Plan};
use crate::model::text::list;

/// Things that a plan names as kept.
const SHOWN_KEPT: usize = 20;

impl Plan {
    /// What changes, what is kept, the secrets that it needs and what it grants.
    pub fn in_words(&self) -> String {
        let mut parts = Vec::new();
        let change = |change: &Change| match (change.verb, change.details.as_slice()) {
            (_, []) => change.to_string(),
            (ChangeVerb::Change, details @ [_, _, ..]) => {
                format!("{change}\n    {}", details.join("\n    "))
            }
            (_, details) => format!("{change} ({})", details.join(", ")),
        };
        parts.push(match self.changes.as_slice() {
            [] => "Nothing to change.".into(),
            changes => changes.iter().map(change).collect::<Vec<_>>().join("\n"),
        });
        if !self.kept.is_empty() {
            let more = self.kept.len().checked_sub(SHOWN_KEPT).filter(|more| *more > 0);
            let names = self.kept.iter().take(SHOWN_KEPT).cloned();
            let names = list(names.chain(more.map(|more| format!("and {more} more"))));
            parts.push(format!("Not in the file, and kept without `--prune`: {names}."));
        }
        let secrets = self.secrets.needed().iter().map(|it| format!("\n  {}: {}", it.id, it.about));
        let grants = self
            .grants()
            .into_iter()
            .map(|(holders, grant)| format!("\n  {holders}: {}", grant.replace('\n', "\n      ")));
        // The grants come last, next to the question.
        for (title, lines) in [
            ("It needs these secrets:", secrets.collect::<String>()),
            ("It grants this:", grants.collect()),
        ] {
            parts.extend((!lines.is_empty()).then(|| format!("{title}{lines}")));
        }
        parts.join("\n\n")
    }
}
