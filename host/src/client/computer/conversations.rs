//! Taking a conversation's commits out of its checkout. It needs no service.

use std::path::PathBuf;

use serde::Serialize;

use super::ThisComputer;
use crate::checkout::{CheckoutState, Checkouts, Destination, Fetched, Source};
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::conversation_report::IdPrefix;
use crate::model::{Context, Error, Result};

/// Where a conversation's commits are to go.
pub enum FetchTarget {
    /// The operator's repository that its checkout was made from.
    Workspace,
    Repository(PathBuf),
    Bundle(PathBuf),
}

/// A conversation's branch, and where it now is.
#[derive(Serialize)]
pub struct FetchedWork {
    pub id: ConversationId,
    #[serde(flatten)]
    pub fetched: Fetched,
    /// The repository or the bundle.
    pub path: PathBuf,
    /// Files with changes that are in no commit, and so were not fetched.
    pub uncommitted: u64,
    /// Commits on other branches and in submodules, which were not fetched either.
    pub other_commits: u64,
}

impl ThisComputer {
    /// `force` lets it replace a branch that has other commits, or a file.
    pub async fn fetch_conversation(
        &self,
        id: &str,
        target: FetchTarget,
        force: bool,
    ) -> Result<FetchedWork> {
        let id = self.conversation_here(&id.parse()?)?;
        let checkout = Checkouts::for_command(&self.layout).at(&self.layout.conversation_work(id));
        if checkout.state().await? == CheckoutState::Absent {
            return Err(Error::not_found(
                format!("the conversation {id} has no checkout on this host"),
                format!("run `beehive conversation show {id}` to see where it works"),
            ));
        }
        let is_bundle = matches!(target, FetchTarget::Bundle(_));
        let path = match target {
            FetchTarget::Repository(path) | FetchTarget::Bundle(path) => {
                std::path::absolute(path).context("cannot use that path")?
            }
            FetchTarget::Workspace => match checkout.source().await? {
                Source::Folder(folder) => folder,
                url => {
                    return Err(Error::invalid(
                        format!("{id} is a checkout of {url}, and of no repository on this host"),
                        format!("run `beehive conversation fetch {id} --into DIR` with your clone"),
                    ));
                }
            },
        };
        let destination = match is_bundle {
            true => Destination::Bundle(path.clone()),
            false => Destination::Repository(path.clone()),
        };
        let fetched = checkout.fetch(destination, force).await?;
        let left = checkout.summary().await?;
        // Commits that do not count as published are still among these.
        let are_counted = is_bundle || fetched.lacks_large_files;
        let other_commits =
            left.commits.saturating_sub(if are_counted { fetched.commits } else { 0 });
        Ok(FetchedWork { id, fetched, path, uncommitted: left.changed, other_commits })
    }

    /// A whole id also finds a folder that the database does not know.
    fn conversation_here(&self, prefix: &IdPrefix) -> Result<ConversationId> {
        if let Ok(id) = prefix.to_string().parse()
            && self.layout.conversation(id).exists()
        {
            return Ok(id);
        }
        let ids = self.store.conversation_ids()?.into_iter();
        let found: Vec<_> = ids.filter(|id| prefix.begins(&id.to_string())).collect();
        if found.is_empty() {
            return Err(Error::not_found(
                format!("this computer has no conversation `{prefix}`"),
                "run `beehive conversation list`, and fetch it on the host that has it",
            ));
        }
        prefix.only(found, ToString::to_string)
    }
}
