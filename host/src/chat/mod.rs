//! An agent's presence in Buzz: it hears mentions, runs their turns and posts the answers.

mod bridge;
mod budget_warnings;
pub mod card;
mod cursors;
mod dm;
mod driver;
mod feed;
mod feedback;
mod lookup;
mod membership;
mod memory;
mod observer;
mod profiles;
mod progress;
mod pulls;
mod recent;
mod seen;
mod sending;
mod siblings;
mod turn;
mod typing;
mod unseen;
mod view;
mod workflows;

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::driver::InboxDriver;
pub use self::observer::ModelSwitch;
use crate::model::agent::fitness::Fitness;
use crate::model::agent::selection::{Audience, Driver};
use crate::model::agent::status::{State, TurnReport};
use crate::model::authority::assignment::{Assignment, Cursor, FormerKey};
use crate::model::authority::command::Card;
use crate::model::catalog::limits::Limit;
use crate::model::schedule::Schedules;
use crate::model::slot::{Slot, SlotInput};
use crate::model::{Attestation, Error, Key, Name, Result, Seconds};
use crate::relay::{Fence, FenceRecord, Link};
use crate::run::{Drains, HostContext, Pool};
use crate::store::Durability;

/// The wait after the database or the secret store has failed.
const RECOVERY: Duration = Duration::from_secs(3);

/// How an agent's chat is doing, for its status.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    pub state: State,
    pub reason: Option<Error>,
    pub waiting: usize,
    pub turns: Vec<TurnReport>,
    /// Work that a drain waits for beside those: turns of `buzz-acp`, or posts on their way.
    pub other_work: usize,
    pub warning: Option<String>,
    pub fitness: Fitness,
}

impl Health {
    /// Whether a stop would interrupt nothing.
    pub fn is_idle(&self) -> bool {
        self.turns.is_empty() && self.other_work == 0
    }
}

impl Default for Health {
    fn default() -> Self {
        Self {
            state: State::Starting,
            reason: None,
            waiting: 0,
            turns: vec![],
            other_work: 0,
            warning: None,
            fitness: Fitness::Untried,
        }
    }
}

/// An agent under one assignment.
pub struct Chat {
    context: Arc<HostContext>,
    agent: Key,
    former_key: Option<FormerKey>,
    name: Name,
    attestation: Attestation,
    rank: Option<(u64, uuid::Uuid)>,
    /// Where a newer assignment, drift and `!shutdown` are reported.
    slot: mpsc::UnboundedSender<SlotInput>,
    model_switcher: OnceLock<Box<dyn Fn(ModelSwitch) + Send + Sync>>,
    health: watch::Sender<Health>,
    /// The run that new turns take.
    pool: watch::Sender<Option<Arc<Pool>>>,
    schedules: watch::Sender<Schedules>,
    card: watch::Sender<Card>,
    /// Those of this agent alone.
    drains: Drains,
}

