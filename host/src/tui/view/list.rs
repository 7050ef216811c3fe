//! The left pane.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, FieldLayout, Highlight, window};
use super::conversation;
use super::facts::{clock, mark, progress};
use super::page::{TextPage, fit};
use super::theme::{BAD, BOLD, DIM, GOOD, KEY, PLAIN, WARNING};
use crate::model::Error;

use crate::tui::state::keys::UiAction;
use crate::tui::state::known::ListedAgent;
use crate::tui::state::rows::{ListRow, Screen, condition};
use crate::tui::state::{App, Pane};

const SECTIONS: [&str; 3] = ["Agents", "Providers", "Runtimes"];

enum ListLine {
    Label(&'static str, Style),
    Row(usize),
}

pub(super) fn draw(app: &mut App, canvas: &mut Canvas, area: Rect) {
    let rows = app.rows();
    let list = app.list();
    let has_focus = app.pane == Pane::List && app.form.is_none();
    let title = match (app.screen, app.known.local_host()) {
        (Screen::Host, Some(host)) => host.name.to_string(),
        (screen, _) if list.at < rows.len() => {
            format!("{} {}/{}", screen.title(), list.at + 1, rows.len())
        }
        (screen, _) => screen.title().into(),
    };
    let mut inner = canvas.pane(area, &title, has_focus);
    if app.is_filtering || !list.filter.text().is_empty() {
        let typed = FieldLayout::new(&list.filter, false, inner.width);
        canvas.field(
            &mut Rect { height: 1, ..inner },
            typed,
            app.is_filtering && app.help.is_none(),
        );
        canvas.lines(&mut Rect { width: 1, ..inner }, vec![Line::styled("/", KEY)]);
        (inner.y, inner.height) = (inner.y + 1, inner.height.saturating_sub(1));
    }
    let mut page = TextPage::new(inner.width);
    match failure(app) {
        Some(error) if rows.is_empty() => page.error(error),
        Some(error) => page.text(fit(&format!("✗ {}", error.message), page.width), BAD),
        None if rows.is_empty() => page.text(emptiness(app), DIM),
        None => {}
    }
    let entries = entries(app, &rows);
    if entries.is_empty() || failure(app).is_some() {
        canvas.lines(&mut inner, page.lines);
    }
    let is_selected = |entry: &ListLine| matches!(entry, ListLine::Row(at) if *at == list.at);
    let place = entries.iter().position(is_selected);
    let height = usize::from(inner.height);
    let top = if list.at == 0 { 0 } else { list.top };
    let top = window(top, place.unwrap_or(0), height, entries.len());
    let columns = usize::from(inner.width).saturating_sub(2);
    for entry in entries.iter().skip(top).take(height) {
        match *entry {
            ListLine::Label(text, style) => {
                _ = canvas.lines(&mut inner, vec![Line::styled(text, style)])
            }
            ListLine::Row(at) => {
                let look = Highlight::of(at == list.at, has_focus);
                canvas.option(&mut inner, line(app, rows[at], columns), look, UiAction::Select(at));
            }
        }
    }
    app.list_mut().top = top;
}

fn entries(app: &App, rows: &[ListRow]) -> Vec<ListLine> {
    if app.screen != Screen::Host || app.known.local_host().is_none() {
        return (0..rows.len()).map(ListLine::Row).collect();
    }
    let section = |at: &usize| match rows[*at] {
        ListRow::Provider(_) => 1,
        ListRow::Runtime(_) => 2,
        _ => 0,
    };
    let mut entries = Vec::new();
    for (number, title) in SECTIONS.into_iter().enumerate() {
        entries.extend((number > 0).then_some(ListLine::Label("", PLAIN)));
        entries.push(ListLine::Label(title, BOLD));
        let before = entries.len();
        entries.extend((0..rows.len()).filter(|at| section(at) == number).map(ListLine::Row));
        entries.extend((entries.len() == before).then_some(ListLine::Label("  none", DIM)));
    }
    entries
}

/// Why the list is missing or incomplete.
fn failure(app: &App) -> Option<&Error> {
    let known = &app.known;
    let own = match app.screen {
        Screen::Host => None,
        Screen::Agents => {
            let locked = known.catalog().and_then(|catalog| catalog.signed_in.as_ref().err());
            // With the service stopped an embedded relay is away too, which the footer says.
            let is_expected =
                known.catalog().is_some_and(|it| it.settings.embedded) && known.status().is_none();
            let asked = known.relay.iter().chain(known.listed.values()).filter(|_| !is_expected);
            locked.or(asked.filter_map(|outcome| outcome.as_ref().err()).next())
        }
        Screen::Operations => known.operations.as_ref().and_then(|it| it.as_ref().err()),
        Screen::Plugins => known.plugins.as_ref().and_then(|it| it.as_ref().err()),
        Screen::Conversations => known
            .conversations
            .as_ref()
            .and_then(|it| it.as_ref().map_or_else(Some, |list| list.gaps.first())),
    };
    known.catalog.as_ref().and_then(|it| it.as_ref().err()).or(own)
}

fn emptiness(app: &App) -> &'static str {
    let known = &app.known;
    match app.screen {
        _ if !app.list().filter.text().is_empty() => "Nothing matches. Esc clears the filter.",
        _ if known.catalog.is_none() => "Loading…",
        Screen::Plugins if known.plugins.is_none() => "Loading…",
        _ if known.is_blank() => "Nothing is set up yet.",
        Screen::Host => "This computer runs no agents.",
        Screen::Agents if !known.is_signed_in() => {
            "Agents are steered with the owner's key, which is not on this computer. Press i to sign in."
        }
        Screen::Agents if known.listed.is_empty() && known.relay.is_none() => "Loading…",
        Screen::Agents => "No agents yet. Press n to create one.",
        Screen::Operations if known.operations.is_none() => "Loading…",
        Screen::Operations => "No operations yet. Each command to an agent appears here.",
        Screen::Plugins => "No plugins.",
        Screen::Conversations if known.conversations.is_none() => "Loading…",
        Screen::Conversations => "No conversations yet. Each thread that an agent answers is one.",
    }
}

