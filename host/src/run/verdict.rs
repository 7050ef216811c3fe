//! What a finished turn really was. The gateway's record outranks the contract's judgement.

use serde_json::Value;

use super::Worker;
use crate::acp::{ANSWER_LIMIT, Fold};
use crate::contract::{EndedTurn, Outcome};
use crate::gateway::Fault;
use crate::model::queue::Hold;
use crate::model::text::{line, quoted};
use crate::model::{Error, ErrorKind, Seconds};
use crate::store::now;

const DAY: Seconds = 24 * 3600;
const LOGS: &str = "ask again, or run `beehive agent logs AGENT`";

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// The final message, and the tool uses that were denied on the way.
    Reply {
        text: String,
        denied: Vec<String>,
    },
    Empty,
    /// A passing fault: another try may do better.
    Faulted(Error),
    Failed(Error),
    Held(Hold),
    Cancelled,
    Overdue {
        error: Error,
        so_far: Option<String>,
    },
    Crashed(Error),
    /// The harness left the selection, which ends the run.
    Drifted(Error),
}

impl End {
    /// For an error of a worker outside its answer. A refusal means that it left the selection.
    pub(super) fn of_trouble(error: Error) -> Self {
        match error.kind {
            ErrorKind::Refused => Self::Drifted(error),
            ErrorKind::NeedsSignIn | ErrorKind::Locked => Self::Held(Hold { error, until: None }),
            _ => Self::Crashed(error),
        }
    }
}

impl Worker {
    pub(super) async fn judge(&self, fold: Fold, answer: Result<Value, Value>) -> End {
        let report = self.pass.as_ref().map(|pass| pass.report());
        let model = &self.recipe.launch.model;
        match report.as_ref().and_then(|report| report.fault.clone()) {
            Some(Fault::WrongModel { requested }) => {
                let message = format!(
                    "the harness asked for the model {}, not the selected `{model}`, and the gateway refused",
                    quoted(&requested)
                );
                return End::Failed(Error::refused(message, "run `beehive harness list`"));
            }
            Some(Fault::NeedsSignIn(error)) => return End::Held(Hold { error, until: None }),
            Some(Fault::OutOfQuota { retry_after }) => {
                let wait = retry_after.map(|wait| wait.min(DAY));
                return End::Held(out_of_quota(
                    wait.map(|wait| format!("retry in {wait} s")),
                    wait,
                ));
            }
            Some(Fault::BudgetSpent) => return End::Held(budget_spent()),
            Some(Fault::Provider { status, message }) => {
                let message = format!(
                    "the provider failed for the model `{model}` with status {status}: {}",
                    line(&message, 300)
                );
                let passing = !(400..500).contains(&status) || matches!(status, 408 | 409);
                let error = Error::unavailable(message, LOGS);
                return if passing { End::Faulted(error) } else { End::Failed(error) };
            }
            None if fold.overflowed => {
                let message = format!("the answer is over {ANSWER_LIMIT} bytes");
                return End::Failed(Error::invalid(
                    message,
                    "ask for a shorter one, or for a file",
                ));
            }
            None => {}
        }
        let text = |value: Value| self.redact(&value.to_string());
        let turn = EndedTurn {
            messages: fold.messages.iter().map(|message| self.redact(message)).collect(),
            used_tools: fold.used_tools,
            answer: answer.map(text).map_err(text),
            provider_status: report.and_then(|report| report.status),
        };
        let of_harness =
            |why: String| Error::unavailable(format!("the harness failed: {why}"), LOGS);
        match self.recipe.offer.judge(&self.recipe.launch, &turn).await {
            Ok(Outcome::Reply(text)) if text.trim().is_empty() => End::Empty,
            Ok(Outcome::Reply(text)) => End::Reply { text, denied: vec![] },
            Ok(Outcome::NeedsSignIn) => {
                let hint = match &self.recipe.admission {
                    Some(admission) => {
                        format!("run `beehive provider set-key {}`", admission.provider.name)
                    }
                    None => "run `beehive agent login AGENT` on its host".into(),
                };
                End::Held(Hold {
                    error: Error::needs_sign_in("the harness needs sign-in", hint),
                    until: None,
                })
            }
            Ok(Outcome::OutOfQuota(words)) => End::Held(out_of_quota(words, None)),
            Ok(Outcome::Retry(why)) => End::Faulted(of_harness(why)),
            Ok(Outcome::Failed(why)) => End::Failed(of_harness(why)),
            Err(error) => End::Failed(error),
        }
    }
}

/// Budgets are per UTC day.
pub(super) fn budget_spent() -> Hold {
    let hint = "wait until 00:00 UTC, or run `beehive agent save AGENT --daily-tokens N` and `beehive agent restart AGENT`";
    Hold {
        error: Error::refused("today's token budget is spent", hint),
        until: Some((now() / DAY + 1) * DAY),
    }
}

fn out_of_quota(words: Option<String>, wait: Option<Seconds>) -> Hold {
    let words = words.map(|words| format!(" ({words})")).unwrap_or_default();
    let message = format!("the provider's quota or rate limit is reached{words}");
    Hold {
        error: Error::unavailable(message, "wait, or run `beehive usage`"),
        until: wait.map(|wait| now() + wait + 1),
    }
}
