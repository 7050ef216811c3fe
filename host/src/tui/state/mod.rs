//! The interface's state: events in, requests out, and no I/O.

pub mod field;
pub mod form;
mod input;
pub mod keys;
mod messages;
pub mod rows;
pub mod world;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use ratatui::layout::Rect;

use self::field::Field;
use self::form::Form;
use self::keys::Action;
pub use self::messages::{Event, Flow, JobId, Request, Step, Subject, Verb, Watches};
use self::rows::{List, Row, Screen};
use self::world::{Member, News, World};
use crate::client::Host;
use crate::model::{Key, Result};

pub struct App {
    pub world: World,
    pub screen: Screen,
    pub pane: Pane,
    pub side: Side,
    pub lists: [List; Screen::ALL.len()],
    /// The highlighted control of This host.
    pub control: usize,
    /// Lines that the right pane is scrolled from where it starts. The view keeps it in range.
    pub scroll: usize,
    /// While the help is open, how far it is scrolled.
    pub help: Option<usize>,
    pub is_filtering: bool,
    pub form: Option<Form>,
    /// By agent, the message that is being written.
    pub drafts: BTreeMap<Key, Field>,
    /// What each flow is doing.
    pub jobs: BTreeMap<JobId, String>,
    /// How the last flow ended. It stays until the next key.
    pub notice: Option<Result<String>>,
    /// What a click does, as last drawn. A later one lies on top.
    pub targets: Vec<(Rect, Action)>,
    pub ticks: usize,
    pub colours: bool,
    pub zone: TimeZone,
    pub has_quit: bool,
    /// A new agent, to select once its host lists it.
    expected: Option<Key>,
    last_job: JobId,
    watches: Watches,
    requests: Vec<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pane {
    List,
    Side,
}

/// What the right pane shows of an agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Overview,
    Log,
    Chat,
}

/// Who gets the keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Help,
    Form,
    Filter,
    Chat,
    Browse,
}

impl App {
    pub fn new(colours: bool, zone: TimeZone) -> Self {
        Self {
            world: World::default(),
            screen: Screen::Host,
            pane: Pane::Side,
            side: Side::Overview,
            lists: Default::default(),
            control: 0,
            scroll: 0,
            help: None,
            is_filtering: false,
            form: None,
            drafts: BTreeMap::new(),
            jobs: BTreeMap::new(),
            notice: None,
            targets: vec![],
            ticks: 0,
            colours,
            zone,
            has_quit: false,
            expected: None,
            last_job: 0,
            watches: Watches::default(),
            requests: vec![],
        }
    }

    pub fn handle(&mut self, event: Event) -> Vec<Request> {
        match event {
            Event::Input(input) => self.input(input),
            Event::News(news) => self.learn(*news),
            Event::Job(job, step) => self.follow(job, step),
            Event::Tick => self.ticks += 1,
            Event::Closed => self.has_quit = true,
        }
        let watches = self.wanted();
        if watches != self.watches {
            self.watches = watches.clone();
            self.requests.push(Request::Watch(watches));
        }
        std::mem::take(&mut self.requests)
    }

    pub fn mode(&self) -> Mode {
        if self.help.is_some() { Mode::Help } else { self.mode_under_help() }
    }

    pub fn mode_under_help(&self) -> Mode {
        match (self.pane, self.side) {
            _ if self.form.is_some() => Mode::Form,
            _ if self.is_filtering => Mode::Filter,
            (Pane::Side, Side::Chat) => Mode::Chat,
            _ => Mode::Browse,
        }
    }

    /// Whether a spinner turns. Otherwise nothing is drawn until an event comes.
    pub fn is_busy(&self) -> bool {
        let asks = |job: &JobId| self.form.as_ref().is_some_and(|it| it.job == *job && it.is_open);
        !self.jobs.keys().all(asks)
    }

    pub fn list(&self) -> &List {
        &self.lists[self.screen as usize]
    }

    pub fn list_mut(&mut self) -> &mut List {
        &mut self.lists[self.screen as usize]
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        self.screen.rows(&self.world, self.list().filter.text())
    }

