//! Gitea's API, as far as it differs from GitHub's, after which it was made.

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, under, with_query};
use super::error::{ForgeResult, unless};
use super::github::{Github, PullJson, RemarkJson};
use super::{Repository, target_of};
use crate::model::agent::push::PushedBranch;
use crate::model::pull::record::Description;
use crate::model::pull::{
    Access, ForgeCheck, Item, ItemId, PullRequest, Remark, RemarkKind, Subject,
};

/// What makes a pull request a draft, at the start of its title.
const DRAFT: &str = "WIP: ";

pub(super) struct Gitea(Github);

#[derive(Deserialize)]
struct ReviewJson {
    #[serde(flatten)]
    remark: RemarkJson,
    /// Its author may approve. It is never set on a review that only comments.
    official: bool,
    dismissed: bool,
    comments_count: u64,
}

impl Gitea {
    pub(super) fn new(api: Api, path: &str) -> Self {
        Self(Github::new(api, path))
    }
}

/// Gitea calls every draft unmergeable, and also whatever it has yet to look at.
fn without_doubtful_conflict(pull: PullRequest) -> PullRequest {
    PullRequest { has_conflict: pull.has_conflict.filter(|has| !has), ..pull }
}

#[async_trait]
impl Repository for Gitea {
    /// Asking by the branch gives any one of its pull requests, so the open ones are read if that has ended.
    async fn find(&self, branch: &PushedBranch) -> ForgeResult<Option<PullRequest>> {
        let Github { api, base, .. } = &self.0;
        let Some(target) = &branch.target else { return Ok(None) };
        let url = self.0.url("pulls", target, &branch.branch.split('/').collect::<Vec<_>>());
        let mut found = unless(&[404], api.get::<PullJson>(url).await)?.map(PullRequest::from);
        if found.as_ref().is_some_and(|pull| !pull.is_open()) {
            let url = with_query(under(base, ["pulls"]), &[("state", "open")]);
            let is_own =
                |it: &PullJson| it.head.name == branch.branch && it.head.repo_id == it.base.repo_id;
            found = api.list(url).await?.into_iter().find(is_own).map(Into::into).or(found);
        }
        Ok(found.map(without_doubtful_conflict))
    }

    async fn open(&self, branch: &PushedBranch, text: &Description) -> ForgeResult<PullRequest> {
        let body = json!({
            "title": format!("{DRAFT}{}", text.title), "body": text.body,
            "head": branch.branch, "base": target_of(branch)?,
        });
        let opened =
            self.0.api.send::<PullJson>(Method::POST, under(&self.0.base, ["pulls"]), body);
        Ok(without_doubtful_conflict(opened.await?.into()))
    }

    async fn describe(&self, pull: &PullRequest, text: &Description) -> ForgeResult<()> {
        let title = format!("{}{}", if pull.is_draft { DRAFT } else { "" }, text.title);
        self.0.describe(pull, &Description { title, ..text.clone() }).await
    }

    async fn pull(&self, id: ItemId) -> ForgeResult<PullRequest> {
        self.0.pull(id).await.map(without_doubtful_conflict)
    }

    async fn issue(&self, id: ItemId) -> ForgeResult<Item> {
        self.0.issue(id).await
    }

    async fn comments(&self, subject: Subject) -> ForgeResult<Vec<Remark>> {
        self.0.comments(subject).await
    }

    async fn comment(&self, subject: Subject, text: &str) -> ForgeResult<()> {
        self.0.comment(subject, text).await
    }

    async fn reviews(&self, pull: &PullRequest) -> ForgeResult<Vec<Remark>> {
        let url = self.0.url("pulls", pull.item.id, &["reviews"]);
        let mut reviews = Vec::new();
        for review in self.0.api.list::<ReviewJson>(url.clone()).await? {
            let kind = match review.remark.state.as_str() {
                _ if review.dismissed => continue,
                "APPROVED" => RemarkKind::Approval,
                "REQUEST_CHANGES" => RemarkKind::ChangesRequested,
                "COMMENT" => RemarkKind::Review,
                _ => continue,
            };
            let lines = under(&url, [&review.remark.id.to_string(), "comments"]);
            let lines: Vec<RemarkJson> =
                if review.comments_count > 0 { self.0.api.get(lines).await? } else { vec![] };
            let access = if review.official { Access::Writes } else { Access::ByName };
            reviews.push(Remark { access, ..review.remark.with_lines(kind, &lines) });
        }
        Ok(reviews)
    }

    /// Only an administrator of the repository may ask about others.
    async fn can_write(&self, review: &Remark) -> ForgeResult<bool> {
        let answer = unless(&[403], self.0.can_write(review).await)?;
        Ok(answer.unwrap_or(review.access == Access::Writes))
    }

    async fn checks(&self, pull: &PullRequest) -> ForgeResult<Vec<ForgeCheck>> {
        self.0.statuses(pull).await
    }
}
