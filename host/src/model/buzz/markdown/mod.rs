//! The Markdown that Buzz renders: CommonMark with GitHub's tables, task lists and footnotes.

mod cuts;
mod split;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub use self::split::{Part, split};
use crate::model::text::most_backticks;

pub fn parser(text: &str) -> Parser<'_> {
    let extensions = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES;
    Parser::new_ext(text, extensions)
}

/// The words of `text`, without its markup and without all that is code.
pub fn prose(text: &str) -> String {
    let mut words = String::new();
    let mut is_code = false;
    for event in parser(text) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) | Event::Html(text) if !is_code => words += &text,
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Strikethrough)
            | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => {}
            _ => words.push('\n'),
        }
    }
    words
}

/// `text`, with the end of a code block that it leaves open. Whatever is then added after an
/// empty line is outside it.
pub fn closed(text: &str) -> String {
    let probe = format!("{text}\n\nx");
    let mut events = parser(&probe).into_offset_iter();
    let open = events.find_map(|(event, range)| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if range.end == probe.len() => {
            Some(fence_at(text, range.start))
        }
        _ => None,
    });
    open.map_or_else(|| text.into(), |fence| format!("{}\n{fence}", text.trim_end_matches('\n')))
}

/// One line of `text` as code that it cannot end.
pub fn code_span(text: &str) -> String {
    let longest = most_backticks(text);
    let ticks = "`".repeat(longest + 1);
    let space = if longest > 0 { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// The run of backticks or tildes that begins at `start`.
fn fence_at(text: &str, start: usize) -> &str {
    let rest = text[start..].trim_start();
    let mark = if rest.starts_with('~') { '~' } else { '`' };
    &rest[..rest.len() - rest.trim_start_matches(mark).len()]
}