    pub fn row(&self) -> Option<Row<'_>> {
        self.rows().get(self.list().at).copied()
    }

    /// The selected agent of the Agents screen.
    pub fn member(&self) -> Option<&Member> {
        match (self.screen, self.row()?) {
            (Screen::Agents, Row::Agent(member)) => Some(member),
            _ => None,
        }
    }

    fn learn(&mut self, news: News) {
        let is_first = self.world.catalog.is_none();
        let selected = self.row().map(Row::identity);
        self.world.learn(news);
        // The selection stays on its row, so that no key lands on another agent.
        let rows = self.rows();
        let place = rows.iter().position(|row| Some(row.identity()) == selected);
        let nearest = self.list().at.min(rows.len().saturating_sub(1));
        // What is being typed to an agent that has gone is not for its neighbour.
        let is_chatting = (self.pane, self.side) == (Pane::Side, Side::Chat);
        self.list_mut().at = place.unwrap_or(if is_chatting { usize::MAX } else { nearest });
        self.select_expected();
        if is_first && self.world.is_blank() {
            self.begin(Flow::SetUp);
        } else if is_first && self.world.is_signed_in() {
            let is_ready =
                |it: &world::Catalog| it.settings.host.is_none() || !it.runtimes.is_empty();
            if self.world.catalog().is_some_and(is_ready) {
                self.go(Screen::Agents);
            }
        }
    }

    fn select_expected(&mut self) {
        let Some(key) = self.expected.filter(|_| self.screen == Screen::Agents) else { return };
        let is_it = |row: &Row| matches!(row, Row::Agent(member) if member.agent.key == key);
        if let Some(at) = self.rows().iter().position(is_it) {
            (self.list_mut().at, self.expected, self.side) = (at, None, Side::Overview);
        }
    }

    fn go(&mut self, screen: Screen) {
        let pane = if screen == Screen::Host { Pane::Side } else { Pane::List };
        (self.screen, self.pane, self.side, self.scroll) = (screen, pane, Side::Overview, 0);
        self.list_mut().at = self.list().at.min(self.rows().len().saturating_sub(1));
    }

    fn begin(&mut self, flow: Flow) {
        self.last_job += 1;
        self.form = flow.title().map(|title| Form::new(self.last_job, title));
        self.jobs.insert(self.last_job, "Working".into());
        self.requests.push(Request::Begin(self.last_job, flow));
    }

    fn follow(&mut self, job: JobId, step: Step) {
        // A cancelled flow's last words may still be on their way.
        let Some(doing) = self.jobs.get_mut(&job) else { return };
        let form = self.form.as_mut().filter(|form| form.job == job);
        match step {
            Step::Ask(question) => {
                if let Some(form) = form {
                    form.ask(*question);
                }
            }
            Step::Busy(text) => {
                *doing = text;
                if let Some(form) = form {
                    form.is_open = false;
                }
            }
            Step::Detach(text) => {
                *doing = text;
                self.form.take_if(|form| form.job == job);
            }
            Step::Made(agent) => {
                self.expected = Some(agent);
                self.list_mut().filter = Field::default();
                self.select_expected();
            }
            Step::End(outcome) => {
                self.jobs.remove(&job);
                self.form.take_if(|form| form.job == job);
                self.notice = Some(outcome);
            }
        }
    }

    fn wanted(&self) -> Watches {
        let world = &self.world;
        let of_host = |host: Host| match world.is_stopped(&host) {
            true => Subject::Slots(host),
            false => Subject::Agents(host),
        };
        let mut subjects: Vec<_> = world.all_hosts().into_iter().map(of_host).collect();
        subjects.extend(world.is_signed_in().then_some(Subject::Hosts));
        subjects.extend((self.screen == Screen::Operations).then_some(Subject::Operations));
        subjects.extend((self.screen == Screen::Plugins).then_some(Subject::Plugins));
        if let Some(Member { agent, summary }) = self.member()
            && !world.is_stopped(&agent.host)
        {
            subjects.push(Subject::Detail(agent.clone(), Box::new(summary.clone())));
            subjects.extend((self.side == Side::Log).then(|| Subject::Log(agent.clone())));
        }
        let process = world.status().map(|status| status.pid);
        Watches { footing: (process, world.is_signed_in()), subjects }
    }
}
