//! Plays a transcript's harness to a contract.

use serde_json::Value;

use super::transcript::{Answer, Answered, Judged};
use super::{Transcript, Trial, Verdict, require};
use crate::contract::{Call, Evidence, Exchange, Launch, ResolvedHarness, Step};
use crate::model::text::line;
use crate::model::{ErrorKind, Result};
use crate::run::check_evidence;

pub struct Replay<'a> {
    pub resolved: ResolvedHarness,
    pub launch: Launch,
    pub transcript: &'a Transcript,
}

pub struct Played {
    /// What the contract called, after `initialize`.
    pub calls: Vec<Call>,
    /// The evidence that the host accepted, or the contract's or the host's refusal.
    pub end: Result<Evidence>,
}

impl Replay<'_> {
    /// The contract makes the recorded calls, and reads all else as was recorded.
    pub async fn as_recorded(&self) -> Trial {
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
        for (Call { method, params }, recorded) in calls.iter().zip(recorded) {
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
                .map_err(|error| error.within("it refused an update"))?;
        }
        for (turn, number) in transcript.turns.iter().zip(1..) {
            let outcome = resolved.judge(launch, &turn.into()).await?;
            let otherwise =
                line(&format!("it judged turn {number} {outcome:?}, not {:?}", turn.outcome), 400);
            require(Judged::from(outcome) == turn.outcome, otherwise)?;
        }
        Ok(())
    }

    /// Each call gets the next unused answer to its method, or an error when there is none.
    pub async fn play(&self, answers: &[Answered]) -> Trial<Played> {
        let Self { resolved, launch, transcript } = self;
        let mut unused: Vec<_> = answers.iter().collect();
        let mut so_far: Vec<Exchange> = Vec::new();
        let mut call = Call { method: "initialize".into(), params: "{}".into() };
        let end = loop {
            let at = unused.iter().position(|answered| answered.method == call.method);
            let answer = at.map_or_else(Answer::rejection, |at| unused.remove(at).answer.clone());
            so_far.push(Exchange { call, answer: answer.to_wit() });
            match unless_faulty(resolved.next_step(launch, &transcript.opening(), &so_far).await)? {
                Ok(Step::Call(next)) => call = next,
                Ok(Step::Ready(evidence)) => {
                    break check_evidence(launch, &evidence).map(|()| evidence);
                }
                Err(refusal) => break Err(refusal),
            }
        };
        Ok(Played {
            calls: so_far.into_iter().skip(1).map(|exchange| exchange.call).collect(),
            end,
        })
    }
}

/// A crash, or a step outside the grant, never counts as a refusal.
pub fn unless_faulty<T>(result: Result<T>) -> Trial<Result<T>> {
    match result {
        Err(error) if !matches!(error.kind, ErrorKind::Refused | ErrorKind::NeedsSignIn) => {
            Err(Verdict::from(error))
        }
        result => Ok(result),
    }
}
