//! What a finished turn really was. The gateway's record outranks the contract's judgement.

use serde_json::Value;

use super::Worker;
use crate::acp::{ANSWER_LIMIT, TurnTranscript};
use crate::contract::{EndedTurn, Judgement};
use crate::gateway::Fault;
use crate::model::agent::turn::{Hold, HoldCause, TurnEnd};
use crate::model::text::{line, quoted};
use crate::model::{Error, ErrorKind, Seconds};
use crate::store::now;

const DAY: Seconds = 24 * 3600;
const LOGS: &str = "ask again, or run `beehive agent logs AGENT`";

/// For an error of a worker outside its answer. A refusal means that it left the selection.
pub(super) fn end_of(error: Error) -> TurnEnd {
    match error.kind {
        ErrorKind::Refused => TurnEnd::Drifted(error),
        ErrorKind::NeedsSignIn | ErrorKind::Locked => {
            TurnEnd::Held(Hold { cause: HoldCause::Credential, error, until: None })
        }
        _ => TurnEnd::Crashed(error),
    }
}

impl Worker {
    pub(super) async fn judge(
        &self,
        transcript: TurnTranscript,
        answer: Result<Value, Value>,
    ) -> TurnEnd {
        let report = self.pass.as_ref().map(|pass| pass.report());
        let model = &self.launch_spec.launch.model;
        match report.as_ref().and_then(|report| report.fault.clone()) {
            Some(Fault::WrongModel { requested }) => {
                let message = format!(
                    "the harness asked for the model {}, not the selected `{model}`, and the gateway refused",
                    quoted(&requested)
                );
                return TurnEnd::Failed(Error::refused(message, "run `beehive harness list`"));
            }
            Some(Fault::NeedsSignIn(error)) => {
                return TurnEnd::Held(Hold { cause: HoldCause::Credential, error, until: None });
            }
            Some(Fault::OutOfQuota { retry_after }) => {
                let wait = retry_after.map(|wait| wait.min(DAY));
                return TurnEnd::Held(out_of_quota(
                    wait.map(|wait| format!("retry in {wait} s")),
                    wait,
                ));
            }
            Some(Fault::BudgetSpent) => return TurnEnd::Held(budget_spent()),
            Some(Fault::Provider { status, message }) => {
                let message = format!(
                    "the provider failed for the model `{model}` with status {status}: {}",
                    line(&message, 300)
                );
                let passing = !(400..500).contains(&status) || matches!(status, 408 | 409);
                let error = Error::unavailable(message, LOGS);
                return if passing { TurnEnd::Faulted(error) } else { TurnEnd::Failed(error) };
            }
            None if transcript.overflowed => {
                let message = format!("the answer is over {ANSWER_LIMIT} bytes");
                return TurnEnd::Failed(Error::invalid(
                    message,
                    "ask for a shorter one, or for a file",
                ));
            }
            None => {}
        }
        let text = |value: Value| self.redact(&value.to_string());
        let turn = EndedTurn {
            messages: transcript.messages.iter().map(|message| self.redact(message)).collect(),
            used_tools: transcript.used_tools,
            answer: answer.map(text).map_err(text),
            provider_status: report.and_then(|report| report.status),
        };
        let of_harness =
            |why: String| Error::unavailable(format!("the harness failed: {why}"), LOGS);
        match self.launch_spec.resolved.judge(&self.launch_spec.launch, &turn).await {
            Ok(Judgement::Reply(text)) if text.trim().is_empty() => TurnEnd::Empty,
            Ok(Judgement::Reply(text)) => TurnEnd::Reply { text, denied: vec![] },
            Ok(Judgement::NeedsSignIn) => {
                let hint = match &self.launch_spec.admission {
                    Some(admission) => {
                        format!("run `beehive provider set-key {}`", admission.provider.name)
                    }
                    None => "run `beehive agent login AGENT` on its host".into(),
                };
                TurnEnd::Held(Hold {
                    cause: HoldCause::Credential,
                    error: Error::needs_sign_in("the harness needs sign-in", hint),
                    until: None,
                })
            }
            Ok(Judgement::OutOfQuota(words)) => TurnEnd::Held(out_of_quota(words, None)),
            Ok(Judgement::Retry(why)) => TurnEnd::Faulted(of_harness(why)),
            Ok(Judgement::Failed(why)) => TurnEnd::Failed(of_harness(why)),
            Err(error) => TurnEnd::Failed(error.into()),
        }
    }
}

/// Budgets are per UTC day.
pub(super) fn budget_spent() -> Hold {
    let hint = "wait until 00:00 UTC, or run `beehive agent save AGENT --daily-tokens N` and `beehive agent restart AGENT`";
    Hold {
        cause: HoldCause::Budget,
        error: Error::refused("today's token budget is spent", hint),
        until: Some((now() / DAY + 1) * DAY),
    }
}

fn out_of_quota(words: Option<String>, wait: Option<Seconds>) -> Hold {
    let words = words.map(|words| format!(" ({words})")).unwrap_or_default();
    let message = format!("the provider's quota or rate limit is reached{words}");
    Hold {
        cause: HoldCause::Quota,
        error: Error::unavailable(message, "wait, or run `beehive usage`"),
        until: wait.map(|wait| now() + wait + 1),
    }
}
