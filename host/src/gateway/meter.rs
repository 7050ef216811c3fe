//! Reads an answer as it passes: its tokens, its content, its errors and its end.

use serde_json::{Value, json};

use super::content::AnswerContent;
use super::fault::Fault;
use super::record::RequestOutcome;
use crate::model::catalog::provider::{Dialect, Tokens};
use crate::model::json;
use crate::provider::{Credential, http};

/// For the estimate of an answer that reports no usage.
const BYTES_PER_TOKEN: usize = 4;

/// Reads one answer of a provider.
pub struct Meter {
    dialect: Dialect,
    credential: Credential,
    request_bytes: usize,
    /// The harness did not ask for the chunk with the usage, and may not expect one with no choices.
    hide_usage: bool,
    /// Each count as it was last reported. Anthropic's parts of the input arrive apart.
    input: Option<u64>,
    cache_read: u64,
    cache_written: u64,
    output: u64,
    /// The output that has passed since it was last reported, at one token an event.
    unreported: u64,
    content: AnswerContent,
    /// The current event of the stream is named `error`.
    named_error: bool,
    /// A chat has given its reason to finish. Its usage may follow.
    finished: bool,
    over: bool,
    pub fault: Option<Fault>,
}

impl Meter {
    pub fn new(
        dialect: Dialect,
        credential: Credential,
        request_bytes: usize,
        hide_usage: bool,
    ) -> Self {
        Self {
            dialect,
            credential,
            request_bytes,
            hide_usage,
            input: None,
            fault: None,
            content: AnswerContent::default(),
            cache_read: 0,
            cache_written: 0,
            output: 0,
            unreported: 0,
            named_error: false,
            finished: false,
            over: false,
        }
    }

