//! Keeps the screen up to date. It speaks only when there is news, and never starts the service.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::{Outbox, Task, spawn};
use crate::client::{Agent, Host, Operation, OperationState, Operator, Owner, ThisComputer};
use crate::model::agent::status::{Detail, LogLine, State, Summary};
use crate::model::{Error, Result};
use crate::store::Layout;
use crate::tui::state::world::{Catalog, News};
use crate::tui::state::{Subject, Watches};

/// Between looks at what cannot be waited for, and between tries after a failure.
const GLANCE: Duration = Duration::from_secs(3);
/// Between looks at what seldom changes.
const SELDOM: Duration = Duration::from_secs(60);
/// Between looks at a running turn or a pending operation.
const LIVE: Duration = Duration::from_secs(1);
/// How long the selection rests on an agent before its host is asked.
const REST: Duration = Duration::from_millis(50);

pub struct Watcher {
    /// Says that a flow may have changed something.
    pub changed: Sender<()>,
    layout: Layout,
    outbox: Outbox,
    footing: (Option<u32>, bool),
    /// Shared, so that the watches have one connection to the relay.
    owner: Option<Owner>,
    tasks: Vec<(Subject, Task)>,
    _local: Task,
}

struct Watch {
    outbox: Outbox,
    changed: Receiver<()>,
}

impl Watcher {
    pub fn new(layout: Layout, outbox: Outbox) -> Self {
        let changed = Sender::new(());
        let watch = Watch { outbox: outbox.clone(), changed: changed.subscribe() };
        let _local = spawn(watch.local(layout.clone()));
        Self { changed, layout, outbox, footing: (None, false), owner: None, tasks: vec![], _local }
    }

    pub fn watch(&mut self, Watches { footing, subjects }: Watches) {
        if footing != self.footing || self.owner.is_none() || !self.tasks.iter().any(is_host) {
            self.tasks.clear();
            // The local watch reports a database that does not open.
            let computer = ThisComputer::browse(self.layout.clone()).ok();
            self.owner = computer.map(ThisComputer::never_starting_service).map(Owner::new);
            self.footing = footing;
        }
        let Some(owner) = &self.owner else { return };
        self.tasks.retain(|(subject, _)| subjects.contains(subject));
        for subject in subjects {
            if self.tasks.iter().all(|(watched, _)| *watched != subject) {
                let watch =
                    Watch { outbox: self.outbox.clone(), changed: self.changed.subscribe() };
                self.tasks.push((subject.clone(), spawn(watch.follow(owner.clone(), subject))));
            }
        }
    }
}

/// Until there is such a watch, the folder was not set up and the client sees an empty catalog.
fn is_host((subject, _): &(Subject, Task)) -> bool {
    matches!(subject, Subject::Hosts | Subject::Agents(_) | Subject::Slots(_))
}

impl Watch {
    async fn follow(mut self, owner: Owner, subject: Subject) {
        match subject {
            Subject::Agents(host) => self.agents(&owner, host).await,
            Subject::Log(agent) => self.log(&owner, agent).await,
            Subject::Slots(host) => {
                let reason = Error::unavailable("the service is stopped", "start it on This host");
                self.outbox.send(News::Listing(host, owner.computer().stopped_agents(&reason)));
            }
            Subject::Hosts => {
                self.poll(async || owner.hosts().await, |_| SELDOM, News::Hosts).await;
            }
            Subject::Detail(agent, _) => {
                sleep(REST).await;
                let pace = |detail: &Detail| {
                    let Summary { waiting, state, .. } = detail.summary;
                    let is_due = waiting > 0 && state == State::Running;
                    if is_due || !detail.turns.is_empty() { LIVE } else { SELDOM }
                };
                let news = |detail| News::Detail(agent.clone(), Box::new(detail));
                self.poll(async || owner.detail(&agent).await, pace, news).await;
            }
            Subject::Operations => {
                let pace = |all: &Vec<Operation>| {
                    if all.iter().any(|it| it.state == OperationState::Pending) {
                        LIVE
                    } else {
                        SELDOM
                    }
                };
                self.poll(async || owner.operations().await, pace, News::Operations).await;
            }
            Subject::Plugins => loop {
                self.outbox
                    .send(News::Plugins(Operator::new(owner.computer().clone()).plugins().await));
                self.pause(Duration::MAX).await;
            },
        }
    }

