//! Text laid out for a width, so that its height is known before it is drawn.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::theme::{BAD, BOLD, DIM, PLAIN};
use crate::model::Error;
use crate::model::text::plain;

/// Columns of a label that stands before its value.
pub(super) const LABEL: usize = 14;

/// Lines of text, wrapped to one width.
pub(super) struct TextPage {
    pub width: usize,
    pub lines: Vec<Line<'static>>,
}

impl TextPage {
    pub(super) fn new(width: u16) -> Self {
        Self { width: width.into(), lines: vec![] }
    }

    /// What is wrapped of an indented line stays indented.
    pub(super) fn text(&mut self, text: impl AsRef<str>, style: Style) {
        for line in plain(text.as_ref()).split('\n') {
            let indent = (line.len() - line.trim_start_matches(' ').len()).min(self.width / 2);
            self.after(" ".repeat(indent).into(), &line[indent..], style);
        }
    }

    /// Broken at the edge, with every space kept.
    pub(super) fn code(&mut self, text: &str, style: Style) {
        self.lines.extend(fold(text, self.width).into_iter().map(|line| Line::styled(line, style)));
    }

    /// `text` beside `lead`, with its further lines indented as far.
    pub(super) fn after(&mut self, lead: Span<'static>, text: impl AsRef<str>, style: Style) {
        let indent = lead.width();
        let mut lead = Some(lead);
        for line in wrap(text.as_ref(), self.width.saturating_sub(indent)) {
            let lead = lead.take().unwrap_or_else(|| " ".repeat(indent).into());
            self.lines.push(vec![lead, Span::styled(line, style)].into());
        }
    }

    pub(super) fn fact(&mut self, label: &str, value: impl ToString) {
        self.styled_fact(label, value, PLAIN);
    }

    pub(super) fn styled_fact(&mut self, label: &str, value: impl ToString, style: Style) {
        self.after(Span::styled(fit(label, LABEL - 1) + " ", DIM), value.to_string(), style);
    }

    pub(super) fn error(&mut self, error: &Error) {
        self.after(Span::styled("✗ ", BAD), &error.message, BAD);
        if !error.hint.is_empty() {
            self.after(Span::raw("  "), format!("Next: {}", error.hint), PLAIN);
        }
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.gap();
        self.text(text, BOLD);
    }

    /// Adds an empty line, unless the page is empty or ends with one.
    pub(super) fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| line.width() > 0) {
            self.lines.push(Line::default());
        }
    }
}

pub(super) fn width(text: &str) -> usize {
    Span::raw(text).width()
}

/// The longest start of `text` that takes at most `columns`, in whole graphemes.
fn start(text: &str, columns: usize) -> &str {
    let span = Span::raw(text);
    let mut used = 0;
    let fits = |symbol: &&str| {
        used += width(symbol);
        used <= columns
    };
    let length = span.styled_graphemes(PLAIN).map(|it| it.symbol).take_while(fits).map(str::len);
    &text[..length.sum()]
}

/// `text` as one harmless line of exactly `columns`.
pub(super) fn fit(text: &str, columns: usize) -> String {
    let mut text = plain(text).replace(['\n', '\t'], " ");
    if width(&text) > columns {
        text = start(&text, columns.saturating_sub(1)).to_owned();
        text.extend((columns > 0).then_some('…'));
    }
    let padding = columns.saturating_sub(width(&text));
    text + &" ".repeat(padding)
}

/// Harmless lines of at most `columns`, broken between words where they can be.
pub(super) fn wrap(text: &str, columns: usize) -> Vec<String> {
    split(text, columns, true)
}

/// The same, broken at the edge, so that a start of the text breaks as the whole does.
pub(super) fn fold(text: &str, columns: usize) -> Vec<String> {
    split(text, columns, false)
}

fn split(text: &str, columns: usize, keeps_words: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for mut rest in plain(text).replace('\t', "    ").split('\n') {
        loop {
            let mut line = start(rest, columns);
            if line.is_empty() {
                // It is wider than the whole line.
                line = &rest[..rest.chars().next().map_or(0, char::len_utf8)];
            }
            if line.len() == rest.len() {
                break lines.push(line.into());
            }
            if keeps_words && !rest[line.len()..].starts_with(' ') {
                let space = line.rfind(' ').filter(|at| !line[..*at].trim().is_empty());
                line = space.map_or(line, |at| &line[..at]);
            }
            lines.push(line.into());
            rest = &rest[line.len()..];
            if keeps_words {
                rest = rest.trim_start_matches(' ');
            }
        }
    }
    lines
}
