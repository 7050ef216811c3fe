//! The conformance kit and the other tools for writing a contract.
//!
//! The kit calls a contract through the same [`ResolvedHarness`] as a run does, so what
//! the host would refuse fails here too.

mod build;
mod live;
mod mutate;
mod record;
mod replay;
mod scaffold;
mod transcript;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub use build::{COMPONENT, build};
pub use live::Bench;
pub use scaffold::scaffold;
pub use transcript::Transcript;

use crate::contract::{Contract, ResolvedHarness, State};
use crate::model::Result;
use crate::model::text::quoted;

#[derive(Debug, Serialize)]
pub struct Check {
    /// A harness, or the file name of a transcript.
    pub subject: String,
    pub name: &'static str,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "verdict", content = "why")]
pub enum Verdict {
    Passed,
    Failed(String),
    /// The harness gives the contract nothing to go on.
    NotApplicable(String),
}

/// The outcome of a check, in which `?` gives any verdict but a pass.
type Trial<T = ()> = Result<T, Verdict>;

impl From<crate::model::Error> for Verdict {
    fn from(error: crate::model::Error) -> Self {
        Self::Failed(error.message)
    }
}

impl Check {
    fn new(subject: &str, name: &'static str, trial: Trial) -> Self {
        Self { subject: subject.into(), name, verdict: trial.err().unwrap_or(Verdict::Passed) }
    }

    pub fn failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }
}

fn require(holds: bool, otherwise: impl Into<String>) -> Trial {
    if holds { Ok(()) } else { Err(Verdict::Failed(otherwise.into())) }
}

fn applies(holds: bool, otherwise: &str) -> Trial {
    if holds { Ok(()) } else { Err(Verdict::NotApplicable(otherwise.into())) }
}

/// Replays every transcript in `folder/transcripts`, then altered copies of each.
pub async fn test(contract: &Arc<Contract>, folder: &Path) -> Result<Vec<Check>> {
    let transcripts = Transcript::read_all(folder)?;
    let mut checks = Vec::new();
    for resolved in contract.harnesses.iter().filter_map(|harness| contract.resolve(&harness.id)) {
        let id = &resolved.harness.id;
        checks.push(Check::new(id, "assess", assess(&resolved).await));
        if resolved.harness.can_start() {
            let covered =
                transcripts.iter().any(|(_, it)| it.harness == *id && it.refusal.is_none());
            let trial = require(covered, "no transcript opens a session; record one with `--live`");
            checks.push(Check::new(id, "transcript", trial));
        }
    }
    for (file, transcript) in &transcripts {
        let replayed = async {
            let unknown = || {
                Verdict::Failed(format!(
                    "the contract has no harness {}",
                    quoted(&transcript.harness)
                ))
            };
            let mut resolved = contract.resolve(&transcript.harness).ok_or_else(unknown)?;
            if let Some(definition) = transcript.definition()? {
                resolved = resolved.define(&definition).await?;
            }
            let replay =
                replay::Replay { launch: transcript.launch(&resolved), resolved, transcript };
            replay.as_recorded().await.map(|()| replay)
        };
        match replayed.await {
            Err(verdict) => checks.push(Check::new(file, "replay", Err(verdict))),
            Ok(replay) => {
                checks.push(Check::new(file, "replay", Ok(())));
                if transcript.refusal.is_none() {
                    let trials = mutate::trials(&replay).await.into_iter();
                    checks.extend(trials.map(|(name, trial)| Check::new(file, name, trial)));
                }
            }
        }
    }
    Ok(checks)
}

async fn assess(resolved: &ResolvedHarness) -> Trial {
    let without_programs = resolved.assess(&[]).await?.state;
    require(without_programs != State::Available, "it is available with none of its programs")
}
