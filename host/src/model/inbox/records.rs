//! What the inbox keeps on disk, and the changes that a step makes to it.

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use crate::model::agent::outcome::{Outcome, Stage};
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Edit, Message, Thread};
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Draft};
use crate::model::buzz::prompt::HISTORY_MESSAGES;
use crate::model::catalog::network::HostRule;
use crate::model::schedule::Agenda;
use crate::model::{Digest, Key, Seconds};

/// Mentions in one turn.
pub const BATCH_LIMIT: usize = 50;
/// How far the host's clock may be set back unnoticed. [`Cursor::DRIFT`] allows for that much.
pub(super) const CLOCK_TOLERANCE: Seconds = 60;
/// Turns in a row that a session may fail before it is replaced.
const SESSION_FAILURES: u32 = 2;
/// The root, the replies that a turn reads, and its mentions.
const SEEN_LIMIT: usize = 1 + HISTORY_MESSAGES + BATCH_LIMIT;

/// All that an inbox is rebuilt from, after a stop or a crash.
pub struct StoredInbox<E> {
    pub cursor: Cursor,
    pub channels: BTreeMap<Uuid, ChannelCursor>,
    /// The unsettled ones, in the order in which they were heard.
    pub mentions: Vec<Mention>,
    /// Those that the relay has yet to accept, in order.
    pub posts: Vec<Post<E>>,
    pub agenda: Agenda,
}

impl<E> StoredInbox<E> {
    /// Whether it has posts, or turns that were cut off and may need a notice.
    pub fn has_more_to_send(&self) -> bool {
        !self.posts.is_empty() || self.mentions.iter().any(Mention::is_running)
    }

    /// Where another host must begin to read, so that it finds all that this one has not settled.
    pub fn handover(&self, now: Seconds) -> Cursor {
        let channels = || self.channels.values();
        let heard =
            channels().map(|it| if it.is_ahead(now) { self.cursor.since } else { it.heard });
        let owed = self.mentions.iter().map(|mention| mention.at);
        Cursor {
            since: self.cursor.since,
            heard: heard.fold(self.cursor.heard, Seconds::min),
            owed: owed.chain(channels().filter_map(|it| it.owed)).chain(self.cursor.owed).min(),
            has_baseline: false,
        }
    }
}

/// How far an agent has read one channel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelCursor {
    /// Whatever the relay had by this time, on the host's clock, has been heard.
    pub heard: Seconds,
    /// The oldest mention that an earlier host had heard and not settled.
    pub owed: Option<Seconds>,
    /// The stamp of the newest event that a catch-up found, by which busy channels are read first.
    pub newest: Option<Seconds>,
}

impl ChannelCursor {
    /// Whether it lies in the future, so that a wrong clock has set it or is reading it.
    pub(super) fn is_ahead(&self, now: Seconds) -> bool {
        self.heard > now + CLOCK_TOLERANCE
    }
}

/// A message that the agent is to answer, with the person on whose behalf it asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub message: Message,
    pub chain: Chain,
}

/// How far an [`Ask`] has come. Its text stays on disk until its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub id: EventId,
    pub thread: Thread,
    /// Its stamp. For one stamped ahead, when it was heard, but at most [`Cursor::DRIFT`] earlier.
    pub at: Seconds,
    /// This and `chain` are stored once, in the [`Ask`].
    #[serde(skip_serializing)]
    pub author: Key,
    #[serde(skip_serializing)]
    pub chain: Chain,
    pub stage: Stage,
    /// Its turns that ended in a passing fault.
    pub faults: u32,
    pub crashes: u32,
    /// Its turns that the provider refused for its quota, naming no end.
    #[serde(default)]
    pub refusals: u32,
    /// Those of them after which the provider served another turn.
    #[serde(default)]
    pub lone_refusals: u32,
    pub told_of_hold: bool,
    /// The stamp and id of the edit that its text is from.
    pub edit: Option<(Seconds, EventId)>,
    /// Set while the turn that it was taken back from is being ended.
    pub withdrawal: Option<Withdrawal>,
    /// Its thread belongs to its DM's conversation.
    #[serde(default)]
    pub is_of_dm: bool,
    /// Its text, if that is the owner's and has the form of a slash command.
    #[serde(default)]
    pub command: Option<String>,
    /// The time that it wakes the agent for.
    #[serde(default)]
    pub occasion: Option<Occasion>,
}

impl Mention {
    pub fn new(ask: &Ask, at: Seconds) -> Self {
        Self {
            id: ask.message.id,
            thread: ask.message.thread(),
            at,
            author: ask.message.author,
            chain: ask.chain,
            stage: Stage::Waiting,
            faults: 0,
            crashes: 0,
            refusals: 0,
            lone_refusals: 0,
            told_of_hold: false,
            edit: None,
            withdrawal: None,
            is_of_dm: false,
            command: None,
            occasion: None,
        }
    }

    /// The thread that names its conversation: its own, or its DM's top level.
    pub fn conversation(&self) -> Thread {
        if self.is_of_dm { Thread::top_level(self.thread.channel) } else { self.thread }
    }

