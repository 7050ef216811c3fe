//! Answers to queries about conversations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Control;
use crate::checkout::{Checkout, CheckoutState};
use crate::model::agent::conversation::{Conversation, ConversationId, Place};
use crate::model::agent::conversation_report::{
    ConversationFilter, ConversationListing, ConversationReport, ConversationState, DIFF_LIMIT,
    LIST_LIMIT, LIST_SECONDS, OtherFolder, OtherFolderKind,
};
use crate::model::catalog::workspace::{WorkDiff, WorkSummary};
use crate::model::{Error, Key, Name, Result};
use crate::store::{Layout, Store};
use crate::task::blocking;

/// The conversations whose work one list checks at once.
const CHECKS_AT_ONCE: usize = 4;

impl Control {
    pub(super) async fn conversations(
        &self,
        filter: ConversationFilter,
    ) -> Result<ConversationListing> {
        let layout = self.context.layout.clone();
        let checks_work = filter.checks_work;
        let stored = self.context.db.read(move |store| {
            let (records, total) = store.find_conversations(&filter)?;
            let is_search = filter.id.is_some() || filter.thread.is_some();
            let others = if is_search { vec![] } else { other_folders(&layout, store, &filter)? };
            let listed = records.into_iter().map(|it| stored_report(&layout, store, it));
            Ok((listed.collect::<Vec<_>>(), total, others))
        });
        let (mut conversations, total, other_folders) = stored.await?;
        for report in &mut conversations {
            self.check_state(report).await;
        }
        if checks_work {
            let checks = stream::iter(&mut conversations)
                .for_each_concurrent(CHECKS_AT_ONCE, |report| self.check_work(report));
            // Those that were not reached in time are reported as not checked.
            let _ = tokio::time::timeout(Duration::from_secs(LIST_SECONDS), checks).await;
        }
        Ok(ConversationListing { conversations, total, other_folders })
    }

    pub(super) async fn conversation(&self, id: ConversationId) -> Result<ConversationReport> {
        let mut report = self.report(id).await?;
        self.check_work(&mut report).await;
        Ok(report)
    }

    pub(super) async fn conversation_diff(
        &self,
        id: ConversationId,
        limit: usize,
    ) -> Result<WorkDiff> {
        let report = self.report(id).await?;
        if report.state == ConversationState::Missing {
            return Err(Error::not_found(
                format!("the files of {id} are not on this host; a backup does not hold them"),
                format!(
                    "copy `conversations/{id}` and `mirrors` from the earlier state folder into this one"
                ),
            ));
        }
        let Some(checkout) = self.checkout(&report.record) else {
            return Err(Error::invalid(
                format!("{id} has no checkout to compare: it works in {}", report.place()),
                format!("look at {} on `{}`", report.folder.display(), self.host.name),
            ));
        };
        checkout.diff(limit.min(DIFF_LIMIT)).await
    }

    fn checkout(&self, record: &Conversation) -> Option<Checkout> {
        let folder = self.context.layout.place(record);
        matches!(record.place, Place::Checkout(_)).then(|| self.context.checkouts.at(&folder))
    }

    /// With its work not yet checked.
    async fn report(&self, id: ConversationId) -> Result<ConversationReport> {
        let record = self.context.hold_conversation(id).await?.record;
        let layout = self.context.layout.clone();
        let stored = self.context.db.read(move |store| Ok(stored_report(&layout, store, record)));
        let mut report = stored.await?;
        self.check_state(&mut report).await;
        Ok(report)
    }

    async fn check_state(&self, report: &mut ConversationReport) {
        match self.state(&report.record).await {
            Ok(state) => report.state = state,
            Err(error) => report.error = Some(error),
        }
    }

    async fn state(&self, record: &Conversation) -> Result<ConversationState> {
        if self.context.is_in_turn(record.id) {
            return Ok(ConversationState::Working);
        }
        let files = match self.checkout(record) {
            Some(checkout) => checkout.state().await?,
            None => {
                let folder = self.context.layout.conversation(record.id);
                let exists = blocking("looking for a folder", move || Ok(folder.exists())).await?;
                if exists { CheckoutState::Ready } else { CheckoutState::Absent }
            }
        };
        Ok(match files {
            CheckoutState::Ready => ConversationState::Idle,
            CheckoutState::Packed => ConversationState::Packed,
            CheckoutState::Absent => ConversationState::Missing,
        })
    }

    async fn check_work(&self, report: &mut ConversationReport) {
        match self.work(report).await {
            Ok((unpublished, work)) => {
                report.unpublished = Some(unpublished);
                report.work = work;
            }
            Err(error) => report.error = Some(error),
        }
    }

    async fn work(&self, report: &ConversationReport) -> Result<(bool, Option<WorkSummary>)> {
        if report.state == ConversationState::Missing {
            return Ok((false, None));
        }
        if let Some(checkout) = self.checkout(&report.record) {
            return checkout.summary().await.map(|work| (work.has_work(), Some(work)));
        }
        let held = self.context.hold_conversation(report.record.id).await?;
        Ok((held.has_unpublished_work().await?, None))
    }
}

/// What the database has of a conversation. Its state and its work are yet to be checked.
fn stored_report(layout: &Layout, store: &Store, record: Conversation) -> ConversationReport {
    let pushed = store.pushed_branches(record.id);
    let spend = store.conversation_spend(record.id);
    ConversationReport {
        state: ConversationState::Idle,
        folder: layout.place(&record),
        unpublished: None,
        work: None,
        error: pushed.as_ref().err().or(spend.as_ref().err()).cloned(),
        spend: spend.unwrap_or_default(),
        pushed: pushed.unwrap_or_default(),
        record,
    }
}

/// What format 1 left of the agents that `filter` takes, and conversations with no record.
fn other_folders(
    layout: &Layout,
    store: &Store,
    filter: &ConversationFilter,
) -> Result<Vec<OtherFolder>> {
    let mut found = Vec::new();
    let names: BTreeMap<Key, Name> = store.agent_names()?;
    let mut add = |kind, agent: &Name, key: Option<Key>, path: PathBuf| {
        if filter.takes_agent(agent, key) && !entries(&path).is_empty() {
            found.push(OtherFolder { kind, agent: Some(agent.clone()), path });
        }
    };
    for key in store.agents_of_format_1()? {
        if let Some(name) = names.get(&key) {
            add(OtherFolderKind::EarlierHome, name, Some(key), layout.home(key));
        }
    }
    // Each is called NAME-HEX, after the start of its agent's key. It outlasts the agent.
    for folder in entries(&layout.workspaces()) {
        if let Some((name, hex)) = folder.rsplit_once('-')
            && let Ok(name) = name.parse()
        {
            let key = names.keys().find(|key| key.hex().starts_with(hex)).copied();
            add(OtherFolderKind::EarlierWorkspace, &name, key, layout.workspaces().join(&folder));
        }
    }
    if filter.agent.is_none() {
        let (recorded, folders) = (store.conversation_ids()?, entries(&layout.conversations()));
        let ids = folders.iter().filter_map(|name| name.parse().ok());
        for id in ids.filter(|id| !recorded.contains(id)) {
            let path = layout.conversation(id);
            let is_spare = entries(&path).is_empty() || layout.spare_mark(id).exists();
            if !is_spare {
                found.push(OtherFolder { kind: OtherFolderKind::Unrecorded, agent: None, path });
            }
        }
    }
    found.truncate(LIST_LIMIT);
    Ok(found)
}

/// The sorted names in a folder. One that is absent or unreadable has none.
fn entries(folder: &Path) -> Vec<String> {
    let found = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> =
        found.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