/// A name, as many further cells as there is room for, and a state.
fn line(app: &App, row: ListRow, columns: usize) -> Line<'static> {
    const STATE: usize = 10;
    const CELL: usize = 11;
    let (name, mut cells, state, style) = match row {
        ListRow::Agent(ListedAgent { agent, summary }) => {
            let (mark, style) = mark(summary);
            let runtime = summary.runtime.as_ref().map(ToString::to_string).unwrap_or_default();
            let host = (app.screen == Screen::Agents).then(|| agent.host.name.to_string());
            let waiting = (summary.waiting > 0).then(|| format!(" +{}", summary.waiting));
            let name = format!("{}{}", agent.name, waiting.unwrap_or_default());
            let state = format!("{mark} {}", condition(summary));
            (name, host.into_iter().chain([runtime]).collect(), state, style)
        }
        ListRow::Key(key) => (key.short(), vec![], "registered".into(), DIM),
        ListRow::Provider(it) => (it.name.to_string(), vec![], it.kind.to_string(), DIM),
        ListRow::Runtime(it) if it.retired => {
            (it.name.to_string(), vec![], "retired".into(), WARNING)
        }
        ListRow::Runtime(it) => (it.name.to_string(), vec![], it.model.to_string(), DIM),
        ListRow::Operation(it) => {
            let (state, style) = progress(it.state);
            (format!("{} {}", it.verb, it.agent), vec![clock(app, it.at, "%T")], state, style)
        }
        ListRow::Plugin(it) => {
            let source = if it.source.is_some() { "installed" } else { "bundled" };
            let style = if it.error.is_some() { BAD } else { GOOD };
            (it.name.clone(), vec![source.into()], it.state().into(), style)
        }
        ListRow::Conversation(row) => {
            let (state, style) = conversation::condition(&row.report);
            let record = &row.report.record;
            (record.topic.clone(), vec![record.agent_name.to_string()], state, style)
        }
    };
    let last = match app.screen {
        Screen::Host => {
            cells.clear();
            columns / 2
        }
        _ => STATE,
    };
    cells.truncate(columns.saturating_sub(last + 12) / CELL);
    let first = columns.saturating_sub(last + cells.len() * CELL + 1);
    let mut spans = vec![Span::raw(fit(&name, first) + " ")];
    spans.extend(cells.iter().map(|cell| Span::styled(fit(cell, CELL - 1) + " ", DIM)));
    spans.push(Span::styled(fit(&state, last), style));
    spans.into()
}
