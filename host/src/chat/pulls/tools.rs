//! The forge's tools, as one turn may use them.

use serde_json::json;

use super::gate::{Gate, announcement};
use super::publish::Publication;
use crate::forge::{Repository, Urgency};
use crate::model::agent::push::PushedBranch;
use crate::model::agent::record::RecordKind;
use crate::model::pull::record::Description;
use crate::model::pull::tools::{ForgeCall, TypedId, signed, within_limit};
use crate::model::pull::{CheckState, ForgeCheck, ItemId, Subject, check, reading};
use crate::model::text::line;
use crate::model::{Error, Result};
use crate::run::{ToolCall, TurnEvent};
use crate::task::lock;

/// Comments in one turn.
const COMMENTS: usize = 20;
/// Failed jobs whose logs are read at a time, and the bytes that are kept of each.
const LOGS: usize = 3;
const LOG_LIMIT: usize = 8000;

impl Gate {
    pub(in crate::chat) fn takes(event: &TurnEvent) -> bool {
        match event {
            TurnEvent::ToolCall(call) => ForgeCall::NAMES.contains(&call.name.as_str()),
            event => matches!(event, TurnEvent::Answered(_)),
        }
    }

    /// Answers an event that it [`takes`](Self::takes).
    pub(in crate::chat) async fn serve(&self, event: TurnEvent) {
        match event {
            TurnEvent::Answered(review) => drop(review.send(self.review().await)),
            TurnEvent::ToolCall(ToolCall { name, arguments, result }) => {
                let call = serde_json::from_value(json!({ "name": name, "arguments": arguments }));
                let malformed = |cause: serde_json::Error| {
                    Error::invalid(line(&cause.to_string(), 300), "follow the tool's schema")
                };
                let _ = result.send(async { self.call(call.map_err(malformed)?).await }.await);
            }
            _ => {}
        }
    }

    async fn call(&self, call: ForgeCall) -> Result<String> {
        let repository = &*self.pulls.repository(&self.conversation, Urgency::Now).await?;
        match call {
            ForgeCall::OpenPullRequest { title, body } => {
                self.request(repository, Description::checked(&title, &body)?).await
            }
            ForgeCall::ReadIssue { number: TypedId(id) } => {
                let issue = repository.issue(id).await?;
                Ok(reading::issue(&issue, &repository.comments(Subject::Issue(id)).await?))
            }
            ForgeCall::ReadPullRequest { number } => {
                let id = self.or_own(repository, number).await?;
                let pull = repository.pull(id).await?;
                let comments = repository.comments(Subject::Pull(id)).await?;
                let reviews = repository.reviews(&pull).await?;
                let mut checks = repository.checks(&pull).await?;
                add_logs(repository, checks.iter_mut().collect()).await;
                Ok(reading::pull_request(&pull, &comments, &reviews, &checks))
            }
            ForgeCall::WriteComment { issue, pull_request, text } => {
                let subject = match (issue, pull_request) {
                    (Some(TypedId(id)), None) => Subject::Issue(id),
                    (None, number) => Subject::Pull(self.or_own(repository, number).await?),
                    _ => return Err(Error::invalid("a comment has one place", "name only one")),
                };
                self.comment(repository, subject, within_limit(&text)?).await
            }
        }
    }

    /// With no check to wait for, the pull request is opened at once.
    async fn request(&self, repository: &dyn Repository, text: Description) -> Result<String> {
        let branch = &self.latest_branch().await?;
        if branch.changes.commits == 0 {
            let message = format!("{} has no commits of its own", branch.branch);
            return Err(Error::refused(message, "commit, run `git push`, and call this again"));
        }
        if self.shell.check_command().is_none() {
            let publication =
                Publication { branch, description: Some(&text), verdict: None, asker: self.asker };
            let pull = self.pulls.publish(repository, publication).await?;
            lock(&self.state).requested.insert(branch.branch.clone(), None);
            return Ok(pull.map(|pull| announcement(&pull, branch)).unwrap_or_default());
        }
        lock(&self.state).requested.insert(branch.branch.clone(), Some(text));
        let noted = "When you give your final message, the host runs the workspace's check, opens or \
                     updates the pull request, and adds its link to that message.";
        Ok(match self.difference(branch).await? {
            None => noted.into(),
            Some(how) => {
                format!("{noted} {}\n\n{}", check::differs(&branch.branch), reading::quote(&how))
            }
        })
    }

    async fn comment(
        &self,
        repository: &dyn Repository,
        subject: Subject,
        text: &str,
    ) -> Result<String> {
        let count = {
            let mut state = lock(&self.state);
            state.comments += 1;
            state.comments
        };
        if text.is_empty() || count > COMMENTS {
            let message = format!("a turn writes at most {COMMENTS} comments, and none is empty");
            return Err(Error::refused(message, "put the rest in your final message"));
        }
        repository.comment(subject, &signed(text, &self.pulls.chat.name())).await?;
        let done = format!("commented on {}", subject.id());
        self.pulls.context().recorder.add(self.conversation.id, RecordKind::PullRequest, &done);
        Ok(done)
    }

    async fn latest_branch(&self) -> Result<PushedBranch> {
        let latest = self.pulls.branches(self.conversation.id).await?.into_iter().next();
        latest.ok_or_else(|| {
            Error::not_found(
                "you have pushed no branch",
                "commit, run `git push`, and call this again",
            )
        })
    }

    /// The pull request that is named, or else that of the conversation's latest branch.
    async fn or_own(&self, repository: &dyn Repository, named: Option<TypedId>) -> Result<ItemId> {
        if let Some(TypedId(id)) = named {
            return Ok(id);
        }
        let own = repository.find(&self.latest_branch().await?).await?;
        own.map(|pull| pull.item.id).ok_or_else(|| {
            Error::not_found("your branch has no pull request yet", "give the number of one")
        })
    }
}

/// Adds the end of its log to each of the first failed jobs. One that cannot be had is left out.
pub(super) async fn add_logs(repository: &dyn Repository, mut checks: Vec<&mut ForgeCheck>) {
    checks.retain(|check| check.state == CheckState::Failed && check.job.is_some());
    checks.truncate(LOGS);
    for check in checks {
        if let Some(job) = check.job
            && let Ok(log) = repository.log(job).await
        {
            check.summary = format!("{}\n{}", check.summary, reading::tail(&log, LOG_LIMIT));
        }
    }
}
