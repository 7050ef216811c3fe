//! Telling an answer from a failure, and one kind of failure from another.

use crate::{EndedTurn, Json, Outcome, json, parse};

/// ACP's `auth_required`.
const AUTH_REQUIRED: i64 = -32000;
const INTERNAL_ERROR: i64 = -32603;

// Wordings, in lower case. They are only ever matched against a failure, never against an answer.
const SIGN_IN: [&str; 15] = [
    "authentication required",
    "authentication failed",
    "authentication_error",
    "authentication_failed",
    "failed to authenticate",
    "re-authenticate",
    "not logged in",
    "run /login",
    "sign in again",
    "error: 401",
    "unauthorized",
    "invalid api key",
    "token has expired",
    "session expired",
    "could not be refreshed",
];
const QUOTA: [&str; 11] = [
    "usage limit",
    "hit your",
    "limit reached",
    "rate limit",
    "rate_limit",
    "too many requests",
    "quota",
    "credit balance",
    "out of credits",
    "out of extra usage",
    "billing_error",
];
const PASSING: [&str; 9] = [
    "overloaded",
    "high demand",
    "server error",
    "server_error",
    "error: 5",
    "status 5",
    "timed out",
    "connection",
    "disconnected",
];

/// A finished turn.
#[derive(Clone, Debug)]
pub struct Turn {
    /// The agent's text, split at each tool call and each change of `messageId`.
    pub messages: Vec<String>,
    pub used_tools: bool,
    /// The `result` or `error` of `session/prompt`.
    pub answer: Result<Json, Json>,
    /// The HTTP status of the request that decides the turn, as the gateway saw it.
    pub provider_status: Option<u16>,
}

impl From<EndedTurn> for Turn {
    fn from(EndedTurn { messages, used_tools, answer, provider_status }: EndedTurn) -> Self {
        let answer = answer.as_deref().map(parse).map_err(|error| parse(error));
        Self { messages, used_tools, answer, provider_status }
    }
}

impl Turn {
    /// The last message that is not blank.
    pub fn text(&self) -> &str {
        self.messages
            .iter()
            .map(|message| message.trim())
            .rfind(|message| !message.is_empty())
            .unwrap_or_default()
    }

    /// Drops the harness's own notices from the start of each message. Each is given by its
    /// opening and runs to the end of its line, or in full if it ends in a full stop.
    pub fn without_notices(mut self, notices: &[&str]) -> Self {
        for message in &mut self.messages {
            let mut rest = message.trim_start();
            while let Some(notice) = notices.iter().find(|notice| rest.starts_with(**notice)) {
                rest = &rest[notice.len()..];
                if !notice.ends_with('.') {
                    rest = rest.split_once('\n').map_or("", |(_, after)| after);
                }
                rest = rest.trim_start();
            }
            *message = rest.into();
        }
        self
    }

    /// For a harness that passes errors off as answers: a last message with one of these openings is one.
    pub fn failing_on(self, openings: &[&str]) -> Self {
        let text = self.text().to_owned();
        if self.answer.is_ok() && openings.iter().any(|opening| text.starts_with(opening)) {
            return self.failed_with(&text);
        }
        self
    }

    /// The same turn, had the harness answered with this error. Its words decide its kind.
    pub fn failed_with(self, words: &str) -> Self {
        Self { answer: Err(json!({ "code": INTERNAL_ERROR, "message": words })), ..self }
    }

    /// The provider's status outranks what the harness made of it.
    pub fn outcome(&self) -> Outcome {
        let words = self.answer.as_ref().err().map_or_else(|| self.text().into(), error_words);
        match (self.provider_status, &self.answer) {
            (Some(status @ 400..), _) => Outcome::of_status(status, &words),
            (_, Err(error)) if asks_for_sign_in(error) => Outcome::NeedsSignIn,
            (_, Err(_)) if mentions(&words, &QUOTA) => Outcome::OutOfQuota(reset_in(&words)),
            (_, Err(error)) if error["code"] == INTERNAL_ERROR || mentions(&words, &PASSING) => {
                Outcome::Retry(words)
            }
            (_, Err(_)) => Outcome::Failed(words),
            (_, Ok(result)) => match result["stopReason"].as_str().unwrap_or("none") {
                "end_turn" if words.is_empty() && !self.used_tools => {
                    Outcome::Retry("the harness ended its turn without a word".into())
                }
                "end_turn" => Outcome::Reply(words),
                "max_tokens" | "max_turn_requests" if !words.is_empty() => {
                    Outcome::Reply(format!("{words}\n\n(Cut short: the turn reached its limit.)"))
                }
                reason => Outcome::Failed(format!(
                    "the turn ended early, with the stop reason `{reason}`"
                )),
            },
        }
    }
}

impl Outcome {
    /// What a provider's error status means. `words` are the harness's on it.
    pub fn of_status(status: u16, words: &str) -> Self {
        let said = format!(
            "the provider answered {status}{}{words}",
            if words.is_empty() { "" } else { ": " }
        );
        match status {
            401 => Self::NeedsSignIn,
            402 | 429 => Self::OutOfQuota(reset_in(words)),
            408 | 409 | 500.. => Self::Retry(said),
            // Anthropic answers 400 to an account with no credit.
            _ if mentions(words, &["credit balance", "usage limit"]) => {
                Self::OutOfQuota(reset_in(words))
            }
            _ => Self::Failed(said),
        }
    }
}

pub(crate) fn asks_for_sign_in(error: &Json) -> bool {
    error["code"] == AUTH_REQUIRED || mentions(&error_words(error), &SIGN_IN)
}

/// A JSON-RPC error's message, with its `data`, where harnesses put the real cause.
pub(crate) fn error_words(error: &Json) -> String {
    let message = error["message"].as_str().unwrap_or("an error with no message");
    let data = &error["data"];
    let causes = [data, &data["message"], &data["details"], &data["errorKind"]];
    match causes.into_iter().find_map(Json::as_str) {
        Some(cause) if !message.contains(cause) => format!("{message} ({cause})"),
        _ => message.into(),
    }
}

fn mentions(words: &str, wordings: &[&str]) -> bool {
    let words = words.to_ascii_lowercase();
    wordings.iter().any(|wording| words.contains(wording))
}

/// From "resets" or "try again at", to the end of that sentence.
fn reset_in(words: &str) -> Option<String> {
    let lower = words.to_ascii_lowercase();
    let start = ["resets", "will reset", "try again at", "try again in"]
        .iter()
        .find_map(|cue| lower.find(cue))?;
    let line = words[start..].split(['\n', '"']).next()?;
    let line = line.strip_suffix(" (rate_limit)").unwrap_or(line);
    Some(line.split(". ").next()?.trim_end_matches(['.', ' ']).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_keeps_the_words_on_its_reset() {
        for (words, reset) in [
            ("You've hit your limit · resets 6:40pm (UTC)", Some("resets 6:40pm (UTC)")),
            ("You've hit your usage limit. Try again at 9:05 PM.", Some("Try again at 9:05 PM")),
            ("Rate limit: please try again in 1.5s. Visit the docs.", Some("try again in 1.5s")),
            ("İ: 429 Too Many Requests", None),
        ] {
            let turn = Turn {
                messages: vec![],
                used_tools: false,
                answer: Ok(Json::Null),
                provider_status: None,
            };
            assert_eq!(
                turn.failed_with(words).outcome(),
                Outcome::OutOfQuota(reset.map(Into::into))
            );
        }
    }
}