    /// An edit never gives a command.
    pub(super) fn note_edit(&mut self, edit: &Edit) {
        self.edit = Some((edit.at, edit.id));
        self.command = None;
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::UsingTools)
    }

    /// The id of the event that has its latest text.
    pub fn revision(&self) -> EventId {
        self.edit.map_or(self.id, |(_, id)| id)
    }
}

/// Why a mention is no longer to be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Withdrawal {
    Cancelled,
    Deleted,
}

/// A signed event on its way to the relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post<E> {
    pub number: u64,
    pub draft: Draft,
    pub event: E,
}

/// What an agent keeps of a thread between turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadState {
    pub session: Option<ThreadSession>,
    /// Turns in a row that agents asked for.
    pub streak: u64,
    /// Those in whose turns the owner has approved every tool.
    #[serde(default)]
    pub approved_askers: BTreeSet<Key>,
}

/// A thread's ACP session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadSession {
    pub id: String,
    /// A hash of all that the session was opened under. Under anything else it is not resumed.
    pub binding: Digest,
    /// The latest messages that it was given in turns that it finished. An edited message is
    /// here by the id of its edit.
    pub seen: Vec<EventId>,
    /// Turns in a row that failed in it.
    pub failures: u32,
    /// Its last turn began, and did not end in an answer.
    #[serde(default)]
    pub is_unfinished: bool,
}

/// One change to a [`ThreadState`].
#[derive(Clone, Debug, PartialEq)]
pub enum ThreadChange {
    Streak(u64),
    ToolsApproved(Key),
    /// A turn begins in this session, which is new or resumed.
    SessionOpened {
        id: String,
        binding: Digest,
    },
    /// The turn ended in an answer, and its session has been given these messages.
    SessionAnswered {
        given: Vec<EventId>,
    },
    SessionFailed,
    /// The session's only turn did nothing worth remembering, or its last was taken back.
    SessionDropped,
}

impl ThreadState {
    pub fn apply(&mut self, thread: Thread, change: ThreadChange) {
        match (change, &mut self.session) {
            (ThreadChange::Streak(streak), _) => self.streak = streak,
            (ThreadChange::ToolsApproved(asker), _) => _ = self.approved_askers.insert(asker),
            (ThreadChange::SessionOpened { id, binding }, Some(known))
                if known.id == id && known.binding == binding =>
            {
                known.is_unfinished = true
            }
            (ThreadChange::SessionOpened { id, binding }, session) => {
                *session = Some(ThreadSession {
                    id,
                    binding,
                    seen: vec![],
                    failures: 0,
                    is_unfinished: true,
                })
            }
            (ThreadChange::SessionAnswered { given }, Some(session)) => {
                session.failures = 0;
                session.is_unfinished = false;
                session.seen.retain(|id| !given.contains(id));
                session.seen.extend(given);
                // The root is read however long the thread grows, so it is never forgotten.
                while session.seen.len() > SEEN_LIMIT {
                    session.seen.remove(usize::from(session.seen[0] == thread.root));
                }
            }
            (ThreadChange::SessionFailed, Some(session)) => {
                session.failures += 1;
                self.session.take_if(|session| session.failures >= SESSION_FAILURES);
            }
            (ThreadChange::SessionDropped, session) => *session = None,
            (ThreadChange::SessionAnswered { .. } | ThreadChange::SessionFailed, None) => {}
        }
    }
}

/// One change to what is stored. A step's changes are one transaction.
#[derive(Clone, Debug, PartialEq)]
pub enum InboxChange<E> {
    /// A new mention. It replaces any earlier judgement of the message.
    Asked(Box<Ask>, Mention),
    Mention(Mention),
    /// A mention's new text.
    Edited(EventId, String),
    Settled(EventId, Outcome),
    /// A message that gets no turn.
    Judged(Box<Message>, Outcome),
    /// The relay has this message by the agent.
    Said(EventId),
    Post(Post<E>),
    Unpost(u64),
    Thread(Thread, ThreadChange),
    /// Forgets the sessions of one thread, or with no root of a whole channel.
    Rotate {
        channel: Uuid,
        root: Option<EventId>,
    },
    /// The owner has opened this host for the agent.
    Allowed(HostRule),
    Agenda(Box<Agenda>),
    /// The host is to tell the owner this in a DM, once for each `occasion`.
    OwnerNotice {
        occasion: String,
        text: String,
    },
    Cursor(Cursor),
    /// None: the agent has left the channel.
    ChannelCursor(Uuid, Option<ChannelCursor>),
}

impl<E> InboxChange<E> {
    /// Whether it must outlast a power cut before the step's effects are carried out. Losing any
    /// other change costs only a longer catch-up, a fresh session or sending the same event again.
    pub fn must_be_synced(&self) -> bool {
        match self {
            Self::Asked(..) | Self::Mention(_) | Self::Edited(..) => true,
            Self::Post(_) | Self::Rotate { .. } | Self::Allowed(_) => true,
            Self::Agenda(_) | Self::OwnerNotice { .. } => true,
            Self::Judged(_, outcome) => matches!(outcome, Outcome::Obeyed(_)),
            Self::Settled(..) | Self::Said(_) | Self::Unpost(_) | Self::Thread(..) => false,
            Self::Cursor(_) | Self::ChannelCursor(..) => false,
        }
    }
}
