//! Runs: from a selection to proven workers, and their turns.

mod access;
mod announcements;
mod budget;
mod catalog;
mod commands;
mod confined;
mod conversation;
mod destination;
mod drain;
mod endings;
mod error;
mod events;
mod exchange;
mod factory;
mod folders;
mod git;
mod guidance;
mod idle;
mod keychain;
mod launch_spec;
mod lease;
mod mcp;
mod network;
mod new_folder;
mod permits;
mod pool;
mod progress;
mod questions;
mod rehearsal;
mod resumption;
mod review;
mod setup;
mod shell;
mod sign_in;
mod sockets;
mod spare;
mod steering;
mod tool_scope;
mod tool_servers;
mod tooling;
mod turn;
mod unused;
mod upkeep;
mod upstream;
mod verdict;
mod work_log;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Notify;

use self::access::Access;
pub use self::catalog::{Catalog, LiveCatalog, default_permissions};
pub use self::confined::ConfinedProcess;
pub use self::conversation::HeldConversation;
pub use self::destination::Destination;
pub use self::drain::{DrainGuard, DrainWatch, Drains};
pub use self::endings::EndingCounts;
pub use self::error::WorkerError;
pub use self::events::{SteeringMessage, ToolCall, Turn, TurnEvent};
pub use self::exchange::FileExchange;
pub use self::factory::Vitals;
pub use self::folders::instructions;
pub use self::git::WorkerGit;
pub use self::guidance::skills_in;
pub use self::launch_spec::{LaunchSpec, WorkerFolders};
pub use self::lease::Lease;
pub use self::mcp::open_mcp_servers;
pub use self::network::{NetworkScope, use_operators_network};
use self::permits::WorkerPermits;
pub use self::pool::Pool;
pub use self::review::Review;
pub use self::setup::{
    GoodSetup, Preparations, SetupFailure, SetupRecord, Trial, TrialStep, keep_prepared,
    try_workspace,
};
pub use self::shell::{CommandOutcome, ConversationShell};
pub use self::sockets::{WorkerSockets, pipe};
pub use self::tool_servers::try_tool_server;
pub use self::tooling::Tooling;
use self::unused::UnusedCheckouts;
pub use self::upkeep::keep_conversations;
pub use self::work_log::{TrafficObserver, WorkReport};
pub use self::worker::{Worker, check_evidence};
use crate::checkout::Checkouts;
use crate::egress::Egress;
use crate::forge::Forges;
use crate::gateway::Gateway;
use crate::keeper::{Launcher, Mark};

use crate::model::catalog::limits::Limits;
use crate::model::{Context, Key, Result, Settings};
use crate::store::files::Scratch;
use crate::store::{AgentLogs, AsyncStore, Durability, Layout, Recorder, Store};
use crate::vault::Vault;

/// What all the runs of one host share.
pub struct HostContext {
    pub layout: Layout,

    pub db: AsyncStore,
    pub settings: Settings,
    pub vault: Vault,
    pub gateway: Gateway,
    pub egress: Egress,
    pub launcher: Launcher,
    pub mark: Mark,
    /// This program, as confined processes start it for `beehive pipe`.
    pub binary: PathBuf,
    pub catalog: LiveCatalog,
    pub logs: AgentLogs,
    pub recorder: Recorder,
    pub checkouts: Checkouts,
    pub preparations: Preparations,
    pub forges: Forges,
    pub endings: EndingCounts,
    /// Has upkeep look at the conversations of an agent that has just been removed.
    pub agent_removed: Notify,
    /// The relay has not shown an agent its assignment, so the host is to publish that again.
    pub assignment_missed: Notify,
    /// Has the notices for the owner looked at, when one has been stored.
    pub owner_notices: Notify,
    pub drains: Drains,
    permits: WorkerPermits,
    access: Access,
    unused: UnusedCheckouts,
}

impl HostContext {
    pub async fn new(
        layout: Layout,
        store: Store,
        launcher: Launcher,
        mark: Mark,
    ) -> Result<Arc<Self>> {
        let launcher = launcher.hiding(&layout);
        let checkouts = Checkouts::new(&layout, launcher.clone(), mark);
        checkouts.record_kinds(&store).await?;
        let db = AsyncStore::start(store)?;
        let settings = db.read(Store::settings).await?;
        let vault = Vault::open(&layout, &settings);
        Ok(Arc::new(Self {
            gateway: Gateway::start(db.clone(), vault.clone()).await?,
            egress: Egress::start(db.clone(), vault.clone()),
            catalog: LiveCatalog::load(&layout, &db).await?,
            checkouts,
            preparations: Preparations::default(),
            forges: Forges::default(),
            endings: EndingCounts::default(),
            launcher,
            logs: AgentLogs::new(db.clone()),
            recorder: Recorder::new(db.clone()),
            db,
            drains: Drains::default(),
            permits: WorkerPermits::default(),
            access: Access::default(),
            unused: UnusedCheckouts::default(),
            agent_removed: Notify::new(),
            assignment_missed: Notify::new(),
            owner_notices: Notify::new(),
            binary: std::env::current_exe().context("cannot find this program")?,
            layout,
            settings,
            vault,
            mark,
        }))
    }

    /// A private folder that lasts no longer than the service.
    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.layout.worker_folders())
    }

    pub fn limits(&self) -> Limits {
        self.catalog.current().limits.clone()
    }

    /// Stores a DM for the owner, which the host sends until the relay has it. An `occasion` is
    /// told once, however often this is called.
    pub async fn tell_owner(&self, occasion: String, text: String) -> Result<()> {
        let add = move |store: &Store| store.add_owner_notice(&occasion, &text);
        self.db.write(Durability::Synced, add).await.map(|()| self.owner_notices.notify_one())
    }

    /// Adds a line to an agent's log, which its owner can read from anywhere.
    pub fn log(&self, agent: Key, text: impl AsRef<str>) {
        self.logs.append(agent, text.as_ref());
    }
}
