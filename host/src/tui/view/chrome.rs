//! What is around every screen: tabs, notices, hints, the footer and the help.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::page::{TextPage, fit, fold, width};
use super::theme::{BAD, BOLD, DIM, GOOD, KEY, PLAIN, SELECTED, WARNING, spinner};
use crate::relay::LinkState;
use crate::tui::state::App;
use crate::tui::state::keys::{KeyBinding, UiAction, bindings};
use crate::tui::state::rows::Screen;

pub(super) fn tabs(app: &App, canvas: &mut Canvas, area: Rect) {
    let is_wide = area.width >= 76;
    let mut parts = vec![(Line::styled(if is_wide { " Beehive  " } else { "" }, BOLD), None)];
    for (number, screen) in (1..).zip(Screen::ALL) {
        let (digit, title) = if screen == app.screen { (SELECTED, SELECTED) } else { (KEY, PLAIN) };
        let number = if is_wide { format!(" {number}") } else { String::new() };
        let name = if area.width >= 56 { screen.title() } else { screen.short_title() };
        let spans = [Span::styled(number, digit), Span::styled(format!(" {name} "), title)];
        parts.push((Line::from_iter(spans), Some(UiAction::Go(screen))));
    }
    strip(canvas, area, parts);
}

/// Draws parts side by side, each with what a click on it does.
fn strip(canvas: &mut Canvas, mut area: Rect, parts: Vec<(Line<'_>, Option<UiAction>)>) {
    for (line, click) in parts {
        let place = Rect { width: area.width.min(line.width() as u16), ..area };
        canvas.frame.render_widget(line, place);
        canvas.targets.extend(click.map(|click| (place, click)));
        (area.x, area.width) = (place.right(), area.width - place.width);
    }
}

/// An open question's link, what runs in the background, and how the last flow ended.
pub(super) fn notice(app: &App, area: Rect) -> Vec<Line<'static>> {
    let mut page = TextPage::new(area.width);
    if let Some(form) = app.form.as_ref().filter(|it| it.is_open && !it.question.link.is_empty()) {
        // From edge to edge, since a selection of several lines takes all that is on them.
        page.lines.extend(fold(&form.question.link, page.width).into_iter().map(Line::from));
    }
    let in_form = app.form.as_ref().map(|form| form.job);
    for (_, doing) in app.jobs.iter().filter(|(job, _)| Some(**job) != in_form) {
        page.after(
            Span::styled(format!("{} ", spinner(app.ticks)), KEY),
            format!("{doing}…"),
            PLAIN,
        );
    }
    match &app.notice {
        Some(Ok(text)) => page.after(Span::styled("• ", KEY), text, PLAIN),
        Some(Err(error)) => page.error(error),
        None => {}
    }
    page.lines.truncate(usize::from(area.height) / 2);
    page.lines
}

/// Draws as many key hints as fit, and always the one for the help.
pub(super) fn hints(app: &App, canvas: &mut Canvas, area: Rect) {
    let part = |binding: KeyBinding| {
        let key = Span::styled(format!(" {}", binding.name()), KEY);
        (Line::from(vec![key, format!(" {} ", binding.what).into()]), Some(binding.action))
    };
    let hinted = bindings(app, app.mode()).into_iter().filter(|binding| binding.is_hint);
    let mut parts: Vec<_> = hinted.map(part).collect();
    let total = |parts: &[(Line, _)]| parts.iter().map(|(line, _)| line.width()).sum::<usize>();
    while parts.len() > 2 && total(&parts) > usize::from(area.width) + 1 {
        parts.remove(parts.len() - 2);
    }
    strip(canvas, area, parts);
}

pub(super) fn footer(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let Some(catalog) = app.known.catalog() else { return };
    let status = app.known.status();
    let is_wide = area.width >= 80;
    let loaded = status.map_or("none".into(), |status| status.loaded_revision.to_string());
    let revisions = match (&catalog.settings.host, is_wide) {
        (None, _) => String::new(),
        (_, true) => format!(" saved {}, loaded {loaded} ", catalog.revision),
        (_, false) => format!(" rev {}/{loaded} ", catalog.revision),
    };
    let is_behind = status.is_some_and(|status| status.loaded_revision != catalog.revision);
    let (state, style) = connection(app);
    let state = format!(" {state} ");
    let name = status.and_then(|status| status.relay_name.as_ref());
    let name =
        name.filter(|_| area.width >= 60).map(|name| format!(" ({name})")).unwrap_or_default();
    let room = usize::from(area.width).saturating_sub(width(&state) + width(&revisions));
    let line = vec![
        Span::styled(state, style),
        Span::styled(fit(&format!("{}{name}", catalog.settings.relay), room), DIM),
        Span::styled(revisions, if is_behind { WARNING } else { DIM }),
    ];
    canvas.lines(&mut area, vec![line.into()]);
}

/// The state of the service's connection to the relay, or of the owner's where there is no service.
fn connection(app: &App) -> (&'static str, Style) {
    let known = &app.known;
    match (known.local_host(), &known.service, &known.relay) {
        (None, _, Some(Ok(()))) => ("● connected", GOOD),
        (None, _, None) if known.is_signed_in() => ("◌ connecting", WARNING),
        (None, ..) => ("✗ not connected", BAD),
        (_, Some(Ok(Some(status))), _) => match status.connection {
            LinkState::Connected => ("● connected", GOOD),
            LinkState::Connecting => ("◌ connecting", WARNING),
            LinkState::Down(_) => ("✗ not connected", BAD),
        },
        (_, Some(Ok(None)), _) => ("○ service stopped", PLAIN),
        _ => ("? service unknown", BAD),
    }
}

pub(super) fn help(app: &App, canvas: &mut Canvas, area: Rect, scroll: usize) -> usize {
    const COLUMN: usize = 36;
    let inner = canvas.pane(area, "Keys", true);
    let table = bindings(app, app.mode_under_help());
    let rows = table.len().div_ceil((usize::from(inner.width) / COLUMN).clamp(1, 2));
    let mut lines = vec![Line::default(); rows];
    for (number, binding) in table.iter().enumerate() {
        let keys = binding.names().take(2).collect::<Vec<_>>().join(" ");
        let keys = Span::styled(fit(&keys, 14), KEY);
        lines[number % rows].spans.extend([
            keys,
            fit(binding.what, COLUMN - 14).into(),
            " ".into(),
        ]);
    }
    let mut page = TextPage { width: inner.width.into(), lines };
    page.gap();
    page.text("Click a tab, a row or a hint, and scroll with the wheel. To select text, hold Shift. Quitting leaves the service and its agents running.", DIM);
    canvas.scrolled(inner, page.lines, scroll)
}
