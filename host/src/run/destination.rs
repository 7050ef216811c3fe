//! Which conversation a turn belongs to, and where that conversation works.

use std::path::PathBuf;
use std::sync::Arc;

use crate::checkout;
use crate::model::agent::conversation::{Conversation, ConversationId};
use crate::model::agent::selection::Run;
use crate::model::text::line;
use crate::model::{Key, Name};
use crate::relay::channels::Channel;
use crate::store::now;

/// Characters that are kept of a conversation's first message, and of its channel's name.
const TOPIC_LIMIT: usize = 80;

/// The conversation that a turn is for.
#[derive(Clone)]
pub struct Destination {
    /// A new one has no files yet, and takes the id of the spare if it is given one.
    pub conversation: Conversation,
    /// The turn's tools can read other channels than the thread's.
    pub reaches_all: bool,
    /// The people behind the turn's messages. Empty if they are not known.
    pub askers: Vec<Key>,
    /// The owner wrote each of them, and no agent or reviewer on their behalf.
    pub is_owners_own: bool,
    /// The thread's latest conversation, if that was another, since its workspace was.
    pub left: Option<ConversationId>,
    pub(super) is_new: bool,
    /// Its repository takes pull requests, so its harness is given the tools for them.
    pub(super) has_pull_requests: bool,
    /// With the conversation's workspace, which a channel may have in place of the selection's.
    pub(super) run: Arc<Run>,
    /// What its checkout is a clone of.
    pub(super) source: Option<checkout::Source>,
    /// In place: the repository's Git folders that lie outside it.
    pub(super) git_folders: Vec<PathBuf>,
}

impl Destination {
    /// Notes what lists show of it. `first_words` count only for a new one.
    pub fn describe(&mut self, channel: Option<&Channel>, first_words: &str) {
        let conversation = &mut self.conversation;
        if let Some(channel) = channel {
            conversation.is_dm = channel.dm;
            conversation.channel_name = (!channel.dm).then(|| line(&channel.name, TOPIC_LIMIT));
        }
        if self.is_new {
            conversation.topic = line(first_words, TOPIC_LIMIT);
        }
    }

    /// A new conversation with no thread, in the workspace of `run`.
    pub(super) fn new(agent: Key, agent_name: Name, run: Arc<Run>) -> Self {
        let workspace = run.selection.workspace.clone();
        let found =
            workspace.as_ref().map_or(checkout::Place::Own, |_| checkout::place(&run.workspace));
        let place = found.recorded();
        let (source, git_folders) = match found {
            checkout::Place::Own | checkout::Place::Shared(_) => (None, vec![]),
            checkout::Place::InPlace { git_folders, .. } => (None, git_folders),
            checkout::Place::Checkout(source) => (Some(source), vec![]),
        };
        let conversation = Conversation {
            id: ConversationId::from([0; 5]),
            agent,
            agent_name,
            thread: None,
            is_dm: false,
            channel_name: None,
            topic: String::new(),
            workspace,
            place,
            branch: None,
            reached_all: false,
            began: now(),
            used: now(),
        };
        Self {
            conversation,
            reaches_all: false,
            askers: vec![],
            is_owners_own: false,
            left: None,
            has_pull_requests: false,
            is_new: true,
            run,
            source,
            git_folders,
        }
        .with_new_id()
    }

    /// The first of `earlier` that works in the same place, if one does. The latest comes first.
    pub(super) fn or_earlier(self, earlier: &[Conversation]) -> Self {
        let Conversation { workspace, place, .. } = &self.conversation;
        let is_here = |it: &&Conversation| it.workspace == *workspace && it.place == *place;
        let left = earlier.first().filter(|latest| !is_here(latest)).map(|latest| latest.id);
        match earlier.iter().find(is_here).cloned() {
            Some(conversation) => Self { conversation, left, is_new: false, ..self },
            None => Self { left, ..self },
        }
    }

    /// A new conversation that is otherwise the same.
    pub(super) fn with_new_id(mut self) -> Self {
        self.conversation.began = now();
        self.with_id(rand::random::<[u8; 5]>().into())
    }

    pub(super) fn with_id(mut self, id: ConversationId) -> Self {
        self.conversation.id = id;
        self.conversation.branch = self.conversation.first_branch();
        Self { is_new: true, ..self }
    }

    /// Whether a worker that was made for one would do for the other, if both are new.
    pub(super) fn has_workspace_of(&self, other: &Self) -> bool {
        self.run.workspace == other.run.workspace
            && self.has_pull_requests == other.has_pull_requests
            && self.conversation.place == other.conversation.place
    }
}
