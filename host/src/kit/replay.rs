//! Plays a transcript's harness to a contract.

use serde_json::Value;

use super::transcript::{ExpectedOutcome, RecordedAnswer, RecordedCall, Transcript};
use super::{Trial, require};
use crate::contract::{
    AcpCall, ContractError, Evidence, Exchange, Launch, OpeningStep, Refusal, ResolvedHarness,
};
use crate::model::text::line;
use crate::model::{Error, Result};
use crate::run::check_evidence;

/// A contract, and the transcript that stands in for its harness.
pub(super) struct Replay<'a> {
    pub(super) resolved: ResolvedHarness,
    pub(super) launch: Launch,
    pub(super) transcript: &'a Transcript,
}

/// How one opening of a session went.
pub(super) struct Played {
    /// What the contract called, after `initialize`.
    pub(super) calls: Vec<AcpCall>,
    /// The evidence that the host accepted, or the contract's or the host's refusal.
    pub(super) end: Result<Evidence>,
}

impl Replay<'_> {
    /// The contract makes the recorded calls, and reads all else as was recorded.
    pub(super) async fn as_recorded(&self) -> Trial {
        let Self { resolved, launch, transcript } = self;
        let Played { calls, end } = self.play(&transcript.calls).await?;
        match (end, &transcript.refusal) {
            (Err(error), Some(words)) => {
                return require(
                    error.message.contains(words),
                    format!("it refused in other words: {}", error.message),
                );
            }
            (Ok(_), Some(_)) => return require(false, "it opened a session that it should refuse"),
            (Err(error), None) => return Err(error.within("it refused").into()),
            (Ok(_), None) => {}
        }
        let recorded = &transcript.calls[1..];
        let made: Vec<_> = calls.iter().map(|call| &call.method).collect();
        let expected: Vec<_> = recorded.iter().map(|call| &call.method).collect();
        require(made == expected, format!("it called {made:?}, not {expected:?}"))?;
        for (AcpCall { method, params }, recorded) in calls.iter().zip(recorded) {
            let same = recorded.params.is_none()
                || serde_json::from_str::<Value>(params).ok() == recorded.params;
            require(
                same,
                format!("it called `{method}` with other parameters: {}", line(params, 400)),
            )?;
        }
        for update in &transcript.updates {
            resolved
                .watch(launch, &update.to_string())
                .await
                .map_err(|error| Error::from(error).within("it refused an update"))?;
        }
        for (turn, number) in transcript.turns.iter().zip(1..) {
            let outcome = resolved.judge(launch, &turn.into()).await?;
            let otherwise =
                line(&format!("it judged turn {number} {outcome:?}, not {:?}", turn.outcome), 400);
            require(ExpectedOutcome::from(outcome) == turn.outcome, otherwise)?;
        }
        Ok(())
    }

    /// Each call gets the next unused answer to its method, or an error when there is none.
    pub(super) async fn play(&self, answers: &[RecordedCall]) -> Trial<Played> {
        let Self { resolved, launch, transcript } = self;
        let mut unused: Vec<_> = answers.iter().collect();
        let mut so_far: Vec<Exchange> = Vec::new();
        let mut call = AcpCall { method: "initialize".into(), params: "{}".into() };
        let end = loop {
            let at = unused.iter().position(|answered| answered.method == call.method);
            let answer =
                at.map_or_else(RecordedAnswer::rejection, |at| unused.remove(at).answer.clone());
            so_far.push(Exchange { call, answer: answer.to_text() });
            match unless_faulty(resolved.next_step(launch, &transcript.opening(), &so_far).await)? {
                Ok(OpeningStep::Call(next)) => call = next,
                Ok(OpeningStep::Ready(evidence)) => {
                    break check_evidence(launch, &evidence).map(|()| evidence);
                }
                Err(refusal) => break Err(refusal.into()),
            }
        };
        Ok(Played {
            calls: so_far.into_iter().skip(1).map(|exchange| exchange.call).collect(),
            end,
        })
    }
}

/// A crash, or a step outside the grant, never counts as a refusal.
pub(super) fn unless_faulty<T>(result: Result<T, ContractError>) -> Trial<Result<T, Refusal>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(ContractError::Refused(refusal)) => Ok(Err(refusal)),
        Err(ContractError::Fault(error)) => Err(error.into()),
    }
}
