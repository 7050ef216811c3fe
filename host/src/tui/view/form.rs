//! A flow in the right pane: the answers so far, and the open question.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, FieldLayout, Highlight, window};
use super::page::{LABEL, TextPage, fit, width};
use super::theme::{BOLD, DIM, KEY, PLAIN, spinner};
use crate::tui::state::App;
use crate::tui::state::form::{AnswerKind, Form, FormChoice};
use crate::tui::state::keys::UiAction;

/// Lines that a long help leaves for the answer.
const ANSWER_HEIGHT: usize = 4;

pub(super) fn draw(app: &mut App, canvas: &mut Canvas, area: Rect) {
    let Some(form) = &mut app.form else { return };
    let mut inner = canvas.pane(area, &form.title, true);
    let question = &form.question;
    let height = usize::from(inner.height);
    let mut earlier = TextPage::new(inner.width);
    for (label, answer) in &question.earlier {
        earlier.fact(label, fit(answer, earlier.width.saturating_sub(LABEL)));
    }
    earlier.gap();
    if !form.is_open {
        let doing = app.jobs.get(&form.job).map_or("", String::as_str);
        let spinner = Span::styled(format!("{} ", spinner(app.ticks)), KEY);
        earlier.after(spinner, format!("{doing}…"), PLAIN);
        canvas.tail(inner, std::iter::once(earlier.lines), 0);
        return;
    }
    let mut help = TextPage::new(inner.width);
    if let Some(problem) = &question.problem {
        help.error(problem);
    }
    if !question.help.is_empty() {
        help.text(question.help.trim_end(), PLAIN);
    }
    let choices = form.choices();
    // The answers so far are the first to give way.
    if earlier.lines.len() + 2 + help.lines.len() + choices.len().clamp(1, 8) <= height {
        canvas.lines(&mut inner, earlier.lines);
    }
    let room = usize::from(inner.height).saturating_sub(1 + ANSWER_HEIGHT.min(choices.len() + 1));
    let more = if help.lines.len() > room { "  PgDn reads on" } else { "" };
    let label = vec![Span::styled(question.label, BOLD), Span::styled(more, DIM)];
    canvas.lines(&mut inner, vec![label.into()]);
    let used = help.lines.len().min(room) as u16;
    form.scroll = canvas.scrolled(Rect { height: used, ..inner }, help.lines, form.scroll);
    (inner.y, inner.height) = (inner.y + used, inner.height - used);
    let mut place = Rect { height: if form.has_choices() { 1 } else { inner.height }, ..inner };
    let typed = FieldLayout::new(&form.field, form.is_masked(), inner.width);
    let asker = place;
    canvas.field(&mut place, typed, app.help.is_none());
    if form.has_choices() {
        if form.field.text().is_empty() && !choices.is_empty() {
            let mut after = Rect { x: asker.x + 2, width: asker.width - 2, ..asker };
            canvas.lines(&mut after, vec![Line::styled("type to narrow", DIM)]);
        }
        (inner.y, inner.height) = (inner.y + 1, inner.height.saturating_sub(1));
        options(form, &choices, canvas, inner);
    }
}

fn options(form: &Form, choices: &[FormChoice], canvas: &mut Canvas, mut area: Rect) {
    let columns = usize::from(area.width).saturating_sub(2);
    let Some(selected) = choices.get(form.at) else {
        if matches!(form.question.input, AnswerKind::OneOf(_)) {
            canvas.lines(&mut area, vec![Line::styled("  Nothing matches.", DIM)]);
        }
        return;
    };
    let widest = choices.iter().map(|choice| width(&choice.value)).max().unwrap_or(0);
    let first = (widest + 2).min(columns);
    // What is cut off the highlighted choice is given in full below the list.
    let mut note = TextPage::new(area.width);
    if width(&selected.value) > first {
        note.text(&selected.value, DIM);
    }
    if width(&selected.note) > columns - first {
        note.text(&selected.note, DIM);
    }
    let is_cut = |choice: &FormChoice| width(&choice.note).max(1) > columns - first;
    let kept = if choices.iter().any(is_cut) { (usize::from(area.height) / 3).min(3) } else { 0 };
    let mut height = usize::from(area.height) - kept;
    let is_long = choices.len() > height && height > 2;
    height -= usize::from(is_long);
    let top = window(form.at.saturating_sub(height / 2), form.at, height, choices.len());
    for (at, choice) in choices.iter().enumerate().skip(top).take(height) {
        let note = Span::styled(fit(&choice.note, columns - first), DIM);
        let line = Line::from(vec![fit(&choice.value, first).into(), note]);
        canvas.option(&mut area, line, Highlight::of(at == form.at, true), UiAction::Pick(at));
    }
    if is_long {
        let count = format!("  {} of {}", form.at + 1, choices.len());
        canvas.lines(&mut area, vec![Line::styled(count, DIM)]);
    }
    if usize::from(area.height) > note.lines.len() {
        note.lines.insert(0, Line::default());
    }
    canvas.lines(&mut area, note.lines);
}
