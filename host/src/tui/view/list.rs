//! The left pane.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Look, Typed, window};
use super::facts::{clock, progress};
use super::page::{Page, fit};
use super::theme::{BAD, BOLD, DIM, GOOD, KEY, PLAIN, WARNING};
use crate::model::Error;
use crate::model::agent::status::{State, Summary};
use crate::tui::state::keys::Action;
use crate::tui::state::rows::{Row, Screen, condition};
use crate::tui::state::world::Member;
use crate::tui::state::{App, Pane};

const SECTIONS: [&str; 3] = ["Agents", "Providers", "Runtimes"];

enum Entry {
    Label(&'static str, Style),
    Row(usize),
}

pub fn draw(app: &mut App, canvas: &mut Canvas, area: Rect) {
    let (rows, list) = (app.rows(), app.list());
    let has_focus = app.pane == Pane::List && app.form.is_none();
    let title = match (app.screen, app.world.local_host()) {
        (Screen::Host, Some(host)) => host.name.to_string(),
        (screen, _) if list.at < rows.len() => {
            format!("{} {}/{}", screen.title(), list.at + 1, rows.len())
        }
        (screen, _) => screen.title().into(),
    };
    let mut inner = canvas.pane(area, &title, has_focus);
    if app.is_filtering || !list.filter.text().is_empty() {
        let typed = Typed::new(&list.filter, false, inner.width);
        canvas.field(
            &mut Rect { height: 1, ..inner },
            typed,
            app.is_filtering && app.help.is_none(),
        );
        canvas.lines(&mut Rect { width: 1, ..inner }, vec![Line::styled("/", KEY)]);
        (inner.y, inner.height) = (inner.y + 1, inner.height.saturating_sub(1));
    }
    let mut page = Page::new(inner.width);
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
    let is_selected = |entry: &Entry| matches!(entry, Entry::Row(at) if *at == list.at);
    let (place, height) = (entries.iter().position(is_selected), usize::from(inner.height));
    let top = if list.at == 0 { 0 } else { list.top };
    let top = window(top, place.unwrap_or(0), height, entries.len());
    let columns = usize::from(inner.width).saturating_sub(2);
    for entry in entries.iter().skip(top).take(height) {
        match *entry {
            Entry::Label(text, style) => {
                _ = canvas.lines(&mut inner, vec![Line::styled(text, style)])
            }
            Entry::Row(at) => {
                let look = Look::of(at == list.at, has_focus);
                canvas.option(&mut inner, line(app, rows[at], columns), look, Action::Select(at));
            }
        }
    }
    app.list_mut().top = top;
}

fn entries(app: &App, rows: &[Row]) -> Vec<Entry> {
    if app.screen != Screen::Host || app.world.local_host().is_none() {
        return (0..rows.len()).map(Entry::Row).collect();
    }
    let section = |at: &usize| match rows[*at] {
        Row::Provider(_) => 1,
        Row::Runtime(_) => 2,
        _ => 0,
    };
    let mut entries = Vec::new();
    for (number, title) in SECTIONS.into_iter().enumerate() {
        entries.extend((number > 0).then_some(Entry::Label("", PLAIN)));
        entries.push(Entry::Label(title, BOLD));
        let before = entries.len();
        entries.extend((0..rows.len()).filter(|at| section(at) == number).map(Entry::Row));
        entries.extend((entries.len() == before).then_some(Entry::Label("  none", DIM)));
    }
    entries
}

/// Why the list is missing or incomplete.
fn failure(app: &App) -> Option<&Error> {
    let world = &app.world;
    let own = match app.screen {
        Screen::Host => None,
        Screen::Agents => {
            let locked = world.catalog().and_then(|catalog| catalog.signed_in.as_ref().err());
            // With the service stopped an embedded relay is away too, which the footer says.
            let is_expected =
                world.catalog().is_some_and(|it| it.settings.embedded) && world.status().is_none();
            let asked = world.relay.iter().chain(world.listed.values()).filter(|_| !is_expected);
            locked.or(asked.filter_map(|outcome| outcome.as_ref().err()).next())
        }
        Screen::Operations => world.operations.as_ref().and_then(|it| it.as_ref().err()),
        Screen::Plugins => world.plugins.as_ref().and_then(|it| it.as_ref().err()),
    };
    world.catalog.as_ref().and_then(|it| it.as_ref().err()).or(own)
}

fn emptiness(app: &App) -> &'static str {
    let world = &app.world;
    match app.screen {
        _ if !app.list().filter.text().is_empty() => "Nothing matches. Esc clears the filter.",
        _ if world.catalog.is_none() => "Loading…",
        Screen::Plugins if world.plugins.is_none() => "Loading…",
        _ if world.is_blank() => "Nothing is set up yet.",
        Screen::Host => "This computer runs no agents.",
        Screen::Agents if !world.is_signed_in() => {
            "Agents are steered with the owner's key, which is not on this computer. Press i to sign in."
        }
        Screen::Agents if world.listed.is_empty() && world.relay.is_none() => "Loading…",
        Screen::Agents => "No agents yet. Press n to create one.",
        Screen::Operations if world.operations.is_none() => "Loading…",
        Screen::Operations => "No operations yet. Each command to an agent appears here.",
        Screen::Plugins => "No plugins.",
    }
}

pub fn mark(summary: &Summary) -> (char, Style) {
    match summary.state {
        State::Unknown => ('?', BAD),
        _ if summary.approvals > 0 => ('◆', WARNING),
        State::Running => ('●', GOOD),
        State::Starting | State::Moving => ('◌', WARNING),
        State::Held => ('!', WARNING),
        State::Offline => ('✗', BAD),
        State::Stopped | State::Standby => ('○', DIM),
    }
}

/// A name, as many further cells as there is room for, and a state.
fn line(app: &App, row: Row, columns: usize) -> Line<'static> {
    const STATE: usize = 10;
    const CELL: usize = 11;
    let (name, mut cells, state, style) = match row {
        Row::Agent(Member { agent, summary }) => {
            let (mark, style) = mark(summary);
            let runtime = summary.runtime.as_ref().map(ToString::to_string).unwrap_or_default();
            let host = (app.screen == Screen::Agents).then(|| agent.host.name.to_string());
            let waiting = (summary.waiting > 0).then(|| format!(" +{}", summary.waiting));
            let name = format!("{}{}", agent.name, waiting.unwrap_or_default());
            let state = format!("{mark} {}", condition(summary));
            (name, host.into_iter().chain([runtime]).collect(), state, style)
        }
        Row::Key(key) => (key.short(), vec![], "registered".into(), DIM),
        Row::Provider(it) => (it.name.to_string(), vec![], it.kind.to_string(), DIM),
        Row::Runtime(it) if it.retired => (it.name.to_string(), vec![], "retired".into(), WARNING),
        Row::Runtime(it) => (it.name.to_string(), vec![], it.model.to_string(), DIM),
        Row::Operation(it) => {
            let (state, style) = progress(it.state);
            (format!("{} {}", it.verb, it.agent), vec![clock(app, it.at, "%T")], state, style)
        }
        Row::Plugin(it) => {
            let source = if it.source.is_some() { "installed" } else { "bundled" };
            let style = if it.error.is_some() { BAD } else { GOOD };
            (it.name.clone(), vec![source.into()], it.state().into(), style)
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
