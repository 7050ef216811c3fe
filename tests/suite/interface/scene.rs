//! The interface's state with made-up news, and no service behind it.

use beehive::client::{Agent, Host};
use beehive::model::agent::selection::{Proof, Run, Selection};
use beehive::model::agent::spending::AgentSpending;
use beehive::model::agent::status::{Detail, Listing, State, Summary};
use beehive::model::catalog::provider::Tokens;
use beehive::model::catalog::provider::{Provider, ProviderKind};
use beehive::model::catalog::runtime::Runtime;
use beehive::model::money::{Cost, Spend};
use beehive::model::{
    Digest, Error, HostIdentity, Key, Name, Permissions, Secrets, Settings, Workspace,
};
use beehive::relay::LinkState;
use beehive::service::Status;
use beehive::tui::state::form::FormQuestion;
use beehive::tui::state::known::{DataUpdate, LocalCatalog};
use beehive::tui::state::{App, AppEvent, JobUpdate, WorkRequest};
use beehive::tui::view;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, KeyCode};
use ratatui::text::Span;
use uuid::Uuid;

pub const NOON: u64 = 1_780_315_200;
/// Wide and combining characters.
pub const WIDE: &str = "蜂の巣を確認しました 🐝 cafe\u{301} man\u{303}ana";

pub struct Scene {
    pub app: App,
    /// All but the watches.
    pub requests: Vec<WorkRequest>,
}

impl Scene {
    pub fn new() -> Self {
        Self { app: App::new(true, jiff::tz::TimeZone::UTC), requests: vec![] }
    }

    pub fn of(catalog: LocalCatalog, status: Option<Status>) -> Self {
        Self::new().told(DataUpdate::Local(Box::new((Ok(Some(catalog)), Ok(status)))))
    }

    /// On Agents, with these on this host.
    pub fn with(agents: Vec<Summary>) -> Self {
        Self::of(catalog(), Some(status()))
            .told(DataUpdate::Hosts(Ok(vec![desk(), far()])))
            .told(listing(desk(), false, agents))
    }

    /// Agents in several states on two hosts, with `scout` selected.
    pub fn busy() -> Self {
        let held = Error::needs_sign_in("the provider rejects its key", "give it a new one");
        let silent = Error::unavailable("the host `far` does not answer", "start its service");
        let here = vec![
            Summary { reason: Some(held), waiting: 3, ..summary(2, "triage", State::Held) },
            summary(1, "scout", State::Running),
            summary(3, "writer-of-the-longest-release-notes", State::Stopped),
        ];
        let there = vec![Summary { reason: Some(silent), ..summary(4, "tester", State::Unknown) }];
        Self::with(here).told(listing(far(), false, there)).detailed(detail())
    }

    pub fn given(mut self, event: AppEvent) -> Self {
        let requests = self.app.handle(event).into_iter();
        self.requests.extend(requests.filter(|request| !matches!(request, WorkRequest::Watch(_))));
        self
    }

    pub fn told(self, update: DataUpdate) -> Self {
        self.given(update.into())
    }

    pub fn detailed(self, detail: Detail) -> Self {
        self.told(DataUpdate::Detail(scout(), Box::new(Ok(detail))))
    }

    /// Of the first flow.
    pub fn step(self, step: JobUpdate) -> Self {
        self.given(AppEvent::Job(1, step))
    }

    pub fn asked(self, question: FormQuestion) -> Self {
        self.step(JobUpdate::Ask(Box::new(question)))
    }

    pub fn key(self, code: KeyCode) -> Self {
        self.given(AppEvent::Input(event::Event::Key(code.into())))
    }

    pub fn typed(self, text: &str) -> Self {
        text.chars().fold(self, |scene, c| scene.key(KeyCode::Char(c)))
    }

    pub fn pasted(self, text: &str) -> Self {
        self.given(AppEvent::Input(event::Event::Paste(text.into())))
    }

    pub fn buffer(&mut self, columns: u16, rows: u16) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        terminal.draw(|frame| view::draw(&mut self.app, frame)).unwrap().buffer.clone()
    }

    pub fn text(&mut self, columns: u16, rows: u16) -> String {
        let line = |cells: &[ratatui::buffer::Cell]| {
            let mut line = String::new();
            let mut at = 0;
            while let Some(cell) = cells.get(at) {
                line += cell.symbol();
                at += Span::raw(cell.symbol()).width().max(1);
            }
            format!("{}\n", line.trim_end())
        };
        self.buffer(columns, rows).content.chunks(columns.into()).map(line).collect()
    }
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn key(number: u32) -> Key {
    Key::of(&nostr::Keys::parse(&format!("{number:064x}")).unwrap())
}

