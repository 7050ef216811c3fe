//! What there is to say of a selected row.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::Canvas;

use super::page::TextPage;
use super::theme::{BAD, DIM, GOOD, PLAIN, WARNING};
use crate::client::OperationState;
use crate::model::Seconds;
use crate::model::agent::status::{State, Summary};
use crate::model::text::list;
use crate::tui::state::known::ListedAgent;
use crate::tui::state::rows::{ListRow, condition};
use crate::tui::state::{App, Pane};

pub(super) fn draw(app: &App, canvas: &mut Canvas, area: Rect) -> usize {
    let inner = canvas.pane(area, "Details", app.pane == Pane::Side);
    let mut page = TextPage::new(inner.width);
    if let Some(row) = app.row() {
        describe(app, row, &mut page);
    }
    canvas.scrolled(inner, page.lines, app.scroll)
}

pub(super) fn describe(app: &App, row: ListRow, page: &mut TextPage) {
    match row {
        ListRow::Agent(member) => {
            page.fact("agent", &member.agent.name);
            standing(member, page);
            page.fact("runtime", list(&member.summary.runtime));
            page.fact("key", member.agent.key);
        }
        ListRow::Key(key) => {
            page.fact("key", key);
            page.fact("state", "registered; New agent on Agents can use it");
        }
        ListRow::Provider(provider) => {
            page.fact("provider", &provider.name);
            page.fact("kind", provider.kind);
            page.fact("address", provider.route(""));
            page.fact("dialects", list(&provider.dialects));
        }
        ListRow::Runtime(runtime) => {
            page.fact("runtime", &runtime.name);
            page.fact("harness", &runtime.harness);
            page.fact("provider", list(&runtime.provider));
            page.fact("model", &runtime.model);
            page.fact("effort", runtime.effort.map_or("inherit".into(), |it| it.to_string()));
            page.fact("fingerprint", runtime.fingerprint().short());
        }
        ListRow::Operation(operation) => {
            let (state, style) = progress(operation.state);
            page.fact("command", format!("{} {}", operation.verb, operation.agent));
            page.fact("host", &operation.host);
            page.fact("sent", clock(app, operation.at, "%F %T"));
            page.styled_fact("state", state, style);
            page.fact("id", operation.id);
            page.gap();
            match (&operation.error, operation.state) {
                (Some(error), _) => page.error(error),
                (None, OperationState::Pending | OperationState::Unknown) => page.text(
                    "No receipt has come. Press r to send it again: a host never does it twice.",
                    PLAIN,
                ),
                (None, _) => {}
            }
        }
        // It has a pane of its own.
        ListRow::Conversation(_) => {}
        ListRow::Plugin(plugin) => {
            page.fact("plugin", &plugin.name);
            page.fact("source", plugin.source.as_deref().unwrap_or("bundled with Beehive"));
            page.fact("SHA-256", list(&plugin.digest));
            page.fact("harnesses", list(plugin.grant.harnesses()));
            if !plugin.replaced.is_empty() {
                page.fact("replaced", list(&plugin.replaced));
            }
            if let Some(error) = &plugin.error {
                page.error(error);
            }
            page.gap();
            page.text(plugin.grant.describe().trim_end(), PLAIN);
        }
    }
}

/// Whether it can answer, and why not.
pub(super) fn standing(ListedAgent { summary, .. }: &ListedAgent, page: &mut TextPage) {
    let meaning = match summary.state {
        State::Unknown => "its host does not answer",
        _ if summary.approvals > 0 => "it waits for your approval",
        State::Running if summary.workers == 0 => "a mention wakes it",
        State::Running => "it can answer",
        State::Stopped => "it does not answer",
        State::Starting => "its selection is being proven",
        State::Held => "mentions wait",
        State::Offline => "it does not hear the relay",
        State::Moving => "another host is taking it",
        State::Standby => "another host has it",
    };
    let (mark, style) = mark(summary);
    page.styled_fact("state", format!("{mark} {}: {meaning}", condition(summary)), style);
    if let Some(reason) = &summary.reason {
        page.styled_fact("why", &reason.message, WARNING);
        page.fact("next", &reason.hint);
    }
}

pub(super) fn progress(progress: OperationState) -> (String, Style) {
    let (mark, style) = match progress {
        OperationState::Pending => ('◌', WARNING),
        OperationState::Done => ('✓', GOOD),
        OperationState::Failed => ('✗', BAD),
        OperationState::Unknown => ('?', BAD),
    };
    (format!("{mark} {progress}"), style)
}

/// A time of day never goes stale, as "2 min ago" would on a screen that is not redrawn.
pub(super) fn clock(app: &App, at: Seconds, format: &str) -> String {
    let time = jiff::Timestamp::from_second(at as i64).unwrap_or_default();
    time.to_zoned_datetime(app.zone.clone()).strftime(format).to_string()
}

pub(super) fn mark(summary: &Summary) -> (char, Style) {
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
