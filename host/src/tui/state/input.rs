//! What keys, clicks and pastes do to the state.

use ratatui::crossterm::event::{Event, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};

use super::field::TextField;
use super::form::AnswerKind;
use super::keys::{self, UiAction};
use super::known::{ChatPost, DataUpdate};
use super::rows::Screen;
use super::{AgentTab, App, KeyFocus, Pane, WorkRequest};
use crate::client::OwnerThread;
use crate::model::Result;

impl App {
    pub(super) fn input(&mut self, input: Event) {
        match input {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.notice = None;
                match keys::bindings(self, self.mode()).into_iter().find(|it| it.takes(key)) {
                    Some(binding) => self.act(binding.action),
                    None => self.edit(|field, _| field.press(key)),
                }
            }
            Event::Paste(text) => self.edit(|field, has_lines| field.paste(&text, has_lines)),
            Event::Mouse(mouse) => self.point(mouse),
            _ => {}
        }
    }

    fn point(&mut self, mouse: MouseEvent) {
        let under = |(area, _): &&(ratatui::layout::Rect, UiAction)| {
            area.contains((mouse.column, mouse.row).into())
        };
        let mut actions = self.targets.iter().filter(under).map(|(_, action)| action.clone());
        let steps = match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => {
                if let Some(action) = actions.next_back() {
                    self.notice = None;
                    self.act(action);
                }
                return;
            }
            MouseEventKind::ScrollUp => -1,
            MouseEventKind::ScrollDown => 1,
            _ => return,
        };
        if let Some(focus) = actions.find(|action| matches!(action, UiAction::Focus(_))) {
            self.act(focus);
        }
        self.act(UiAction::Move(steps));
    }

    /// Changes the field that has the keys, if one has. `change` is told whether it takes lines.
    fn edit(&mut self, change: impl FnOnce(&mut TextField, bool) -> Result<()>) {
        let mode = self.mode();
        let agent = self.member().map(|member| member.agent.key);
        let list = &mut self.lists[self.screen as usize];
        let (field, has_lines, at) = match (mode, &mut self.form, agent) {
            (KeyFocus::Form, Some(form), _) if form.is_open => {
                (&mut form.field, form.question.input == AnswerKind::Lines, Some(&mut form.at))
            }
            (KeyFocus::Filter, ..) => (&mut list.filter, false, Some(&mut list.at)),
            (KeyFocus::Chat, _, Some(agent)) => (self.drafts.entry(agent).or_default(), true, None),
            _ => return,
        };
        let length = field.text().len();
        self.notice = change(field, has_lines).err().map(Err);
        if let Some(at) = at.filter(|_| field.text().len() != length) {
            *at = 0;
        }
    }

    fn act(&mut self, action: UiAction) {
        match action {
            UiAction::Quit => self.has_quit = true,
            UiAction::Help => self.help = Some(0),
            UiAction::Escape => self.escape(),
            UiAction::Go(screen) => self.go(screen),
            UiAction::Focus(pane) => self.pane = pane,
            UiAction::Show(side) => (self.side, self.pane, self.scroll) = (side, Pane::Side, 0),
            UiAction::Move(steps) => self.step(steps),
            UiAction::Select(at) => {
                (self.list_mut().at, self.pane, self.scroll) = (at, Pane::List, 0)
            }
            UiAction::Filter => (self.is_filtering, self.pane) = (true, Pane::List),
            UiAction::Submit => self.submit(),
            UiAction::Previous => self.answer(None),
            UiAction::NewLine => self.edit(|field, _| field.insert("\n")),
            UiAction::Begin(flow) => self.begin(flow),
            UiAction::Scroll(steps) => {
                if let Some(form) = &mut self.form {
                    form.scroll = form.scroll.saturating_add_signed(steps);
                }
            }
            UiAction::Pick(at) => {
                if let Some(form) = &mut self.form {
                    form.at = at;
                    self.submit();
                }
            }
        }
    }

    fn step(&mut self, steps: isize) {
        let within =
            |at: usize, count: usize| at.saturating_add_signed(steps).min(count.saturating_sub(1));
        if let Some(scroll) = &mut self.help {
            *scroll = scroll.saturating_add_signed(steps);
        } else if let Some(form) = &mut self.form {
            form.at = within(form.at, form.choices().len());
        } else if self.pane == Pane::List {
            (self.list_mut().at, self.scroll) = (within(self.list().at, self.rows().len()), 0);
        } else if self.screen == Screen::Host {
            // Past the last control, the text below them scrolls.
            let control = within(self.control, keys::controls(self).len());
            match self.scroll > 0 || (steps > 0 && control == self.control) {
                true => self.scroll = self.scroll.saturating_add_signed(steps),
                false => self.control = control,
            }
        } else {
            // A log and a chat start at their end.
            let steps = if self.side == AgentTab::Overview { steps } else { -steps };
            self.scroll = self.scroll.saturating_add_signed(steps);
        }
    }

    fn escape(&mut self) {
        if self.help.take().is_some() {
            return;
        }
        if let Some(form) = self.form.take() {
            self.jobs.remove(&form.job);
            self.requests.push(WorkRequest::Cancel(form.job));
        } else if self.is_filtering {
            self.clear_filter();
        } else if self.side == AgentTab::Overview
            && let Some((job, doing)) = self.jobs.pop_last()
        {
            self.requests.push(WorkRequest::Cancel(job));
            let text = format!("{doing}: no longer waiting. What was sent may still be done.");
            self.notice = Some(Ok(text));
        } else if self.pane == Pane::Side || self.side != AgentTab::Overview {
            (self.pane, self.side, self.scroll) = (Pane::List, AgentTab::Overview, 0);
            self.step(0);
        } else {
            self.clear_filter();
        }
    }

    fn clear_filter(&mut self) {
        let selected = self.row().map(|row| row.identity());
        (self.list_mut().filter, self.is_filtering) = (TextField::default(), false);
        let place = self.rows().iter().position(|row| Some(row.identity()) == selected);
        self.list_mut().at = place.unwrap_or(0);
    }

    fn submit(&mut self) {
        if let Some(form) = &self.form {
            if let Some(answer) = form.answer() {
                self.answer(Some(answer));
            }
        } else if self.is_filtering {
            self.is_filtering = false;
        } else if let Some(agent) = self.member().map(|member| member.agent.clone()) {
            let draft = self.drafts.entry(agent.key).or_default();
            let text = draft.text().trim().to_owned();
            if let Err(error) = OwnerThread::check(&text) {
                self.notice = (!text.is_empty()).then_some(Err(error));
                return;
            }
            (*draft, self.scroll) = (TextField::default(), 0);
            self.known.apply(DataUpdate::Post(agent.key, ChatPost::Owner(text.clone()), false));
            self.requests.push(WorkRequest::Say(agent, text));
        }
    }

    fn answer(&mut self, answer: Option<String>) {
        if let Some(form) = self.form.as_mut().filter(|form| form.is_open) {
            (form.is_open, form.field) = (false, TextField::default());
            self.jobs.insert(form.job, "Working".into());
            self.requests.push(WorkRequest::Answer(form.job, answer));
        }
    }
}
