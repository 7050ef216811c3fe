//! What a turn can do with its conversation's worker.

use tokio::sync::{mpsc, watch};

use super::access::{FolderGuard, TurnGuard};
use super::destination::Destination;
use super::error::WorkerError;
use super::events::SteeringMessage;
use super::exchange::FileExchange;
use super::factory::ReadyWorker;
use super::setup;
use super::shell::ConversationShell;
use super::spare::Awake;
use super::work_log::{TrafficObserver, WorkReport};
use crate::model::agent::conversation::Conversation;
use crate::model::buzz::prompt;
use crate::model::redaction::Redactor;
use crate::model::{Error, Key, Result};

/// A conversation's worker with a proven session, for one turn.
pub struct Lease {
    pub resumed: bool,
    /// Why a session that should have been resumed was not.
    pub lost: Option<Error>,
    pub(super) destination: Destination,
    pub(super) ready: ReadyWorker,
    pub(super) turn: TurnGuard,
    pub(super) folder: FolderGuard,
    pub(super) _awake: Awake,
}

impl Lease {
    pub fn session(&self) -> &str {
        &self.ready.session
    }

    pub fn conversation(&self) -> &Conversation {
        &self.destination.conversation
    }

    /// What the prompt says of where the turn works.
    pub fn place_in_words(&mut self, is_first: bool) -> String {
        let git = self.ready.worker.launch_spec.git.as_mut();
        let git = git.map(|git| git.take_words(&self.destination.conversation, is_first));
        let folder = &self.ready.worker.launch_spec.launch.workspace;
        let place = prompt::place(self.conversation(), folder, is_first, self.folder.others())
            + &git.unwrap_or_default();
        match is_first {
            true => {
                place
                    + &prompt::project(&self.ready.workspace.project, self.ready.warning.is_some())
            }
            false => place,
        }
    }

    /// The turn's commits name this person.
    pub async fn set_asker(&mut self, name: &str, key: Key) -> Result<()> {
        match &self.ready.worker.launch_spec.git {
            Some(git) => git.set_asker(name, key).await,
            None => Ok(()),
        }
    }

    /// Runs commands where the turn works. It can be used while the turn is executed.
    pub fn shell(&self) -> ConversationShell {
        self.ready.shell.clone()
    }

    /// What the thread is to know of a set-up that failed, and whether its
    /// owner has yet to be told.
    pub async fn setup_warning(&mut self) -> Option<(String, bool)> {
        let ReadyWorker { warning, shell, workspace, .. } = &mut self.ready;
        let warning = warning.take()?;
        Some((warning, setup::tells_owner(&shell.context, &workspace.name).await.unwrap_or(true)))
    }

    /// The way to give the turn messages while it runs. None if its harness takes none.
    pub fn steering(&mut self) -> Option<mpsc::UnboundedSender<SteeringMessage>> {
        let worker = &mut self.ready.worker;
        worker.launch_spec.resolved.harness.steering.as_ref()?;
        Some(worker.steer())
    }

    /// The prompt for `typed`, such as `/compact`, if the harness has announced that command.
    pub async fn command(&mut self, typed: &str) -> Result<Option<String>, WorkerError> {
        self.ready.worker.command(typed).await
    }

    pub fn files(&self) -> FileExchange {
        let worker = &self.ready.worker;
        let launch = &worker.launch_spec.launch;
        let (home, place) = ((&launch.home).into(), (&launch.workspace).into());
        FileExchange { home, place, temporary: worker.temporary.clone() }
    }

    /// Puts a file into the prompt too, if it is an image that the harness takes.
    pub fn show_image(&mut self, mime: &str, bytes: &[u8]) {
        self.ready.worker.show_image(mime, bytes);
    }

    /// Has `observer` shown what passes between the host and the harness in this turn.
    pub fn observe(&mut self, observer: TrafficObserver) {
        self.ready.worker.work.observer = Some(observer);
    }

    /// Knows every secret that the host has given the turn's worker.
    pub fn redactor(&self) -> Redactor {
        self.ready.worker.redactor()
    }

    /// The turn's plan and step as they change, and at its end what it spent.
    pub fn follow_work(&mut self) -> watch::Receiver<WorkReport> {
        self.ready.worker.work.follow()
    }
}
