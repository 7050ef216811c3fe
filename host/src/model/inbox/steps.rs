//! What the inbox takes, and what it asks its driver to do.

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;
use uuid::Uuid;

use super::event::{HeardEvents, Recalled};
use super::meaning::Listener;
use super::records::{InboxChange, Mention};
use crate::model::agent::question::{Question, QuestionReply};
use crate::model::agent::status::TurnWait;
use crate::model::agent::turn::{Decision, TurnEnd};
use crate::model::buzz::message::Thread;
use crate::model::buzz::news::News;
use crate::model::buzz::observer::{ControlFrame, ControlStatus};
use crate::model::buzz::post::{Chain, Draft};
use crate::model::catalog::limits::Limits;
use crate::model::catalog::network::NetworkRefusal;
use crate::model::schedule::Schedules;
use crate::model::{Digest, Error, Key, Result, Seconds};

/// Signs the agent's posts.
pub trait Signer {
    type Event: Clone;

    fn sign(&self, draft: &Draft, at: Seconds) -> Self::Event;
    fn id(event: &Self::Event) -> EventId;
}

/// All that can happen to an inbox.
#[derive(Clone, Debug)]
pub enum InboxInput {
    /// The agent's channels, as the relay has just listed them.
    Joined(JoinedChannels),
    /// The link is down. Every subscription and catch-up has ended, and `Joined` follows its return.
    Disconnected,
    /// Live delivery may have missed events of this channel.
    Gap(Uuid),
    /// Answers [`InboxEffect::FindMentions`] with the stamp of each channel's newest mention.
    /// None: the relay would not say.
    MentionsFound(Option<Vec<(Uuid, Seconds)>>),
    /// Events that the relay has just pushed, in the order in which they came.
    Live {
        channel: Uuid,
        heard: HeardEvents,
        recalled: Recalled,
    },
    /// The stored events of a [`CatchUp`], in any order. `newest` is the latest stamp that it
    /// met, also among the events that were left out.
    CaughtUp {
        catch_up: CatchUp,
        heard: HeardEvents,
        recalled: Recalled,
        newest: Option<Seconds>,
    },
    CatchUpFailed(CatchUp, Error),
    Turn(Thread, TurnInput),
    /// Something has happened outside Buzz. `was_posted` is from [`News::was_posted`].
    News {
        news: News,
        was_posted: bool,
    },
    /// The owner has signed this. `was_heard` says that the [`Records`](super::Records) have an
    /// outcome for it.
    Control {
        frame: ControlFrame,
        was_heard: bool,
    },
    /// The owner's schedules: the first input, and again whenever they change.
    Schedules(Schedules),
    /// Answers [`InboxEffect::FindNames`].
    Named(u64, Vec<Key>),
    /// Answers [`InboxEffect::Send`].
    Sent(u64, Delivery),
    /// The catalog has changed, so the cause of a hold may be gone.
    CatalogChanged(Limits),
    /// Another run takes the turns that begin from now on.
    RunReplaced(Box<Listener>),
    /// The agent stops once no turn runs, and in so many seconds at the latest. None: it goes on after all.
    Draining(Option<Seconds>),
    /// The run is over, and its turns have been dropped. From here on the inbox only sends.
    Stopped,
    /// The time that [`Inbox::wake_at`](super::Inbox::wake_at) named has come.
    Tick,
}

/// Where an agent is a member, and under which name.
#[derive(Clone, Debug)]
pub struct JoinedChannels {
    /// Each channel, and whether it is a DM.
    pub channels: Vec<(Uuid, bool)>,
    pub venues: Venues,
    pub display_name: Option<String>,
    /// It is time to query every channel for what live delivery missed.
    pub is_recheck: bool,
}

/// Which of the agent's channels are forums, and where it may not post.
#[derive(Clone, Debug, Default)]
pub struct Venues {
    pub forums: BTreeSet<Uuid>,
    /// The channels in which it is only a guest, with their names.
    pub muted: BTreeMap<Uuid, String>,
}

