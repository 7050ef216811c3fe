//! What every part of the screen draws with.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};

use super::page::{fit, fold, width};
use super::theme::{ACCENT, BOLD, DIM, KEY, SELECTED};
use crate::tui::state::field::TextField;
use crate::tui::state::keys::UiAction;

/// The frame that is being drawn, and the areas of it that take a click.
pub(super) struct Canvas<'a, 'b> {
    pub frame: &'a mut Frame<'b>,
    pub targets: Vec<(Rect, UiAction)>,
}

impl Canvas<'_, '_> {
    /// Draws a frame, and returns the room in it.
    pub(super) fn pane(&mut self, area: Rect, title: &str, has_focus: bool) -> Rect {
        let (kind, edge, bold) = match has_focus {
            true => (BorderType::Thick, ACCENT, KEY),
            false => (BorderType::Rounded, DIM, BOLD.remove_modifier(DIM.add_modifier)),
        };
        let title = fit(title, usize::from(area.width).saturating_sub(4));
        let block = Block::bordered()
            .border_type(kind)
            .border_style(edge)
            .title(Span::styled(format!(" {} ", title.trim_end()), bold))
            .padding(Padding::horizontal(1));
        let inner = block.inner(area);
        self.frame.render_widget(Clear, area);
        self.frame.render_widget(block, area);
        inner
    }

    /// Draws lines at the top of `area`, and takes them off it.
    pub(super) fn lines(&mut self, area: &mut Rect, lines: Vec<Line<'_>>) -> Rect {
        let height = lines.len().min(area.height.into()) as u16;
        let used = Rect { height, ..*area };
        self.frame.render_widget(Paragraph::new(lines), used);
        (area.y, area.height) = (area.y + height, area.height - height);
        used
    }

    /// One line of a list, which a click selects.
    pub(super) fn option(
        &mut self,
        area: &mut Rect,
        line: Line<'_>,
        look: Highlight,
        click: UiAction,
    ) {
        let mut spans = vec![Span::styled(if look == Highlight::Other { "  " } else { "› " }, KEY)];
        spans.extend(line.spans);
        for span in &mut spans {
            span.style = match look {
                Highlight::Other => span.style,
                Highlight::Selected => span.style.patch(BOLD),
                Highlight::Focused => SELECTED,
            };
        }
        let used = self.lines(area, vec![spans.into()]);
        self.targets.push((used, click));
    }

    /// Shows `lines` from `scroll` on, and returns that within its range.
    pub(super) fn scrolled(
        &mut self,
        mut area: Rect,
        mut lines: Vec<Line<'_>>,
        scroll: usize,
    ) -> usize {
        let height = usize::from(area.height);
        let hidden = lines.len().saturating_sub(height);
        let scroll = scroll.min(hidden);
        lines.drain(..scroll);
        if scroll < hidden && height > 1 {
            lines[height - 1] = Line::styled(format!("↓ {} more lines", hidden - scroll + 1), DIM);
        }
        self.lines(&mut area, lines);
        scroll
    }

    /// Shows the end of `blocks`, which come last first, but for `scroll` lines.
    pub(super) fn tail(
        &mut self,
        mut area: Rect,
        blocks: impl Iterator<Item = Vec<Line<'static>>>,
        scroll: usize,
    ) -> usize {
        let height = usize::from(area.height);
        let backwards = blocks.flat_map(|block| block.into_iter().rev());
        let mut lines: Vec<_> = backwards.take(scroll.saturating_add(height)).collect();
        let scroll = lines.len().saturating_sub(height);
        lines.drain(..scroll);
        lines.reverse();
        self.lines(&mut area, lines);
        scroll
    }

    /// Draws as much of a field as fits around its cursor.
    pub(super) fn field(&mut self, area: &mut Rect, typed: FieldLayout, has_focus: bool) {
        let FieldLayout { lines, cursor: (column, row) } = typed;
        let height = usize::from(area.height);
        let top = (row + 1).saturating_sub(height);
        let line = |(number, text): (usize, String)| {
            Line::from(vec![Span::styled(if number == 0 { "> " } else { "  " }, KEY), text.into()])
        };
        let lines = lines.into_iter().enumerate().skip(top).take(height).map(line).collect();
        let used = self.lines(area, lines);
        if has_focus && height > 0 {
            self.frame
                .set_cursor_position((used.x + 2 + column as u16, used.y + (row - top) as u16));
        }
    }
}

/// How a line of a list stands out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Highlight {
    Other,
    Selected,
    /// Selected, in the pane that has the keys.
    Focused,
}

impl Highlight {
    pub(super) fn of(is_selected: bool, has_focus: bool) -> Self {
        match (is_selected, has_focus) {
            (false, _) => Self::Other,
            (true, false) => Self::Selected,
            (true, true) => Self::Focused,
        }
    }
}

/// A text field broken into lines, with the place of its cursor.
pub(super) struct FieldLayout {
    pub lines: Vec<String>,
    cursor: (usize, usize),
}

impl FieldLayout {
    pub(super) fn new(field: &TextField, is_masked: bool, columns: u16) -> Self {
        // Less the prompt, and a place for the cursor after a full line.
        let columns = usize::from(columns).saturating_sub(3);
        let lay = |text: &str| match is_masked {
            true => vec!["•".repeat(text.chars().count().min(columns))],
            false => fold(text, columns),
        };
        let before = lay(field.before_cursor());
        let cursor = (before.last().map_or(0, |line| width(line)), before.len().saturating_sub(1));
        Self { lines: lay(field.text()), cursor }
    }
}

/// The first of the `height` lines to show, so that `at` is among them.
pub(super) fn window(top: usize, at: usize, height: usize, count: usize) -> usize {
    top.min(at).max(at.saturating_add(1).saturating_sub(height)).min(count.saturating_sub(height))
}
