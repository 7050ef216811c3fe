//! Finds and installs the programs that harnesses consist of.
//!
//! A survey searches and probes, and the store remembers what it found. A
//! launch starts exactly that for as long as the files are unchanged, so a
//! service needs no PATH of its own. Nothing here checks a sign-in, and no
//! install hint is ever run.

mod install;
mod installation;
mod interpreter;
mod managed;
mod pairing;
mod probe;
mod reach;
mod search;
mod survey;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub use install::{Progress, packages, platform};
pub use installation::{Installation, Program};
pub use pairing::{efforts, pairing};
pub use survey::{State, Survey};

use self::interpreter::Node;
use self::managed::{Lease, Managed};
use self::probe::Prober;
use self::search::{Leads, Search};
use crate::contract::ResolvedHarness;
use crate::keeper::Launcher;
use crate::model::{Context, Digest, Result};
use crate::store::{Layout, Store};

/// What a launch starts, or why the harness cannot start and the fix.
pub async fn locate(
    layout: &Layout,
    store: &Store,
    launcher: &Launcher,
    resolved: &ResolvedHarness,
) -> Result<Installation> {
    /// Agents that start together probe and hash once.
    static LOOKING: Mutex<()> = Mutex::const_new(());

    let discovery = Discovery::new(layout, store, launcher);
    if let Some(installation) = discovery.recall(resolved).filter(Installation::is_hashed) {
        return Ok(installation);
    }
    let _alone = LOOKING.lock().await;
    let installation = match discovery.recall(resolved) {
        Some(installation) if installation.is_hashed() => return Ok(installation),
        Some(installation) => installation,
        None => {
            let leads = Leads { before: discovery.known_folders(resolved), after: Vec::new() };
            discovery
                .examine(resolved, discovery.managed(resolved).current(), &leads)
                .await
                .available(resolved)?
        }
    };
    let installation = tokio::task::spawn_blocking(|| installation.hashed())
        .await
        .context("cannot hash a program")??;
    discovery.remember(resolved, &installation, true).map(|()| installation)
}

/// One look at this computer. It asks the login shell, and each Node, at most once.
pub struct Discovery<'a> {
    layout: &'a Layout,
    store: &'a Store,
    prober: Prober<'a>,
    search: Search,
    nodes: Mutex<BTreeMap<PathBuf, Result<Node>>>,
}

/// The last survey of one harness.
#[derive(Serialize, Deserialize)]
struct Memory {
    /// What was looked for; none if the harness was not available.
    question: Option<Digest>,
    installation: Installation,
}

impl<'a> Discovery<'a> {
    pub fn new(layout: &'a Layout, store: &'a Store, launcher: &'a Launcher) -> Self {
        Self {
            layout,
            store,
            prober: Prober(launcher),
            search: Search::default(),
            nodes: Mutex::default(),
        }
    }

    /// Searches and probes afresh, with this process's PATH first. Launches then start what it found.
    pub async fn survey(&self, resolved: &ResolvedHarness) -> Result<Survey> {
        let survey = self
            .examine(resolved, self.managed(resolved).current(), &self.terminal_leads(resolved))
            .await;
        self.remember(resolved, &survey.installation, survey.state == State::Available)
            .map(|()| survey)
    }

    pub fn forget(&self, harness: &str) -> Result<()> {
        self.store.forget_fact(&fact(harness))
    }

    /// What was last found, if neither the files nor the contract have changed.
    fn recall(&self, resolved: &ResolvedHarness) -> Option<Installation> {
        let Memory { question: asked, mut installation } = self.memory(resolved)?;
        installation.lease = self.managed(resolved).current();
        let holds = asked == Some(question(resolved, installation.lease.as_ref()))
            && installation.is_unchanged();
        holds.then_some(installation)
    }

    fn remember(
        &self,
        resolved: &ResolvedHarness,
        installation: &Installation,
        available: bool,
    ) -> Result<()> {
        let question = available.then(|| question(resolved, installation.lease.as_ref()));
        self.store.set_fact(
            &fact(&resolved.harness.id),
            &Memory { question, installation: installation.clone() },
        )
    }

    /// It is only a cache, so one that cannot be read counts as none.
    fn memory(&self, resolved: &ResolvedHarness) -> Option<Memory> {
        self.store.fact(&fact(&resolved.harness.id)).ok()?
    }

    /// Where the last survey found things, bar the managed folder.
    fn known_folders(&self, resolved: &ResolvedHarness) -> Vec<PathBuf> {
        let installation =
            self.memory(resolved).map(|memory| memory.installation).unwrap_or_default();
        let managed =
            self.layout.harnesses().canonicalize().unwrap_or_else(|_| self.layout.harnesses());
        let folders = installation.files().filter_map(|file| file.entry.parent());
        folders.filter(|folder| !folder.starts_with(&managed)).map(PathBuf::from).collect()
    }

    fn terminal_leads(&self, resolved: &ResolvedHarness) -> Leads {
        Leads { before: Vec::new(), after: self.known_folders(resolved) }
    }

    fn managed(&self, resolved: &ResolvedHarness) -> Managed {
        Managed::of(self.layout, &resolved.harness.id)
    }
}

fn fact(harness: &str) -> String {
    format!("discovery/{}", harness.to_ascii_lowercase())
}

/// All that a survey's result depends on, besides the files.
fn question(resolved: &ResolvedHarness, managed: Option<&Lease>) -> Digest {
    let defined = resolved
        .definition
        .as_ref()
        .map(|one| (one.executable.to_string_lossy(), &one.args, &one.contract));
    let managed = managed.map(|lease| lease.folder.to_string_lossy());
    Digest::of(
        serde_json::json!([resolved.digest(), resolved.harness.programs, defined, managed])
            .to_string(),
    )
}

/// The items in order, each once.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}
