//! Polls an agent's open pull requests, and hands their news to its inbox.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;
use tokio_util::task::AbortOnDropHandle;

use super::Pulls;
use super::gate::announcement;
use super::wake_ups::{NewsTeller, Watched};
use crate::chat::shared_wake_time;
use crate::forge::Urgency;
use crate::model::agent::conversation::Conversation;
use crate::model::agent::push::PushedBranch;
use crate::model::buzz::news::News;
use crate::model::buzz::post::Chain;
use crate::model::catalog::limits::Limit;
use crate::model::pull::check::{Finding, Verdict};
use crate::model::pull::record::PullRecord;
use crate::model::pull::tools::signed;
use crate::model::pull::{Subject, wake_up};
use crate::model::{Error, Result};
use crate::task;

/// It polls until it is dropped.
pub(in crate::chat) struct Follower {
    news: mpsc::Receiver<(News, oneshot::Sender<()>)>,
    _task: AbortOnDropHandle<()>,
}

impl Follower {
    pub(in crate::chat) fn start(pulls: Arc<Pulls>) -> Self {
        let (sender, news) = mpsc::channel(1);
        let polling =
            Polling { teller: NewsTeller::new(pulls.clone(), sender), pulls, faults: vec![] };
        Self { news, _task: AbortOnDropHandle::new(tokio::spawn(polling.run())) }
    }

    /// The sender is for saying that the news is stored.
    pub(in crate::chat) async fn next(&mut self) -> Option<(News, oneshot::Sender<()>)> {
        self.news.recv().await
    }
}

struct Polling {
    pulls: Arc<Pulls>,
    teller: NewsTeller,
    /// Those of the last round, which are not logged again.
    faults: Vec<Error>,
}

impl Polling {
    /// With nothing to follow it sleeps, and costs nothing.
    async fn run(mut self) {
        let pulls = self.pulls.clone();
        let mut catalog = pulls.context().catalog.changes();
        loop {
            let round = task::logged("following pull requests", Box::pin(self.round())).await;
            let next = async {
                if round == Some(false) {
                    pulls.activated.notified().await;
                }
                sleep_until(shared_wake_time(pulls.context().limits().time(Limit::Poll))).await;
            };
            tokio::select! {
                () = next => {}
                // A token or a limit may be another now.
                Ok(()) = catalog.changed() => self.teller.forget(),
            }
        }
    }

    /// Returns whether another is needed.
    async fn round(&mut self) -> bool {
        let (pulls, agent) = (self.pulls.clone(), self.pulls.chat.agent);
        let db = &pulls.context().db;
        let mut results = Vec::new();
        match db.read(move |store| store.unrecorded_branches(agent)).await {
            Ok(branches) => {
                for branch in branches {
                    results.push(self.adopt(&branch).await);
                }
            }
            Err(error) => results.push(Err(error)),
        }
        let active = db.read(move |store| store.active_pull_records(agent)).await;
        let is_idle = active.as_ref().is_ok_and(Vec::is_empty);
        match active {
            Ok(records) => {
                for record in records {
                    results.push(self.poll(&record).await);
                }
            }
            Err(error) => results.push(Err(error)),
        }
        let mut faults: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        faults.dedup();
        for fault in faults.iter().filter(|fault| !self.faults.contains(fault)) {
            pulls.chat.log(format!("cannot follow a pull request: {fault}"));
        }
        self.faults = faults;
        if is_idle {
            self.teller.forget();
        }
        !is_idle || !self.faults.is_empty()
    }

    /// None during a turn, whose end may change everything, and where no forge is to be asked.
    async fn resting(&self, record: &PullRecord) -> Result<Option<Conversation>> {
        let (context, id) = (self.pulls.context(), record.conversation);
        let conversation = context.db.read(move |store| store.conversation(id)).await?;
        let has_forge =
            |it: &Conversation| context.upstream(it).is_some_and(|it| it.has_pull_requests());
        Ok(conversation.filter(|it| has_forge(it) && !context.is_in_turn(id)))
    }

