//! Whether a pull request conflicts with its target.

use std::collections::HashMap;

use crate::checkout::{CheckoutState, Source};
use crate::model::Result;
use crate::model::agent::conversation::{Conversation, Place};
use crate::model::agent::push::PushedBranch;
use crate::run::HostContext;
use crate::task::blocking;

/// Merges that the host has tried itself: for each branch, the tips at the time and the result.
#[derive(Default)]
pub(super) struct TriedMerges(HashMap<String, (String, bool)>);

impl TriedMerges {
    /// Nothing is fetched while neither the branch nor its target has moved.
    pub(super) async fn conflicts(
        &mut self,
        context: &HostContext,
        conversation: &Conversation,
        branch: &PushedBranch,
    ) -> Result<bool> {
        let (Some(upstream), Some(target)) = (context.upstream(conversation), &branch.target)
        else {
            return Ok(false);
        };
        let Some(url) = upstream.url() else { return Ok(false) };
        let branches = [target.as_str(), &branch.branch];
        let tips = context.checkouts.tips(url, conversation.agent, branches).await?;
        if let Some((_, conflicts)) = self.0.get(&branch.branch).filter(|(then, _)| *then == tips) {
            return Ok(*conflicts);
        }
        let checkout = context.checkouts.at(&context.layout.place(conversation));
        let source = match conversation.place {
            // After a Move it has no files until its next turn.
            Place::Checkout(_) if checkout.state().await? != CheckoutState::Absent => {
                checkout.source().await?
            }
            _ => Source::Url(url.clone()),
        };
        let scratch = context.scratch()?;
        let folder = scratch.path().join("origin");
        let origin = context.checkouts.origin(
            &source,
            &upstream,
            conversation.agent,
            &branch.branch,
            &folder,
        );
        let conflicts = origin.conflicts(branches).await?;
        self.0.insert(branch.branch.clone(), (tips, conflicts));
        blocking("deleting a folder", move || {
            drop(scratch);
            Ok(())
        })
        .await?;
        Ok(conflicts)
    }
}
