//! Keeps the screen up to date. It speaks only when there is news, and never starts the service.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::{Outbox, Task, spawn};
use crate::client::Client;
use crate::client::agents::Agent;
use crate::client::hosts::Host;
use crate::client::operations::{Operation, Progress};
use crate::model::agent::status::{Detail, Listing, LogLine, State, Summary};
use crate::model::slot::Slot;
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
    client: Option<Client>,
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
        Self {
            changed,
            layout,
            outbox,
            footing: (None, false),
            client: None,
            tasks: vec![],
            _local,
        }
    }

    pub fn watch(&mut self, Watches { footing, subjects }: Watches) {
        if footing != self.footing || self.client.is_none() || !self.tasks.iter().any(is_host) {
            self.tasks.clear();
            // The local watch reports a database that does not open.
            self.client = Client::browse(self.layout.clone()).ok().map(Client::onlooker);
            self.footing = footing;
        }
        let Some(client) = &self.client else { return };
        self.tasks.retain(|(subject, _)| subjects.contains(subject));
        for subject in subjects {
            if self.tasks.iter().all(|(watched, _)| *watched != subject) {
                let watch =
                    Watch { outbox: self.outbox.clone(), changed: self.changed.subscribe() };
                self.tasks.push((subject.clone(), spawn(watch.follow(client.clone(), subject))));
            }
        }
    }
}

/// Until there is such a watch, the folder was not set up and the client sees an empty catalog.
fn is_host((subject, _): &(Subject, Task)) -> bool {
    matches!(subject, Subject::Hosts | Subject::Agents(_) | Subject::Slots(_))
}

impl Watch {
    async fn follow(mut self, client: Client, subject: Subject) {
        match subject {
            Subject::Agents(host) => self.agents(&client, host).await,
            Subject::Log(agent) => self.log(&client, agent).await,
            Subject::Slots(host) => self.outbox.send(News::Listing(host, resting(&client))),
            Subject::Hosts => {
                self.poll(async || client.hosts().await, |_| SELDOM, News::Hosts).await;
            }
            Subject::Detail(agent, _) => {
                sleep(REST).await;
                let pace = |detail: &Detail| {
                    let Summary { waiting, state, .. } = detail.summary;
                    let is_due = waiting > 0 && state == State::Running;
                    if is_due || !detail.turns.is_empty() { LIVE } else { SELDOM }
                };
                let news = |detail| News::Detail(agent.clone(), Box::new(detail));
                self.poll(async || client.detail(&agent).await, pace, news).await;
            }
            Subject::Operations => {
                let pace = |all: &Vec<Operation>| {
                    if all.iter().any(|it| it.state == Progress::Pending) { LIVE } else { SELDOM }
                };
                self.poll(async || client.operations().await, pace, News::Operations).await;
            }
            Subject::Plugins => loop {
                self.outbox.send(News::Plugins(client.plugins().await));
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
        let (mut client, mut last) = (None, None);
        let mut catalog = Ok(None);
        loop {
            catalog = read_catalog(&layout, &mut client, catalog.ok().flatten()).await;
            let status = Client::service_status(&layout).await;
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

    async fn agents(&mut self, client: &Client, host: Host) {
        let (mut after, mut last) = (None, None);
        loop {
            let listing = client.listing(&host, after).await;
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

    async fn log(&mut self, client: &Client, agent: Agent) {
        let mut after = None;
        loop {
            let lines = client.log(&agent, after).await;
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
    client: &mut Option<Client>,
    known: Option<Catalog>,
) -> Result<Option<Catalog>> {
    if client.is_none() && layout.database().exists() {
        *client = Some(Client::open(layout.clone())?);
    }
    let Some(client) = client else { return Ok(None) };
    let (store, revision) = (&client.store, client.store.catalog_revision()?);
    if known.as_ref().is_some_and(|known| known.revision == revision && known.signed_in.is_ok()) {
        return Ok(known);
    }
    Ok(Some(Catalog {
        settings: store.settings()?,
        signed_in: client.is_logged_in().await,
        revision,
        providers: store.list()?,
        runtimes: store.list()?,
        registered: store.registered()?,
    }))
}

/// This computer's agents as they are stored.
fn resting(client: &Client) -> Result<Listing> {
    let reason = Error::unavailable("the service is stopped", "start it on This host");
    let summary = |slot: Slot| Summary {
        runtime: Some(slot.selection().runtime.clone()),
        key: slot.agent,
        name: slot.name,
        state: State::Stopped,
        reason: Some(reason.clone()),
        workers: 0,
        waiting: 0,
        approvals: 0,
    };
    let agents = client.store.slots()?.into_iter().map(summary).collect();
    Ok(Listing { version: 0, partial: false, agents })
}
