//! Keeps idle conversations within their limits: it packs checkouts, and deletes conversations
//! that hold no work. Unpublished work is never deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::tool_servers::sweep_tool_homes;
use super::{HostContext, new_folder, setup};
use crate::checkout::CheckoutState;
use crate::model::agent::conversation::{Conversation, ConversationId, Place};
use crate::model::catalog::limits::Limit;
use crate::model::{Result, Seconds};
use crate::store::files::remove_tree;
use crate::store::now;
use crate::task::blocking;

/// The time between two passes. A change of the catalog or an agent's removal begins one at once.
const PAUSE: Duration = Duration::from_secs(300);
const DAY: Seconds = 24 * 3600;

/// Runs for ever.
pub async fn keep_conversations(context: Arc<HostContext>) {
    let mut catalog = context.catalog.changes();
    let mut upkeep = Upkeep { context: &context, known: HashMap::new() };
    loop {
        upkeep.pass().await.unwrap_or_else(|error| tracing::error!("{error}"));
        tokio::select! {
            () = sleep(PAUSE) => {}
            () = context.agent_removed.notified() => {}
            Ok(()) = catalog.changed() => {}
        }
    }
}

struct Upkeep<'a> {
    context: &'a HostContext,
    /// By the time of the conversation's latest turn, since only a turn changes what was found.
    known: HashMap<(ConversationId, Seconds), Findings>,
}

/// What has been found out about an idle conversation, each of which takes a walk of its files.
#[derive(Clone, Copy, Default)]
struct Findings {
    has_work: bool,
    /// Zero once it is packed.
    unpacked_bytes: Option<u64>,
}

impl Upkeep<'_> {
    async fn pass(&mut self) -> Result<()> {
        let context = self.context;
        new_folder::sweep(context).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        sweep_tool_homes(context).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        let (all, agents) =
            context.db.read(|store| Ok((store.conversations(None)?, store.agent_names()?))).await?;
        let current: HashSet<_> = all.iter().map(|it| (it.id, it.used)).collect();
        self.known.retain(|key, _| current.contains(key));
        let limits = context.limits();
        let mut room = Some(limits.get(Limit::Checkouts) << 20);
        // The most recently used come first, so they are the ones that stay unpacked.
        for conversation in &all {
            let is_orphan = !agents.contains_key(&conversation.agent);
            let is_due = is_orphan || conversation.used + limits.get(Limit::Keep) * DAY < now();
            let key = (conversation.id, conversation.used);
            if context.access.is_in_use(conversation.id) {
                self.known.remove(&key);
                continue;
            }
            let mut findings = self.known.get(&key).copied().unwrap_or_default();
            let tended = async {
                if is_orphan {
                    let home = context.layout.conversation_home(conversation.id);
                    blocking("deleting a home", move || remove_tree(&home)).await?;
                }
                if is_due && !findings.has_work && self.delete(conversation, &mut findings).await? {
                    return Ok(());
                }
                self.fit(conversation, &mut findings, &mut room).await
            };
            if let Err(error) = tended.await {
                tracing::warn!("the conversation {} stays as it is: {error}", conversation.id);
            }
            self.known.insert(key, findings);
        }
        context.unused.fit(context, room).await;
        Ok(())
    }

    /// Deletes it unless it holds work, and says whether it did.
    async fn delete(&self, conversation: &Conversation, findings: &mut Findings) -> Result<bool> {
        let held = self.context.hold_conversation(conversation.id).await?;
        if held.record.used != conversation.used {
            return Ok(false);
        }
        held.stop_worker().await?;
        findings.has_work = held.has_unpublished_work().await?;
        if !findings.has_work {
            held.remove().await?;
            tracing::info!("deleted the conversation {}, which held no work", conversation.id);
        }
        Ok(!findings.has_work)
    }

    /// Takes its checkout's size from `room`, or packs it if that is used up.
    async fn fit(
        &self,
        conversation: &Conversation,
        findings: &mut Findings,
        room: &mut Option<u64>,
    ) -> Result<()> {
        let Place::Checkout(_) = conversation.place else { return Ok(()) };
        let context = self.context;
        let checkout = context.checkouts.at(&context.layout.place(conversation));
        let bytes = match findings.unpacked_bytes {
            Some(bytes) => bytes,
            None if checkout.state().await? == CheckoutState::Ready => checkout.size().await?,
            None => 0,
        };
        findings.unpacked_bytes = Some(bytes);
        *room = room.and_then(|room| room.checked_sub(bytes));
        if room.is_some() || bytes == 0 {
            return Ok(());
        }
        let held = context.hold_conversation(conversation.id).await?;
        if held.record.used == conversation.used {
            held.stop_worker().await?;
            setup::release(context, conversation.id).await?;
            checkout.pack().await?;
            findings.unpacked_bytes = Some(0);
            context.log(conversation.agent, format!("packed the conversation {}", conversation.id));
        }
        Ok(())
    }
}
