//! What a model's answer holds, in any of the three dialects, streamed or whole.

use std::collections::VecDeque;

use serde_json::Value;

/// Characters that are kept of the end of a text.
const KEPT: usize = 256;

/// As much of an answer's content as the gateway needs.
#[derive(Clone, Debug, Default)]
pub(super) struct AnswerContent {
    pub calls_a_tool: bool,
    pub text: TextEnd,
}

/// The end of a text, without white space, which harnesses trim and add.
#[derive(Clone, Debug, Default)]
pub(super) struct TextEnd(VecDeque<char>);

impl AnswerContent {
    /// Reads one event of a stream, or a whole answer.
    pub(super) fn read(&mut self, event: &Value) {
        let lists = [
            &event["content"],
            &event["message"]["content"],
            &event["output"],
            &event["response"]["output"],
        ];
        let blocks = [&event["content_block"], &event["item"]];
        for block in lists.into_iter().flat_map(items).chain(blocks) {
            self.calls_a_tool |= kind(block) == "tool_use" || kind(block).ends_with("_call");
            [block].into_iter().chain(items(&block["content"])).for_each(|part| self.add(part));
        }
        self.calls_a_tool |= kind(event).contains("_call");
        match kind(event) {
            "content_block_delta" => self.add(&event["delta"]),
            "response.output_text.delta" => self.text.push_json(&event["delta"]),
            _ => {}
        }
        for said in items(&event["choices"]).flat_map(|it| [&it["delta"], &it["message"]]) {
            self.calls_a_tool |=
                items(&said["tool_calls"]).next().is_some() || said["function_call"].is_object();
            self.text.push_json(&said["content"]);
        }
    }

    /// Reads a line that could not be parsed. A harness may still find a tool call in it.
    pub(super) fn read_unparsed(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        self.calls_a_tool |= line.contains("tool_use") || line.contains("_call");
    }

    fn add(&mut self, part: &Value) {
        if matches!(kind(part), "text" | "text_delta" | "output_text") {
            self.text.push_json(&part["text"]);
        }
    }
}

impl TextEnd {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(text: &str) -> Self {
        let mut end = Self::default();
        end.push(text);
        end
    }

    /// Whether `end` is some text, and this ends in it.
    pub(super) fn ends_with(&self, end: &Self) -> bool {
        !end.0.is_empty() && self.0.iter().rev().take(end.0.len()).eq(end.0.iter().rev())
    }

    fn push_json(&mut self, text: &Value) {
        self.push(text.as_str().unwrap_or_default());
    }

    fn push(&mut self, text: &str) {
        let last: Vec<_> = text.chars().rev().filter(|c| !c.is_whitespace()).take(KEPT).collect();
        self.0.extend(last.into_iter().rev());
        self.0.drain(..self.0.len().saturating_sub(KEPT));
    }
}

fn kind(object: &Value) -> &str {
    object["type"].as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