    /// Reads whole lines of an event stream, and returns what the harness may see of them.
    pub fn lines(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut shown = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
            self.over |= data == b"[DONE]";
            if let Some(name) = line.strip_prefix(b"event:") {
                self.named_error = name.trim_ascii() == b"error";
            } else if line.trim_ascii().is_empty() {
                self.named_error = false;
            }
            let parsed = if data.is_empty() { None } else { json::parse(data).ok() };
            // An event that is named as an error need not have the shape of one.
            let event = match parsed {
                _ if !self.named_error || data.is_empty() => parsed,
                Some(event) if !event["error"].is_null() => Some(event),
                Some(event) if event.is_object() => Some(json!({ "error": event })),
                _ => Some(json!({ "error": self.error_start(data) })),
            };
            let is_shown_whole = match event {
                Some(event) if self.read(&event) => false,
                Some(event) if self.hides(&event) => continue,
                Some(_) => true,
                None => {
                    self.content.read_unparsed(line);
                    // Data that cannot be read may be an error too.
                    data.is_empty() || data == b"[DONE]"
                }
            };
            if is_shown_whole {
                shown.extend_from_slice(line);
            } else {
                for piece in ["data: ", &self.credential.redact(data), "\n"] {
                    shown.extend_from_slice(piece.as_bytes());
                }
            }
        }
        shown
    }

    /// The same for an answer that is not streamed.
    pub fn whole(&mut self, body: Vec<u8>) -> Vec<u8> {
        let Ok(answer) = json::parse(&body) else { return body };
        self.over = true;
        self.unreported = (body.len() / BYTES_PER_TOKEN) as u64;
        if self.read(&answer) { self.credential.redact(&body).into() } else { body }
    }

    /// The stream has ended. Not every server closes a chat with `[DONE]`.
    pub fn end(&mut self) {
        self.over |= self.finished;
    }

    pub fn is_over(&self) -> bool {
        self.over
    }

    pub(super) fn calls_a_tool(&self) -> bool {
        self.content.calls_a_tool
    }

    /// None while the model has more to say.
    pub(super) fn outcome(&self) -> Option<RequestOutcome> {
        let answered = || RequestOutcome::Answered(self.content.clone());
        let failed = self.fault.clone().map(RequestOutcome::Failed);
        failed.or_else(|| (self.over || self.finished).then(answered))
    }

    /// What the provider reported. Where it did not, as when a stream is cut off, an
    /// estimate, so that no way of asking escapes the budget.
    pub fn used(&self) -> Tokens {
        let input = match (self.input, self.dialect) {
            (Some(input), Dialect::AnthropicMessages) => {
                input + self.cache_read + self.cache_written
            }
            (Some(input), _) => input,
            (None, _) if self.fault.is_some() && self.unreported <= 1 => return Tokens::default(),
            (None, _) => (self.request_bytes / BYTES_PER_TOKEN) as u64,
        };
        let unreported = if self.over && self.input.is_some() && self.fault.is_none() {
            0
        } else {
            self.unreported
        };
        Tokens { input, cached: self.cache_read.min(input), output: self.output + unreported }
    }

    fn hides(&self, event: &Value) -> bool {
        self.hide_usage && event["usage"].is_object() && event["choices"][0].is_null()
    }

    /// The key is taken out first, so that the cut cannot leave a part of it.
    fn error_start(&self, error: &[u8]) -> String {
        let text = self.credential.redact(error);
        text[..text.floor_char_boundary(http::ERROR_LIMIT)].into()
    }

    /// Whether the event is an error.
    fn read(&mut self, event: &Value) -> bool {
        let inner = event
            .get("message")
            .or(event.get("response"))
            .filter(|inner| inner.is_object())
            .unwrap_or(event);
        let kind = event["type"].as_str().unwrap_or_default();
        let error = [&event["error"], &inner["error"], &event["choices"][0]["error"]]
            .into_iter()
            .find(|error| !error.is_null());
        let error = error.or(matches!(kind, "error" | "response.failed").then_some(event));
        self.unreported += u64::from(error.is_none());
        self.read_usage(&inner["usage"]);
        self.content.read(event);
        self.finished |= event["choices"][0]["finish_reason"].is_string();
        self.over |= error.is_some()
            || matches!(kind, "message_stop" | "response.completed" | "response.incomplete");
        if let Some(error) = error {
            let words = error.as_str().map_or_else(|| error.to_string(), String::from);
            let body = self.credential.redact(words.as_bytes());
            self.fault = Some(Fault::of_error(status_of(error), &body, http::message(&body), None));
        }
        error.is_some()
    }

    fn read_usage(&mut self, usage: &Value) {
        // The cap keeps a server's nonsense from overflowing the sums.
        let count = |places: &[&str]| {
            places
                .iter()
                .find_map(|place| usage.pointer(place)?.as_u64())
                .filter(|count| *count > 0)
                .map(|count| count.min(u32::MAX.into()))
        };
        let cached = [
            "/cache_read_input_tokens",
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
        ];
        self.cache_read = count(&cached).unwrap_or(self.cache_read);
        self.cache_written = count(&["/cache_creation_input_tokens"]).unwrap_or(self.cache_written);
        let all_cached = (self.cache_read + self.cache_written > 0).then_some(0);
        self.input = count(&["/input_tokens", "/prompt_tokens"]).or(self.input).or(all_cached);
        if let Some(output) = count(&["/output_tokens", "/completion_tokens"]) {
            (self.output, self.unreported) = (output, 0);
        }
    }
}

/// The status that an error inside a successful answer stands for.
fn status_of(error: &Value) -> u16 {
    let code = &error["code"];
    let numbered = code
        .as_u64()
        .or_else(|| code.as_str()?.parse().ok())
        .filter(|code| (400..600).contains(code));
    let named = ["code", "type"].iter().find_map(|field| match error[field].as_str()? {
        "rate_limit_error" | "rate_limit_exceeded" | "insufficient_quota" => Some(429),
        "invalid_request_error" | "invalid_prompt" | "context_length_exceeded" => Some(400),
        "request_too_large" => Some(413),
        _ => None,
    });
    numbered.or(named).unwrap_or(502) as u16
}
