//! A worker's Git: its author, and the loopback port at which the host serves its `origin`.
//! `docs/git.md` says what users see.

mod endpoint;
mod http;
mod lfs;
mod push;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::endpoint::{Endpoint, OpenTurn};
use super::HostContext;
use super::destination::Destination;
use super::events::TurnEvent;
use crate::checkout::{EndpointAddress, Source, WorkerSettings};
use crate::keeper::{Port, Spec};
use crate::model::agent::conversation::Conversation;
use crate::model::buzz::prompt;
use crate::model::catalog::forge::Upstream;
use crate::model::git::branches::branch_name;
use crate::model::{Context, Key, Result};
use crate::store::files::Scratch;
use crate::task::{self, blocking};

/// What one worker's Git is given. The port is served until this is dropped.
pub struct WorkerGit {
    /// The one part of `_scratch` that the worker can read.
    settings: PathBuf,
    variable: (String, String),
    /// None: the conversation has no upstream.
    served: Option<(Arc<Endpoint>, Port)>,
    /// What the model must know of a branch that came with a Move.
    carried: String,
    _scratch: Arc<Scratch>,
    _stops: DropGuard,
}

impl WorkerGit {
    /// `place` must be there, with no worker in it. Only after a Move is the upstream asked.
    pub(super) async fn start(
        context: &Arc<HostContext>,
        destination: &Destination,
        place: &Path,
        tracker: &TaskTracker,
    ) -> Result<Self> {
        let conversation = &destination.conversation;
        let host = context.clone();
        let scratch = Arc::new(blocking("making a folder", move || host.scratch()).await?);
        let stop = CancellationToken::new();
        let stops = stop.clone().drop_guard();
        let mut settings = WorkerSettings {
            folder: scratch.path().join("git"),
            author: conversation.agent_name.clone(),
            place: place.into(),
            git_folders: destination.git_folders.clone(),
            endpoint: None,
        };
        let (mut served, mut carried) = (None, String::new());
        if let Some(upstream) = context.upstream(conversation)
            && let Some((source, replaces)) = mirrored(context, destination, &upstream, place)
        {
            let folder = scratch.path().join("origin");
            let branch = own_branch(conversation);
            let origin =
                context.checkouts.origin(&source, &upstream, conversation.agent, &branch, &folder);
            let (context, scratch) = (context.clone(), scratch.clone());
            let endpoint =
                Endpoint::new(context, conversation, origin, scratch, stop, tracker.clone());
            if !destination.is_new {
                carried =
                    Box::pin(endpoint.bring_carried_branch(destination.source.as_ref(), place))
                        .await?;
            }
            let (port, pending) = Port::any()?;
            let url = format!("http://127.0.0.1:{}{}", port.number(), http::REPOSITORY);
            let authorization = endpoint.authorization.clone();
            settings.endpoint = Some(EndpointAddress { url, authorization, replaces });
            task::spawn("a worker's Git endpoint", http::serve(endpoint.clone(), pending));
            served = Some((endpoint, port));
        }
        let (folder, variable) = (settings.folder.clone(), settings.variable());
        blocking("writing Git's settings", move || settings.write()).await?;
        Ok(Self { settings: folder, variable, served, carried, _scratch: scratch, _stops: stops })
    }

    pub(super) fn add_to(&self, spec: &mut Spec) {
        let (name, value) = self.variable.clone();
        spec.env.retain(|(known, _)| *known != name);
        spec.env.push((name, value.into()));
        spec.sandbox.get_or_insert_default().read.push(self.settings.clone());
        self.served.iter().for_each(|(_, port)| spec.serve(port.clone()));
    }

    /// Whether the conversation has just come with a Move.
    pub(super) fn was_carried(&self) -> bool {
        !self.carried.is_empty()
    }

    /// Ends a fetch or a push that is under way, and takes no more.
    pub(super) fn stop(&self) {
        self.served.iter().for_each(|(endpoint, _)| endpoint.stop.cancel());
    }

    /// Commits name this person from now on.
    pub(super) async fn set_asker(&self, name: &str, key: Key) -> Result<()> {
        let file = WorkerSettings::asker_file(&self.settings);
        let written = tokio::fs::write(file, WorkerSettings::trailer(name, key)).await;
        written.context("cannot note who asked")
    }

    /// Pushes are taken, and can ask for approval by `events`, until the result is dropped.
    pub(super) fn open_turn(&self, events: &mpsc::Sender<TurnEvent>) -> Option<OpenTurn> {
        self.served.as_ref().map(|(endpoint, _)| endpoint.open_turn(events.clone()))
    }

    /// What the prompt says of publishing. The note on a Move is given once.
    pub(super) fn take_words(&mut self, conversation: &Conversation, is_first: bool) -> String {
        let how = (self.served.as_ref().filter(|_| is_first))
            .map(|(endpoint, _)| prompt::publishing(conversation, endpoint.origin.branch()));
        how.unwrap_or_default() + &std::mem::take(&mut self.carried)
    }
}

/// A conversation that works in place has a branch too, though only upstream.
fn own_branch(conversation: &Conversation) -> String {
    let named = || branch_name(&conversation.agent_name, &conversation.id.to_string());
    conversation.branch.clone().unwrap_or_else(named)
}

/// The repository whose mirror lends its objects, and the URL that `place` has for `origin`.
fn mirrored(
    context: &HostContext,
    destination: &Destination,
    upstream: &Upstream,
    place: &Path,
) -> Option<(Source, String)> {
    match &destination.source {
        Some(source) => Some((source.clone(), context.checkouts.mirror_url(source, place))),
        None => upstream.url().map(|url| (Source::Url(url.clone()), url.to_string())),
    }
}