    /// Looks once for a pull request that another host has opened. The answer that had its link
    /// says who asked for it.
    async fn adopt(&self, branch: &PushedBranch) -> Result<()> {
        let pulls = &self.pulls;
        let mut record = PullRecord::new(branch.conversation, &branch.branch, pulls.chat.agent);
        let Some(conversation) = self.resting(&record).await? else { return Ok(()) };
        let Some(thread) = conversation.thread else { return Ok(()) };
        let found = pulls.repository(&conversation, Urgency::Poll).await?.find(branch).await?;
        if let Some(pull) = &found {
            let posts = self.teller.own_posts(thread).await?;
            let link = format!("{} (", pull.item.url);
            let mut with_link = posts.iter().filter(|post| post.text.contains(&link));
            record.asker = with_link.find_map(Chain::of).map_or(record.asker, |chain| chain.origin);
            record.reported = Some(branch.tip.clone());
        }
        let _writing = pulls.writing.lock().await;
        match (pulls.record(branch.conversation, &branch.branch).await?, found) {
            (Some(_), _) => Ok(()),
            (None, Some(pull)) => pulls.follow(&mut record, &pull).await,
            (None, None) => pulls.store(&record).await,
        }
    }

    async fn poll(&mut self, listed: &PullRecord) -> Result<()> {
        let pulls = self.pulls.clone();
        let Some(conversation) = self.resting(listed).await? else { return Ok(()) };
        let Some(thread) = conversation.thread else { return Ok(()) };
        let repository = &*pulls.repository(&conversation, Urgency::Poll).await?;
        let branches = pulls.branches(conversation.id).await?;
        let branch = branches.iter().find(|it| it.branch == listed.branch);
        if let Some(branch) = branch.filter(|_| listed.intent.is_some()) {
            pulls.resume(repository, branch).await?;
        }
        let Some(record) = pulls.record(conversation.id, &listed.branch).await? else {
            return Ok(());
        };
        let Some(id) = record.following else { return Ok(()) };
        let pull = &repository.pull(id).await?;
        let watched = Watched { conversation: &conversation, thread, repository, pull };
        if pulls.context().is_in_turn(conversation.id) {
            return Ok(());
        }
        if !pull.is_open() {
            return self.teller.tell_of_end(&watched, &record).await;
        }
        if let Some(branch) = branch.filter(|it| record.reported.as_ref() != Some(&it.tip)) {
            self.tell_of_unreported(&watched, branch, &record).await?;
        }
        self.teller.wake(&watched, branch, record.asker).await
    }

    /// A turn that pushed was cut short, so no answer has told of the commit, and as a rule no
    /// check has judged it.
    async fn tell_of_unreported(
        &mut self,
        &Watched { conversation, thread, repository, pull }: &Watched<'_>,
        branch: &PushedBranch,
        record: &PullRecord,
    ) -> Result<()> {
        let mark = wake_up::mark(thread, pull, &format!("holds/{}", branch.tip));
        if !self.teller.is_untold(thread, mark).await? {
            return Ok(());
        }
        repository.advance(pull, branch).await?;
        let catalog = self.pulls.context().catalog.current();
        let workspace =
            catalog.workspaces.iter().find(|it| Some(&it.name) == conversation.workspace.as_ref());
        let mut verdict = record.verdict.clone().filter(|verdict| verdict.commit == branch.tip);
        if let (None, Some(command)) = (&verdict, workspace.and_then(|it| it.project.check.clone()))
        {
            let finding = Finding::NotRun(
                "the turn that pushed it was cut short, or could not reach the forge".into(),
            );
            let unchecked =
                verdict.insert(Verdict { command, commit: branch.tip.clone(), finding });
            let comment = signed(&unchecked.report(), &self.pulls.chat.name());
            repository.comment(Subject::Pull(pull.item.id), &comment).await?;
            let _writing = self.pulls.writing.lock().await;
            if let Some(record) = self.pulls.record(conversation.id, &branch.branch).await? {
                self.pulls.store(&PullRecord { verdict: verdict.clone(), ..record }).await?;
            }
        }
        let report = verdict.map(|it| format!("\n\n{}", it.report())).unwrap_or_default();
        self.teller.notify(thread, mark, announcement(pull, branch) + &report).await;
        Ok(())
    }
}
