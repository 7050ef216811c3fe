//! A host's catalog, agents, channels and schedules as one file: exporting it, and applying it.
//!
//! A [`Plan`] compares each table of the file with the table that an export would write, so only
//! differences lead to steps. The steps are the operator's and the owner's ordinary calls.

mod agents;
mod apply;
mod channels;
mod export;
mod limits;
mod plan;
mod planner;
mod programs;
mod provider_answers;
mod runtimes;
mod schedules;
mod secrets;
mod services;
mod stored;
mod tools;
mod words;
mod workspaces;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

pub use self::plan::{Change, ChangeVerb, Plan};
use self::planner::Planner;
pub use self::secrets::{NeededSecret, PlanSecrets};
use self::stored::StoredEntries;
use super::computer::ThisComputer;
use super::operator::Operator;
use super::owner::Owner;
use crate::model::slot::Slot;
use crate::model::team::TeamFile;
use crate::model::{Context, Error, Name, Result};
use crate::store::Layout;
use crate::store::files::{private_folder, read_text};

/// How long commands that are under way are waited for, such as those of a killed `apply`.
const BUSY_WAIT: Duration = Duration::from_secs(120);
const BUSY_POLL: Duration = Duration::from_millis(100);

/// This host, in the roles of both its operator and its owner.
#[derive(Clone)]
pub struct Team {
    computer: ThisComputer,
    operator: Operator,
    owner: Owner,
}

impl Team {
    /// Fails on a computer that is no host.
    pub fn open(layout: Layout) -> Result<Self> {
        let computer = ThisComputer::open(layout)?;
        computer.host_identity()?;
        let operator = Operator::new(computer.clone());
        Ok(Self { operator, owner: Owner::new(computer.clone()), computer })
    }

    /// Checks the whole file, and works out what applying it would do. An error has the line of each fault.
    ///
    /// With `prunes`, whatever the host has and the file lacks is to be removed. Nothing is
    /// changed, and no program of the file's is run. Plugins are fetched, to show what they may do.
    pub async fn plan(&self, path: &Path, prunes: bool) -> Result<Plan> {
        let shown = path.display().to_string();
        let text = read_text(path, TeamFile::LIMIT)?;
        let parsed = TeamFile::parse(&text).map_err(|error| error.within(&shown))?;
        let file = &parsed.0;
        if prunes && *file == TeamFile::default() {
            return Err(Error::refused(
                format!("{shown} is empty, so pruning would remove everything"),
                "check the file, or run `beehive export` to begin one",
            ));
        }
        // A pipe has no folder of its own.
        let folder = path.parent().filter(|_| path.is_file() && !path.starts_with("/dev"));
        let folder = Path::new(".").join(folder.unwrap_or(Path::new(""))).canonicalize();
        let folder = folder.context(format_args!("cannot find the folder of {shown}"))?;
        let plan = Plan {
            _lock: self.lock()?,
            changes: Vec::new(),
            secrets: PlanSecrets::default(),
            kept: Vec::new(),
            channels: BTreeMap::new(),
            stale_runs: Default::default(),
        };
        let mut planner = Planner::new(self, &parsed, folder, prunes, plan)?;
        planner.services().await?;
        planner.runtimes().await?;
        planner.workspaces().await?;
        planner.tools().await?;
        planner.limits()?;
        let mut slots = planner.stored.slots()?;
        let mut channels = Vec::new();
        let is_catalog_only =
            file.agents.is_empty() && file.channels.is_empty() && file.schedules.is_empty();
        if !is_catalog_only || (prunes && !slots.is_empty()) {
            self.computer.owner_keys().await?;
            slots = self.settled_slots(&planner.stored).await?;
            channels = self.owner.own_channels().await?;
        }
        planner.agents(&slots).await?;
        planner.channels(&slots, &channels);
        planner.schedules(&slots, &channels);
        planner.finish(&shown)
    }

    /// Two at once would each make the channels that neither found.
    fn lock(&self) -> Result<File> {
        let folder = self.computer.layout.run();
        private_folder(&folder)?;
        let file = File::create(folder.join("apply.lock")).context("cannot make a lock")?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::conflict(
                "another `beehive apply` is under way",
                "wait for it, and run the command again",
            )),
            locked => locked.context("cannot take a lock").map(|()| file),
        }
    }

    /// This host's agents, once none is in the middle of a command.
    async fn settled_slots(&self, stored: &StoredEntries<'_>) -> Result<BTreeMap<Name, Slot>> {
        let give_up = Instant::now() + BUSY_WAIT;
        while let Some(mut busy) =
            self.computer.store.slots()?.into_iter().find(|it| it.task.is_some())
        {
            self.computer.ensure_service().await?;
            while busy.task.is_some() {
                if Instant::now() > give_up {
                    let name = &busy.name;
                    let hint = format!("run `beehive agent show {name}`, then try again");
                    return Err(Error::conflict(format!("{name} is busy with a command"), hint));
                }
                tokio::time::sleep(BUSY_POLL).await;
                let Some(now) = self.computer.store.slot(busy.agent)? else { break };
                busy = now;
            }
        }
        stored.slots()
    }
}