impl Chat {
    pub fn new(
        context: Arc<HostContext>,
        slot: &Slot,
        inputs: mpsc::UnboundedSender<SlotInput>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context,
            agent: slot.agent,
            former_key: slot.former_key,
            name: slot.name.clone(),
            attestation: slot.attestation.clone(),
            rank: slot.assignment.as_ref().map(|assignment| assignment.deed.rank()),
            slot: inputs,
            model_switcher: OnceLock::new(),
            health: watch::Sender::default(),
            pool: watch::Sender::default(),
            schedules: watch::Sender::new(slot.schedules.clone()),
            card: watch::Sender::new(slot.card.clone()),
            drains: Drains::default(),
        })
    }

    /// Names who carries out the owner's choice of another model in Buzz.
    pub fn pass_model_switches_to(&self, switcher: impl Fn(ModelSwitch) + Send + Sync + 'static) {
        self.model_switcher.get_or_init(|| Box::new(switcher));
    }

    /// Gives the inbox the slot's schedules, when they have changed.
    pub fn set_schedules(&self, schedules: Schedules) {
        self.schedules.send_replace(schedules);
    }

    /// A card that has changed is published at the next recheck.
    pub fn set_card(&self, card: Card) {
        self.card.send_replace(card);
    }

    /// Lets no more turns begin, and posts no more scheduled runs.
    pub fn drain(&self) {
        self.drains.begin_for_good(Instant::now() + self.context.limits().time(Limit::Drain));
    }

    /// Who may ask, as the agent's listing tells others.
    fn audience(&self, slot: &Slot) -> Audience {
        match self.pool.borrow().as_ref().is_some_and(|pool| pool.answers_only_owner()) {
            true => Audience::Owner,
            false => slot.current_selection().audience.clone(),
        }
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Gives `pool` the turns that begin from now on. While it serves, the two runs must be able to overlap.
    pub fn answer_with(&self, pool: Arc<Pool>) {
        self.pool.send_replace(Some(pool));
    }

    /// Answers until `stop`. With no pool it returns once all that
    /// is stored has been sent. A failure is treated as a crash: it starts again from the disk.
    pub async fn serve(self: Arc<Self>, stop: CancellationToken) {
        loop {
            let pool = self.pool.borrow().clone();
            let connecting = async {
                if let Some(pool) = &pool {
                    self.ensure_cursor(pool.run.started).await?;
                }
                self.connect().await
            };
            let Some(link) = stop.run_until_cancelled(connecting).await else { return };
            let serving = async |link: Link| match pool
                .clone()
                .filter(|pool| pool.run.selection.driver == Driver::BuzzAcp)
            {
                Some(pool) => Box::pin(bridge::serve(self.clone(), link, pool, &stop)).await,
                None => {
                    let mut driver =
                        Box::pin(InboxDriver::open(self.clone(), link, pool.clone())).await?;
                    let served = driver.serve(&stop).await;
                    driver.end_turns().await;
                    served
                }
            };
            let served = async {
                let link = link?;
                tokio::select! {
                    biased;
                    never = self.warn_of_budgets(link.clone()) => match never {},
                    served = serving(link) => served,
                }
            };
            let Err(error) = served.await else { return };
            let error = error.about(self.name());
            let reason = Some(error.clone());
            if self
                .health
                .send_replace(Health { state: State::Held, reason, ..Health::default() })
                .reason
                != Some(error.clone())
            {
                self.log(format!("held: {error}"));
            }
            stop.run_until_cancelled(tokio::time::sleep(RECOVERY)).await;
        }
    }

    /// The agent's link. On every connection the relay must show it its assignment before it
    /// says anything, and it closes for good when a newer one appears.
    pub async fn connect(&self) -> Result<Link> {
        let keys = self.context.vault.keys(self.agent).await?;
        let (owner, rank, slot) = (self.context.settings.owner, self.rank, self.slot.clone());
        let (agent, context) = (self.agent, self.context.clone());
        let judge = move |record: &nostr::Event| match Assignment::read(record, owner) {
            Some(newer) if Some(newer.deed.rank()) > rank => {
                let _ = slot.send(SlotInput::Assigned(newer));
                FenceRecord::Newer
            }
            // Only another key's record shows that the relay would serve another host's.
            Some(own) if Some(own.deed.rank()) == rank && record.pubkey != agent.0 => {
                FenceRecord::Own
            }
            _ => FenceRecord::Other,
        };
        let fence = Fence {
            filter: Assignment::of_agent(agent),
            judge: Arc::new(judge),
            on_missing: Arc::new(move || context.assignment_missed.notify_one()),
        };
        Ok(Link::open_fenced(
            self.context.settings.relay.clone(),
            keys,
            Some(self.attestation.clone()),
            fence,
        ))
    }

    /// An agent's first Start fixes the time from which it hears.
    async fn ensure_cursor(&self, started: Seconds) -> Result<()> {
        let agent = self.agent;
        let db = &self.context.db;
        if db.read(move |store| store.cursor(agent)).await?.is_none() {
            let cursor = Cursor::starting(started);
            db.write(Durability::Synced, move |store| store.begin_cursor(agent, cursor)).await?;
        }
        Ok(())
    }

    /// The agent can be renamed while it has turns, and then keeps its chat.
    fn name(&self) -> Name {
        self.pool.borrow().as_ref().map_or(&self.name, |pool| &pool.name).clone()
    }

    fn log(&self, text: impl AsRef<str>) {
        self.context.log(self.agent, text);
    }
}

/// The end of `pause`. A long one ends on a two-second grid that all agents share, since waking
/// the process costs more than what an idle agent then does.
fn shared_wake_time(pause: Duration) -> Instant {
    const GRID: u64 = 2;
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let end = (FIRST.elapsed() + pause).as_secs();
    match pause.as_secs() > 10 * GRID {
        true => *FIRST + Duration::from_secs(end - end % GRID),
        false => Instant::now() + pause,
    }
}
