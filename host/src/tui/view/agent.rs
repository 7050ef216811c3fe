//! The right pane of Agents: an agent's overview, log or chat.

use indicatif::HumanCount;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, FieldLayout};
use super::facts::{clock, standing};
use super::page::{LABEL, TextPage, fit, wrap};
use super::theme::{ACCENT, BOLD, DIM, GOOD, KEY, PLAIN, WARNING};
use crate::model::agent::status::{Detail, LogLine, State, TurnReport};
use crate::model::buzz::post::Purpose;
use crate::model::buzz::progress;
use crate::tui::state::field::TextField;
use crate::tui::state::known::{ChatPost, ListedAgent};
use crate::tui::state::rows::condition;
use crate::tui::state::{AgentTab, App, KeyFocus, Pane};

/// Lines that the message being written may take.
const DRAFT_HEIGHT: usize = 5;

pub(super) fn draw(app: &App, canvas: &mut Canvas, area: Rect) -> usize {
    let has_focus = app.pane == Pane::Side;
    let Some(member) = app.member() else {
        let mut inner = canvas.pane(area, "Details", has_focus);
        if app.mode() == KeyFocus::Chat {
            canvas.lines(&mut inner, vec!["The agent has gone. Press Esc.".into()]);
        }
        return 0;
    };
    let name = &member.agent.name;
    let host = &member.agent.host.name;
    let title = match app.side {
        AgentTab::Overview => format!("{name} on {host}"),
        AgentTab::Log => format!("Log of {name}"),
        AgentTab::Chat => format!("Chat with {name}"),
    };
    let inner = canvas.pane(area, &title, has_focus);
    match app.side {
        AgentTab::Overview => {
            canvas.scrolled(inner, overview(app, member, inner.width).lines, app.scroll)
        }
        AgentTab::Log => log(app, member, canvas, inner),
        AgentTab::Chat => chat(app, member, canvas, inner),
    }
}

fn overview(app: &App, member: &ListedAgent, width: u16) -> TextPage {
    let mut page = TextPage::new(width);
    standing(member, &mut page);
    page.fact("waiting", mentions(member.summary.waiting));
    match app.known.detail_of(&member.agent) {
        Some(Ok(detail)) => details(app, detail, &mut page),
        Some(Err(error)) if member.summary.state != State::Unknown => page.error(error),
        _ => {}
    }
    page.gap();
    page.fact("key", member.agent.key);
    page
}

fn mentions(count: usize) -> String {
    format!("{count} mention{}", if count == 1 { "" } else { "s" })
}

fn details(app: &App, detail: &Detail, page: &mut TextPage) {
    if let Some(run) = &detail.running {
        let (proof, style) = match &detail.proof {
            Some(proof) if proof.enforced => ("enforced by the gateway", GOOD),
            Some(proof) if proof.reported_model.is_some() => ("reported by the harness", PLAIN),
            _ => ("proven at the next turn", PLAIN),
        };
        page.styled_fact("model", proof, style);
        let sandbox = if run.sandboxed { "sandboxed" } else { "no sandbox" };
        page.fact("run", format!("since {}, {sandbox}", clock(app, run.started, "%b %-d %R")));
    }
    page.fact("tokens today", HumanCount(detail.tokens_today));
    let days = format!("{} days", detail.tokens_by_day.len());
    page.styled_fact(&days, sparkline(&detail.tokens_by_day), ACCENT);
    for (label, value) in detail.spending.lines() {
        page.fact(label, value);
    }
    for chosen in detail.channel_workspaces.values() {
        page.fact("channel", format!("in {} it works in {}", chosen.channel(), chosen.workspace));
    }
    for (name, entry) in detail.schedules.iter() {
        let schedule = &entry.schedule;
        page.fact("schedule", format!("{name}: {} in {}", schedule.cron, schedule.channel()));
    }
    for warning in &detail.warnings {
        page.styled_fact("warning", warning, WARNING);
    }
    for turn in &detail.turns {
        page.heading(&format!("Turn since {}", clock(app, turn.started, "%T")));
        match turn.approval.as_ref().map(|it| &it.text).or(turn.question.as_ref()) {
            Some(request) => page.text(request, WARNING),
            None => page.text(&turn.activity, PLAIN),
        }
    }
    page.gap();
    let head = [String::new(), "Running".into(), format!("Next ({})", detail.configuration)];
    compare(&head, BOLD, false, page);
    for cells in detail.comparison() {
        compare(&cells, PLAIN, detail.running.is_some() && cells[1] != cells[2], page);
    }
}

/// The cells are wrapped, since two models may differ only at their ends.
fn compare([label, running, next]: &[String; 3], style: Style, differs: bool, page: &mut TextPage) {
    let half = page.width.saturating_sub(LABEL + 2) / 2;
    let running = wrap(running, half);
    let next = wrap(next, half);
    for row in 0..running.len().max(next.len()) {
        let cell = |lines: &[String]| fit(lines.get(row).map_or("", String::as_str), half);
        page.lines.push(Line::from(vec![
            Span::styled(fit(if row == 0 { label } else { "" }, LABEL), DIM),
            Span::styled(cell(&running), style),
            Span::styled(if differs && row == 0 { "→ " } else { "  " }, WARNING),
            Span::styled(cell(&next), if differs { WARNING } else { style }),
        ]));
    }
}