    async fn poll<T: serde::Serialize>(
        &mut self,
        ask: impl AsyncFn() -> Result<T>,
        pace: impl Fn(&T) -> Duration,
        news: impl Fn(Result<T>) -> News,
    ) {
        let mut last = None;
        loop {
            let answer = ask().await;
            let (pause, seen) = (answer.as_ref().map_or(GLANCE, &pace), Some(json!(answer)));
            if seen != last {
                last = seen;
                self.outbox.send(news(answer));
            }
            self.pause(pause).await;
        }
    }

    /// Whether a flow cut it short.
    async fn pause(&mut self, length: Duration) -> bool {
        timeout(length, self.changed.changed()).await.is_ok()
    }

    async fn local(mut self, layout: Layout) {
        let (mut computer, mut last) = (None, None);
        let mut catalog = Ok(None);
        loop {
            catalog = read_catalog(&layout, &mut computer, catalog.ok().flatten()).await;
            let status = ThisComputer::service_status(&layout).await;
            let seen = Some((catalog.clone(), json!(status)));
            if seen != last {
                last = seen;
                self.outbox.send(News::Local(Box::new((catalog.clone(), status))));
            }
            if self.pause(GLANCE).await {
                catalog = Ok(None);
            }
        }
    }

    async fn agents(&mut self, owner: &Owner, host: Host) {
        let (mut after, mut last) = (None, None);
        loop {
            let listing = owner.listing(&host, after).await;
            // A silent host's listing has no version.
            after = listing.as_ref().ok().map(|it| it.version).filter(|version| *version > 0);
            let is_quiet = listing.as_ref().is_ok_and(|it| it.partial && it.agents.is_empty());
            if !is_quiet && last.as_ref() != Some(&listing) {
                last = Some(listing.clone());
                self.outbox.send(News::Listing(host.clone(), listing));
            }
            if after.is_none() {
                self.pause(GLANCE).await;
            }
        }
    }

    async fn log(&mut self, owner: &Owner, agent: Agent) {
        let mut after = None;
        loop {
            let lines = owner.log(&agent, after).await;
            let is_news = after.is_none() || lines.as_ref().map_or(true, |it| !it.is_empty());
            let last = |lines: &[LogLine]| lines.last().map(|it| it.number);
            after = lines.as_ref().ok().map(|lines| last(lines).or(after).unwrap_or(0));
            if is_news {
                self.outbox.send(News::Log(agent.clone(), lines));
            }
            if after.is_none() {
                self.pause(GLANCE).await;
            }
        }
    }
}

/// `known` is kept while it is current, which spares the keyring.
async fn read_catalog(
    layout: &Layout,
    computer: &mut Option<ThisComputer>,
    known: Option<Catalog>,
) -> Result<Option<Catalog>> {
    if computer.is_none() && ThisComputer::is_set_up(layout) {
        *computer = Some(ThisComputer::open(layout.clone())?);
    }
    let Some(computer) = computer else { return Ok(None) };
    let operator = Operator::new(computer.clone());
    let revision = operator.catalog_revision()?;
    if known.as_ref().is_some_and(|known| known.revision == revision && known.signed_in.is_ok()) {
        return Ok(known);
    }
    Ok(Some(Catalog {
        settings: computer.settings()?,
        signed_in: computer.is_logged_in().await,
        revision,
        providers: operator.list()?,
        runtimes: operator.list()?,
        registered: computer.registered_keys()?,
    }))
}
