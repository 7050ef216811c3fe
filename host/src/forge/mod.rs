//! The APIs of forges: pull requests, issues, reviews and checks, behind one interface.
//!
//! A client is made for one repository, and can name no other. The three that speak HTTP share
//! `api`, which has paging, errors, conditional requests and rate limits.

mod api;
mod buzz;
mod error;
mod gitea;
mod github;
mod gitlab;
mod headers;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use secrecy::SecretString;
use serde::de::IgnoredAny;
use uuid::Uuid;

pub use self::api::Urgency;
use self::api::{Account, Api, under};
pub use self::buzz::Buzz;
pub use self::error::{ForgeError, ForgeResult};
pub use self::headers::{Paging, RateLimit};
use crate::model::agent::push::PushedBranch;
use crate::model::catalog::forge::{Forge, ForgeKind};
use crate::model::pull::record::Description;
use crate::model::pull::{ForgeCheck, Item, ItemId, PullRequest, Remark, Subject};
use crate::model::{Error, Result};
use crate::task::lock;

/// One repository on a forge. Lists are oldest first.
#[async_trait]
pub trait Repository: Send + Sync {
    /// The branch's open pull request, or else one that has ended. Never that of a fork.
    async fn find(&self, branch: &PushedBranch) -> ForgeResult<Option<PullRequest>>;

    /// Opens a draft.
    async fn open(&self, branch: &PushedBranch, text: &Description) -> ForgeResult<PullRequest>;

    /// Changes its title and text. A draft stays one.
    async fn describe(&self, pull: &PullRequest, text: &Description) -> ForgeResult<()>;

    /// Has it show the branch's new commits, which most forges do by themselves.
    async fn advance(&self, _pull: &PullRequest, _branch: &PushedBranch) -> ForgeResult<()> {
        Ok(())
    }

    async fn pull(&self, id: ItemId) -> ForgeResult<PullRequest>;

    async fn issue(&self, id: ItemId) -> ForgeResult<Item>;

    /// Without those that [`Self::reviews`] gives.
    async fn comments(&self, subject: Subject) -> ForgeResult<Vec<Remark>>;

    async fn comment(&self, subject: Subject, text: &str) -> ForgeResult<()>;

    async fn reviews(&self, pull: &PullRequest) -> ForgeResult<Vec<Remark>>;

    /// Whether the author of a review has write access.
    async fn can_write(&self, review: &Remark) -> ForgeResult<bool>;

    /// Those of its latest commit.
    async fn checks(&self, pull: &PullRequest) -> ForgeResult<Vec<ForgeCheck>>;

    /// The end of a job's log, where the forge gives logs.
    async fn log(&self, _job: u64) -> ForgeResult<String> {
        Ok(String::new())
    }
}

/// The host's connections to forges. All that use one credential share its rate limit.
#[derive(Default)]
pub struct Forges {
    accounts: Mutex<HashMap<Uuid, Arc<Account>>>,
}

impl Forges {
    /// `path` is such as `acme/shop`.
    pub fn repository(
        &self,
        forge: &Forge,
        token: SecretString,
        path: &str,
        urgency: Urgency,
    ) -> Result<Box<dyn Repository>> {
        let account = lock(&self.accounts).entry(forge.credential).or_default().clone();
        let api = Api { forge: forge.clone(), account, token, urgency };
        Ok(match forge.kind {
            ForgeKind::Github => Box::new(github::Github::new(api, path)),
            ForgeKind::Gitlab => Box::new(gitlab::Gitlab::new(api, path)),
            ForgeKind::Gitea => Box::new(gitea::Gitea::new(api, path)),
            ForgeKind::Git => {
                let message = format!("the forge `{}` has no pull requests", forge.name);
                return Err(Error::refused(message, "run `beehive forge list`"));
            }
        })
    }
}

/// Fails unless the forge's API answers, and knows the token.
pub async fn check_token(forge: &Forge, token: SecretString) -> Result<()> {
    let api = Api { forge: forge.clone(), account: Arc::default(), token, urgency: Urgency::Now };
    match api.get::<IgnoredAny>(under(&api.root(), ["user"])).await {
        // A token that is limited to repositories is known, and may not read its user.
        Ok(_) | Err(ForgeError { status: Some(403), .. }) => Ok(()),
        Err(ForgeError { status: Some(status @ (300..400 | 404 | 410)), .. }) => {
            Err(Error::not_found(
                format!(
                    "{} has no API of the kind `{}`: it answered {status}",
                    forge.url, forge.kind
                ),
                format!(
                    "run `beehive forge remove {}`, and add it with the right kind and URL",
                    forge.name
                ),
            ))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// The branch that a pull request of `branch` is to be merged into.
fn target_of(branch: &PushedBranch) -> Result<&str> {
    branch.target.as_deref().ok_or_else(|| {
        let message = "the repository has no default branch to merge into";
        Error::refused(message, "push a first commit to it yourself")
    })
}