/// The lowest bar is kept for a day of nothing.
fn sparkline(values: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = u128::from(values.iter().copied().max().unwrap_or(0).max(1));
    values.iter().map(|&value| BARS[(u128::from(value) * 7).div_ceil(most) as usize]).collect()
}

fn turns<'a>(app: &'a App, member: &ListedAgent) -> &'a [TurnReport] {
    app.known.detail_of(&member.agent).and_then(|it| it.as_ref().ok()).map_or(&[], |it| &it.turns)
}

/// One line for each running turn.
fn activity(app: &App, member: &ListedAgent, page: &mut TextPage) {
    for turn in turns(app, member).iter().take(2) {
        let doing = match (&turn.approval, turn.activity.trim().lines().last()) {
            (Some(_), _) => "waits for your approval",
            _ if turn.question.is_some() => "waits for an answer",
            (None, last) => last.unwrap_or("thinking"),
        };
        page.text(fit(&format!("◌ {doing}"), page.width), WARNING);
    }
}

fn log(app: &App, member: &ListedAgent, canvas: &mut Canvas, area: Rect) -> usize {
    let known = app.known.log.as_ref().filter(|(agent, ..)| *agent == member.agent);
    let mut end = TextPage::new(area.width);
    match known {
        _ if app.known.is_stopped(&member.agent.host) => end.text("The service is stopped.", DIM),
        None => end.text("Loading…", DIM),
        Some((_, _, Some(error))) => end.error(error),
        Some((_, lines, None)) if lines.is_empty() => end.text("Nothing is logged yet.", DIM),
        Some(_) => activity(app, member, &mut end),
    }
    let block = |line: &LogLine| {
        let mut page = TextPage::new(area.width);
        page.after(Span::styled(clock(app, line.at, "%T "), DIM), &line.text, PLAIN);
        page.lines
    };
    let lines = known.into_iter().flat_map(|(_, lines, _)| lines.iter().rev()).map(block);
    canvas.tail(area, std::iter::once(end.lines).chain(lines), app.scroll)
}

fn chat(app: &App, member: &ListedAgent, canvas: &mut Canvas, mut area: Rect) -> usize {
    let name = member.agent.name.as_str();
    let chat = app.known.chats.get(&member.agent.key);
    let mut end = TextPage::new(area.width);
    match chat.and_then(|chat| chat.progress.as_ref()) {
        Some(progress) => end.text(format!("◌ {}", progress::for_terminal(progress)), WARNING),
        None => activity(app, member, &mut end),
    }
    let has_failed = matches!(chat.and_then(|chat| chat.posts.back()), Some(ChatPost::Failure(_)));
    if member.summary.state != State::Running && !has_failed {
        end.text(format!("{name} is {}, so a message waits.", condition(&member.summary)), WARNING);
    } else if chat.is_none() {
        end.text(format!("A new thread in your DM with {name}."), DIM);
    } else if chat.is_some_and(|chat| chat.is_waiting) && end.lines.is_empty() {
        end.text("◌ waiting for the answer", DIM);
    }
    let block = |post: &ChatPost| {
        let mut page = TextPage::new(area.width);
        let (author, look, text, style) = match post {
            ChatPost::Owner(text) => ("you".into(), KEY, text.as_str(), PLAIN),
            ChatPost::Agent(Purpose::Answer, text) => (name.into(), GOOD, text.as_str(), PLAIN),
            ChatPost::Agent(Purpose::Silence, _) => (name.into(), GOOD, "chose not to answer", DIM),
            ChatPost::Agent(purpose, text) => {
                (format!("{name} ({purpose})"), WARNING, text.as_str(), PLAIN)
            }
            ChatPost::Note(text) => {
                page.text(text, DIM);
                page.gap();
                return page.lines;
            }
            ChatPost::Failure(error) => {
                page.error(error);
                page.gap();
                return page.lines;
            }
        };
        page.text(author, look.patch(BOLD));
        page.text(text, style);
        page.gap();
        page.lines
    };
    let empty = TextField::default();
    let typed =
        FieldLayout::new(app.drafts.get(&member.agent.key).unwrap_or(&empty), false, area.width);
    let height = (typed.lines.len().min(DRAFT_HEIGHT) as u16 + 1).min(area.height);
    area.height -= height;
    let mut below = Rect { y: area.bottom(), height, ..area };
    canvas.lines(&mut below, vec![Line::styled("─".repeat(area.width.into()), DIM)]);
    canvas.field(&mut below, typed, app.mode() == KeyFocus::Chat);
    let posts = chat.into_iter().flat_map(|chat| chat.posts.iter().rev()).map(block);
    canvas.tail(area, std::iter::once(end.lines).chain(posts), app.scroll)
}