/// What a running turn tells the inbox.
#[derive(Clone, Debug)]
pub enum TurnInput {
    /// What it needs before it can begin, or None once it has that.
    Waits(Option<TurnWait>),
    /// The harness is about to be prompted in this session, and given these messages.
    Prompted {
        session: String,
        binding: Digest,
        is_fresh: bool,
        given: Vec<EventId>,
    },
    /// Something that the thread should know.
    Notice(String),
    /// The same, and its owner is tagged.
    NoticeForOwner(String),
    /// One of its programs was refused a connection.
    NetworkRefused(NetworkRefusal),
    /// It wants to use a tool, and waits for [`InboxEffect::AllowTools`].
    ToolsBegun,
    /// It waits for the owner to approve what this text describes, whatever was approved before.
    ApprovalAsked(String),
    /// Its harness waits for leave to use the tool that this text describes.
    ToolAsked(String),
    /// What is stored as [`ThreadState::approved_askers`](super::ThreadState::approved_askers).
    ApprovedAskers(BTreeSet<Key>),
    QuestionAsked(Question),
    /// Its harness no longer waits for the answer.
    QuestionWithdrawn,
    /// Its harness can take a message in the middle of the turn. It comes before `Prompted`.
    Steerable,
    /// Answers [`InboxEffect::Steer`], unless the turn is cut off first.
    Steered {
        mention: EventId,
        is_taken: bool,
    },
    /// One of the host's tools writes in Buzz, and waits for [`InboxEffect::ToolPosted`].
    ToolPost {
        call: u64,
        draft: Box<Draft>,
    },
    /// It asks to be woken later, and waits for [`InboxEffect::ToolPosted`].
    WakeLater {
        call: u64,
        minutes: u64,
        note: String,
    },
    Ended(TurnEnd),
}

/// The relay's last word on a post.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Accepted,
    /// Its stamp is too old for the relay, which does not have it.
    Expired,
    /// The relay no longer has the thread that it is in, and does not have the post.
    Orphaned,
    /// It refers to a file that the agent may not read. With the relay's words.
    FileRefused(String),
    Rejected(String),
}

/// What one input led to. The changes are stored in one transaction, and only then are the
/// effects carried out.
pub struct InboxStep<E> {
    pub changes: Vec<InboxChange<E>>,
    pub effects: Vec<InboxEffect<E>>,
}

impl<E> Default for InboxStep<E> {
    fn default() -> Self {
        Self { changes: Vec::new(), effects: Vec::new() }
    }
}

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq)]
pub enum InboxEffect<E> {
    /// Ask which channels have messages since then that tag the agent: all of them, or the newest.
    FindMentions {
        since: Seconds,
        wants_all: bool,
    },
    /// Subscribe to a channel and read it, in place of any catch-up of it that is under way.
    CatchUp(CatchUp),
    /// The agent has left this channel.
    Unsubscribe(Uuid),
    StartTurn(TurnOrder),
    /// End the thread's turn. It still reports [`TurnInput::Ended`].
    CancelTurn(Thread),
    /// The relay has the record that the turn uses tools.
    AllowTools(Thread),
    /// Answers the earliest [`TurnInput::ApprovalAsked`] that has no answer yet.
    Decide(Thread, Decision),
    /// Answers [`TurnInput::ToolAsked`].
    DecideTool(Thread, Decision),
    /// Answers [`TurnInput::QuestionAsked`].
    AnswerQuestion(Thread, QuestionReply),
    /// Give this mention to the thread's running turn.
    Steer(Thread, EventId),
    /// Answers [`TurnInput::ToolPost`] with the id of the event, or [`TurnInput::WakeLater`] with
    /// the alarm's mark.
    ToolPosted {
        thread: Thread,
        call: u64,
        result: Result<EventId>,
    },
    /// Tell the owner's client what has come of its order.
    AnswerControl(ControlFrame, ControlStatus),
    /// Pass this order for another model on to the agent's slot.
    SwitchModel(ControlFrame, String),
    /// Find the channel's members whom `text` names with an `@`, and whom `asker` may wake.
    FindNames {
        post: u64,
        channel: Uuid,
        asker: Key,
        text: String,
    },
    /// Send until there is a [`Delivery`]. A patient post is tried again when the relay rejects it.
    Send {
        post: u64,
        event: E,
        is_patient: bool,
    },
    /// Send the owner a DM from the host, once for each occasion.
    TellOwner {
        occasion: String,
        text: String,
    },
    /// The owner has shut the agent down, or with an error its harness has left the selection.
    EndRun(Option<Error>),
    Log(String),
}

/// One reading of a channel's stored events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CatchUp {
    pub channel: Uuid,
    /// The oldest stamp to read.
    pub since: Seconds,
    /// Read reactions too, since the agent's own are part of its record.
    pub is_deep: bool,
    /// Someone may be waiting there, so it goes before other catch-ups at the relay's rate limit.
    pub is_urgent: bool,
    /// Tells it from an earlier reading of the channel.
    pub(super) number: u64,
    pub(super) began: Seconds,
    /// The oldest stamp of a message that may still be answered.
    pub(super) from: Seconds,
}

/// The mentions that one turn answers.
#[derive(Clone, Debug, PartialEq)]
pub struct TurnOrder {
    /// Where it posts.
    pub thread: Thread,
    /// Whose session, home and place of work it has: see [`Mention::conversation`].
    pub conversation: Thread,
    /// Oldest first.
    pub mentions: Vec<Mention>,
    /// What the turn's posts carry. Its origin's rights are the turn's.
    pub chain: Chain,
}