pub fn desk() -> Host {
    Host { name: name("desk"), key: key(9001), is_local: true }
}

pub fn far() -> Host {
    Host { name: name("far"), key: key(9002), is_local: false }
}

pub fn scout() -> Agent {
    Agent { name: name("scout"), key: key(1), host: desk() }
}

pub fn listing(host: Host, partial: bool, agents: Vec<Summary>) -> DataUpdate {
    DataUpdate::Listing(host, Ok(Listing { version: 1, partial, agents }))
}

fn runtime(called: &str, model: &str) -> Runtime {
    let harness = name("scripted");
    let provider = Some(name("work"));
    let model = model.parse().unwrap();
    Runtime {
        name: name(called),
        harness,
        provider,
        model,
        effort: None,
        retired: false,
        overrides: Default::default(),
    }
}

pub fn catalog() -> LocalCatalog {
    let host = HostIdentity { name: desk().name, key: desk().key, attestation: None };
    let kind = ProviderKind::OpenaiCompatible;
    LocalCatalog {
        has_workspace: true,
        settings: Settings {
            id: Uuid::nil(),
            secrets: Secrets::Keyring,
            owner: key(9000),
            relay: status().relay,
            embedded: false,
            host: Some(host),
        },
        signed_in: Ok(true),
        revision: 7,
        providers: vec![Provider::new(
            name("work"),
            kind,
            kind.base(Some("models.example")).unwrap(),
            vec![],
        )],
        runtimes: vec![runtime("deep", "large-2026-05"), runtime("quick", "small-2026-05")],
        registered: vec![key(5)],
    }
}

pub fn status() -> Status {
    Status {
        pid: 1,
        version: "1.0.0".into(),
        started: NOON,
        name: desk().name,
        key: desk().key,
        relay: "wss://relay.example".parse().unwrap(),
        relay_name: Some("蜂の巣 cafe\u{301}".into()),
        connection: LinkState::Connected,
        saved_revision: 7,
        loaded_revision: 7,
        catalog_error: None,
        metrics: None,
        metrics_error: None,
        faults: vec![],
        drain: None,
        agents: 3,
    }
}

pub fn summary(number: u32, called: &str, state: State) -> Summary {
    Summary {
        name: name(called),
        key: key(number),
        state,
        runtime: Some(name("quick")),
        reason: None,
        workers: 1,
        waiting: 0,
        approvals: 0,
        fitness: Default::default(),
    }
}

/// Of `scout`, whose next run has another runtime.
pub fn spend(input: u64, dollars: &str) -> Spend {
    let cost = Cost { dollars: Some(dollars.parse().unwrap()), unpriced_tokens: 0 };
    Spend { requests: 1, tokens: Tokens { input, ..Tokens::default() }, cost }
}

pub fn detail() -> Detail {
    let run = Run {
        id: Uuid::nil(),
        started: NOON,
        selection: Selection::new(name("quick")),
        runtime: runtime("quick", "small-2026-05"),
        provider: None,
        workspace: Workspace::shared(name("scout"), "/work".into()).into(),
        permissions: Permissions::Allow,
        sandboxed: true,
    };
    let proof = Proof {
        contract: Digest::of(""),
        programs: vec![],
        version: "1.0.0".into(),
        reported_model: None,
        enforced: true,
        effort_seen: None,
    };
    Detail {
        summary: summary(1, "scout", State::Running),
        revision: 3,
        assignment: None,
        card: Default::default(),
        running: Some(run),
        proof: Some(proof),
        next: Selection::new(name("deep")),
        next_runtime: Some(runtime("deep", "large-2026-05")),
        listing_fault: None,
        default_permissions: Permissions::Allow,
        configuration: name("default"),
        other_configurations: Default::default(),
        channel_workspaces: Default::default(),
        schedules: Default::default(),
        hears_since: None,
        tokens_today: 1_250_000,
        spending: AgentSpending {
            today: spend(1_250_000, "1.37"),
            this_month: spend(9_400_000, "12.5"),
            askers: vec![],
            last_turn: Some(spend(48_200, "0.06")),
        },
        tokens_by_day: [0, 0, 1, 4, 9, 3, 0, 0, 12, 20, 16, 7, 2, 5].map(|it| it * 250_000).into(),
        turns: vec![],
        warnings: vec![],
    }
}
