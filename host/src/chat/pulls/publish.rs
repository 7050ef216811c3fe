//! Opens or updates a branch's pull request, so that a crash at any point leads to no second one.

use super::Pulls;
use crate::forge::{ForgeResult, Repository};
use crate::model::agent::push::PushedBranch;
use crate::model::agent::record::RecordKind;
use crate::model::pull::check::Verdict;
use crate::model::pull::record::{Description, PullRecord};
use crate::model::pull::tools::signed;
use crate::model::pull::{PullRequest, Subject};
use crate::model::{Key, Result};

const TRIED_AGAIN: &str = "wait, since the host tries again";

/// A pushed branch that has been through the gate.
pub(super) struct Publication<'a> {
    pub(super) branch: &'a PushedBranch,
    /// Without it, no pull request is opened.
    pub(super) description: Option<&'a Description>,
    /// None: the workspace has no check.
    pub(super) verdict: Option<&'a Verdict>,
    pub(super) asker: Key,
}

impl Pulls {
    /// Returns the branch's open pull request, if it has one now.
    pub(super) async fn publish(
        &self,
        repository: &dyn Repository,
        Publication { branch, description, verdict, asker }: Publication<'_>,
    ) -> Result<Option<PullRequest>> {
        let _writing = self.writing.lock().await;
        let record = self.record(branch.conversation, &branch.branch).await?;
        let mut record =
            record.unwrap_or_else(|| PullRecord::new(branch.conversation, &branch.branch, asker));
        if !record.is_active() {
            record.asker = asker;
        }
        let earlier = std::mem::replace(&mut record.verdict, verdict.cloned());
        let description = description.map(|Description { title, body }| {
            let report = verdict.map(Verdict::report).unwrap_or_default();
            let body = signed(&format!("{body}\n\n{report}"), &self.chat.name());
            Description { title: title.clone(), body }
        });
        let found = match current(repository, branch, &record).await {
            Err(failure)
                if failure.is_passing() && description.is_some() && !record.is_active() =>
            {
                self.store(&PullRecord { intent: description, ..record }).await?;
                return Err(failure.error.with_hint(TRIED_AGAIN));
            }
            found => found?,
        };
        let Some(pull) = found.clone().filter(PullRequest::is_open) else {
            let Some(description) = description else { return Ok(None) };
            record.ended = found.map(|pull| pull.item.id);
            record.following = None;
            record.intent = Some(description);
            self.store(&record).await?;
            return self.open(repository, branch, &mut record).await;
        };
        repository.advance(&pull, branch).await?;
        // A pass is worth a comment only where the pull request last said otherwise.
        let is_news =
            |it: &&Verdict| !it.has_passed() || earlier.is_some_and(|it| !it.has_passed());
        match (description, verdict.filter(is_news)) {
            (Some(description), _) => repository.describe(&pull, &description).await?,
            (None, Some(verdict)) => {
                let text = signed(&verdict.report(), &self.chat.name());
                repository.comment(Subject::Pull(pull.item.id), &text).await?;
            }
            (None, None) => {}
        }
        self.follow(&mut record, &pull).await?;
        Ok(Some(pull))
    }

    /// Carries out an intent that a crash or a fault has left.
    pub(super) async fn resume(
        &self,
        repository: &dyn Repository,
        branch: &PushedBranch,
    ) -> Result<()> {
        let _writing = self.writing.lock().await;
        let record = self.record(branch.conversation, &branch.branch).await?;
        let Some(mut record) = record.filter(|it| it.intent.is_some()) else { return Ok(()) };
        // One that was opened and has been closed since counts too.
        let is_ours = |pull: &PullRequest| pull.is_open() || record.ended != Some(pull.item.id);
        match repository.find(branch).await?.filter(is_ours) {
            Some(pull) => self.follow(&mut record, &pull).await,
            None => self.open(repository, branch, &mut record).await.map(drop),
        }
    }

    /// The record's intent is stored. It stays so if the forge may do better later.
    async fn open(
        &self,
        repository: &dyn Repository,
        branch: &PushedBranch,
        record: &mut PullRecord,
    ) -> Result<Option<PullRequest>> {
        let Some(description) = &record.intent else { return Ok(None) };
        match open_or_find(repository, branch, description).await {
            Ok(pull) => self.follow(record, &pull).await.map(|()| Some(pull)),
            Err(failure) if failure.is_passing() => Err(failure.error.with_hint(TRIED_AGAIN)),
            Err(failure) => {
                record.intent = None;
                self.store(record).await?;
                Err(failure.error)
            }
        }
    }

    pub(super) async fn follow(&self, record: &mut PullRecord, pull: &PullRequest) -> Result<()> {
        if record.following.replace(pull.item.id) != Some(pull.item.id) {
            self.context().recorder.add(
                record.conversation,
                RecordKind::PullRequest,
                &pull.item.url,
            );
            self.chat.log(format!("following the pull request {}", pull.item.url));
        }
        record.intent = None;
        self.store(record).await
    }
}

/// The one that is followed may have been given another target, and so not be found by its branch.
async fn current(
    repository: &dyn Repository,
    branch: &PushedBranch,
    record: &PullRecord,
) -> ForgeResult<Option<PullRequest>> {
    if let Some(id) = record.following
        && let Some(pull) = Some(repository.pull(id).await?).filter(PullRequest::is_open)
    {
        return Ok(Some(pull));
    }
    repository.find(branch).await
}

/// An earlier request may have reached the forge after it was last asked, so that it refuses this one.
async fn open_or_find(
    repository: &dyn Repository,
    branch: &PushedBranch,
    description: &Description,
) -> ForgeResult<PullRequest> {
    match repository.open(branch, description).await {
        Err(failure) if !failure.is_passing() => {
            repository.find(branch).await?.filter(PullRequest::is_open).ok_or(failure)
        }
        opened => opened,
    }
}
