//! Buzz's chat messages: reading them, writing them and asking for them.

use nostr::{Alphabet, Event, EventBuilder, EventId, Filter, Kind, SingleLetterTag, Tag, TagKind};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{Attestation, Key, Seconds};

/// The kinds of event that Beehive shares with Buzz, by Buzz's numbers.
pub mod kind {
    pub const PROFILE: u16 = 0;
    pub const DELETION: u16 = 5;
    pub const REACTION: u16 = 7;
    pub const MESSAGE: u16 = 9;
    pub const WRAP: u16 = 1059;
    pub const ADMITTED: u16 = 8000;
    pub const EXPELLED: u16 = 8001;
    pub const ARCHIVED: u16 = 8002;
    pub const UNARCHIVED: u16 = 8003;
    pub const ADD_TO_CHANNEL: u16 = 9000;
    pub const REMOVE_FROM_CHANNEL: u16 = 9001;
    pub const DELETE_MESSAGE: u16 = 9005;
    pub const CREATE_CHANNEL: u16 = 9007;
    pub const ADMIT: u16 = 9030;
    pub const EXPEL: u16 = 9031;
    pub const ARCHIVE: u16 = 9035;
    pub const UNARCHIVE: u16 = 9036;
    pub const AGENT_PROFILE: u16 = 10100;
    pub const ARCHIVED_LIST: u16 = 13535;
    pub const PRESENCE: u16 = 20001;
    pub const TYPING: u16 = 20002;
    pub const OBSERVER: u16 = 24200;
    /// NIP-51's named list of keys. Beehive's records that other keys must read have this kind,
    /// since a relay may serve [`APP_DATA`] only to its author.
    pub const SHARED_RECORD: u16 = 30000;
    pub const APP_DATA: u16 = 30078;
    pub const MEMORY: u16 = 30174;
    pub const MANAGED_AGENT: u16 = 30177;
    pub const CHANNEL: u16 = 39000;
    pub const CHANNEL_MEMBERS: u16 = 39002;
    pub const RICH_MESSAGE: u16 = 40002;
    pub const EDIT: u16 = 40003;
    pub const OPEN_DM: u16 = 41010;
    pub const ADDED: u16 = 44100;
    pub const REMOVED: u16 = 44101;
    pub const TURN_USAGE: u16 = 44200;
    pub const FORUM_POST: u16 = 45001;
    pub const FORUM_COMMENT: u16 = 45003;
}

/// The tag that names an event's channel.
pub const CHANNEL_TAG: SingleLetterTag = SingleLetterTag::lowercase(Alphabet::H);

/// The tag that `beehive ask` and the interface put on each message, so that the same words within
/// a second are two events. A thread that they begin in a DM is a conversation of its own.
pub const NONCE: &str = "nonce";

const MESSAGES: [u16; 4] =
    [kind::MESSAGE, kind::RICH_MESSAGE, kind::FORUM_POST, kind::FORUM_COMMENT];

/// A chat message in a channel, or a post or comment in a forum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub id: EventId,
    pub author: Key,
    pub channel: Uuid,
    /// The message's own id when it begins a thread.
    pub root: EventId,
    pub parent: Option<EventId>,
    pub mentions: Vec<Key>,
    /// As its author stamped it.
    pub at: Seconds,
    pub text: String,
    /// The author's owner, when the message carries that owner's valid word for it.
    pub attested_by: Option<Key>,
    pub tags: Vec<Vec<String>>,
}

/// About the memory that a `T` takes with this text and these values of tags.
pub fn weight<'a, T>(text: &str, values: impl Iterator<Item = &'a String>) -> usize {
    let tags = values.map(|value| size_of::<String>() + value.len());
    size_of::<T>() + text.len() + tags.sum::<usize>()
}

/// A top-level message and its replies, or the top level of a DM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub channel: Uuid,
    pub root: EventId,
}

impl Thread {
    /// A DM's top level counts as one thread, which no message began. It also names the DM's
    /// conversation.
    pub fn top_level(channel: Uuid) -> Self {
        Self { channel, root: EventId::all_zeros() }
    }

    pub fn is_top_level(self) -> bool {
        self == Self::top_level(self.channel)
    }

    /// Hex digits by whose start people can name it.
    pub fn handle(self) -> String {
        if self.is_top_level() { self.channel.simple().to_string() } else { self.root.to_hex() }
    }
}

impl Message {
    /// None for any other kind of event. The signature is the caller's to check.
    pub fn read(event: &Event) -> Option<Self> {
        if !MESSAGES.contains(&event.kind.as_u16()) {
            return None;
        }
        // No message can claim the root that stands for a DM's top level.
        let [root, parent] =
            ["root", "reply"].map(|it| marked(event, it).filter(|id| *id != EventId::all_zeros()));
        let mut mentions = Vec::new();
        for key in keys(event) {
            if !mentions.contains(&key) {
                mentions.push(key);
            }
        }
        let attestation =
            Attestation::on(event).filter(|attestation| covers(&attestation.conditions, event));
        Some(Self {
            id: event.id,
            author: Key(event.pubkey),
            channel: channel_of(event)?,
            // Buzz shows a message with a lone `root` marker outside any thread.
            root: parent.map_or(event.id, |parent| root.unwrap_or(parent)),
            parent,
            mentions,
            at: event.created_at.as_secs(),
            text: event.content.clone(),
            attested_by: attestation.map(|attestation| attestation.owner),
            tags: event.tags.iter().map(|tag| tag.as_slice().to_vec()).collect(),
        })
    }

    pub fn thread(&self) -> Thread {
        Thread { channel: self.channel, root: self.root }
    }

    /// Whether it has the [`NONCE`] tag. Proof of work uses that name too, with a further value.
    pub fn is_by_beehive_client(&self) -> bool {
        self.tags.iter().any(|tag| matches!(&tag[..], [name, _] if name == NONCE))
    }

    /// The first value of each tag called `name`.
    pub fn tag_values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.tags.iter().filter_map(move |tag| value(tag, name))
    }
}

/// A new text for a message. It counts only if both have the same author.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub id: EventId,
    pub target: EventId,
    pub author: Key,
    pub mentions: Vec<Key>,
    pub at: Seconds,
    pub text: String,
}

impl Edit {
    /// None for any other kind of event.
    pub fn read(event: &Event) -> Option<Self> {
        Some(Self {
            id: event.id,
            target: ids(event, "e").next().filter(|_| event.kind.as_u16() == kind::EDIT)?,
            author: Key(event.pubkey),
            mentions: keys(event).collect(),
            at: event.created_at.as_secs(),
            text: event.content.clone(),
        })
    }

    /// The edit as a reply to its target, for the record of what was heard.
    pub fn as_message(&self, thread: Thread) -> Message {
        Message {
            id: self.id,
            author: self.author,
            channel: thread.channel,
            root: thread.root,
            parent: Some(self.target),
            mentions: self.mentions.clone(),
            at: self.at,
            text: self.text.clone(),
            attested_by: None,
            tags: vec![],
        }
    }
}

/// Enough of an id to tell events apart in a log.
pub fn short(id: EventId) -> String {
    hex::encode(&id.as_bytes()[..4])
}

/// Begins a thread. The same text from one author within a second is one event,
/// unless a further tag tells the two apart.
pub fn post(channel: Uuid, text: &str, mentions: &[Key]) -> EventBuilder {
    reply(Thread::top_level(channel), text, mentions)
}

/// Answers the thread's root, as Buzz's own agents do.
pub fn reply(thread: Thread, text: &str, mentions: &[Key]) -> EventBuilder {
    say(thread, false, text, mentions)
}

/// A [`reply`], or at the top level a [`post`], in a channel that may be a forum. A forum has
/// kinds of its own for both.
pub fn say(thread: Thread, is_in_forum: bool, text: &str, mentions: &[Key]) -> EventBuilder {
    let kind = match (is_in_forum, thread.is_top_level()) {
        (false, _) => kind::MESSAGE,
        (true, true) => kind::FORUM_POST,
        (true, false) => kind::FORUM_COMMENT,
    };
    let mentions = mentions.iter().map(|key| Tag::public_key(key.0));
    draft(kind, text).tag(tag("h", [thread.channel])).tags(mentions).tags(under(thread))
}

pub fn typing(thread: Thread) -> EventBuilder {
    draft(kind::TYPING, "").tag(tag("h", [thread.channel])).tags(under(thread))
}

/// The root of the thread in which someone types. None at a channel's top level.
pub fn typed_under(typing: &Event) -> Option<EventId> {
    marked(typing, "root").or_else(|| marked(typing, "reply"))
}

pub fn presence(online: bool) -> EventBuilder {
    draft(kind::PRESENCE, if online { "online" } else { "offline" })
}

pub fn reaction(to: EventId, emoji: &str) -> EventBuilder {
    draft(kind::REACTION, emoji).tag(Tag::event(to))
}

/// Takes back the author's own message or reaction.
pub fn deletion(of: EventId) -> EventBuilder {
    draft(kind::DELETION, "").tag(Tag::event(of))
}

/// The messages of one channel. Buzz delivers nothing live to a filter with two.
pub fn in_channel(channel: Uuid) -> Filter {
    Filter::new().kinds(MESSAGES.map(Kind::from)).custom_tag(CHANNEL_TAG, channel)
}

/// A channel's events of other kinds than messages.
pub fn of_kinds(channel: Uuid, kinds: impl IntoIterator<Item = u16>) -> Filter {
    Filter::new().kinds(kinds.into_iter().map(Kind::from)).custom_tag(CHANNEL_TAG, channel)
}

/// A channel's messages, and their edits and deletions.
pub fn changes_in(channel: Uuid) -> Filter {
    in_channel(channel).kinds([kind::EDIT, kind::DELETION, kind::DELETE_MESSAGE].map(Kind::from))
}

/// The messages and edits that tag `key`, in any channel. Buzz delivers none of them live.
pub fn tagging(key: Key) -> Filter {
    Filter::new().kinds(MESSAGES.map(Kind::from)).kind(Kind::from(kind::EDIT)).pubkey(key.0)
}

/// The replies of a thread. One filter cannot match its root too: see [`root_of`]. For a DM's
/// top level, all of the DM's messages.
pub fn in_thread(thread: Thread) -> Filter {
    let all = in_channel(thread.channel);
    if thread.is_top_level() { all } else { all.event(thread.root) }
}

pub fn root_of(thread: Thread) -> Filter {
    in_channel(thread.channel).id(thread.root)
}

pub fn draft(kind: u16, content: &str) -> EventBuilder {
    EventBuilder::new(Kind::from(kind), content)
}

pub fn tag<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> Tag {
    Tag::custom(TagKind::custom(name), values.into_iter().map(|value| value.to_string()))
}

/// The first value of each of the event's tags called `name`.
pub fn values<'a>(event: &'a Event, name: &'a str) -> impl Iterator<Item = &'a str> {
    event.tags.iter().filter_map(move |tag| value(tag.as_slice(), name))
}

/// The event ids in the event's tags called `name`.
pub fn ids<'a>(event: &'a Event, name: &'a str) -> impl Iterator<Item = EventId> + 'a {
    values(event, name).filter_map(|id| EventId::from_hex(id).ok())
}

/// The keys in the event's `p` tags.
pub fn keys(event: &Event) -> impl Iterator<Item = Key> {
    values(event, "p").filter(|hex| hex.len() == 64).filter_map(|hex| hex.parse().ok())
}

/// Of several `h` tags, Buzz obeys the first.
pub fn channel_of(event: &Event) -> Option<Uuid> {
    values(event, "h").find_map(|id| id.parse().ok())
}

/// The event that an `e` tag marks as `root` or `reply`. Of several, Buzz obeys the last.
pub fn marked(event: &Event, marker: &str) -> Option<EventId> {
    event.tags.iter().rev().find_map(|tag| match tag.as_slice() {
        [name, id, _, mark, ..] if name == "e" && mark == marker => EventId::from_hex(id).ok(),
        _ => None,
    })
}

fn value<'a>(tag: &'a [String], name: &str) -> Option<&'a str> {
    tag.get(1).filter(|_| tag[0] == name).map(String::as_str)
}

fn under(thread: Thread) -> Option<Tag> {
    (!thread.is_top_level()).then(|| tag("e", [&thread.root.to_hex(), "", "reply"]))
}

/// Whether an attestation's NIP-OA conditions allow this event. An unknown one allows nothing.
fn covers(conditions: &str, event: &Event) -> bool {
    let holds = |condition: &str| {
        let number =
            |prefix| condition.strip_prefix(prefix).and_then(|number| number.parse::<u64>().ok());
        let at = event.created_at.as_secs();
        number("kind=") == Some(event.kind.as_u16().into())
            || number("created_at<").is_some_and(|end| at < end)
            || number("created_at>").is_some_and(|start| at > start)
    };
    conditions.is_empty() || conditions.split('&').all(holds)
}

#[cfg(test)]
mod tests {
    use nostr::{Keys, Timestamp};

    use super::*;

    fn read(draft: EventBuilder) -> Option<Message> {
        Message::read(&draft.sign_with_keys(&Keys::generate()).unwrap())
    }

    #[test]
    fn markers_place_a_message_in_its_thread() {
        let [a, b] = [1, 2].map(|byte| EventId::from_byte_array([byte; 32]));
        let place = |markers: &[(EventId, &str)]| {
            let tags = markers.iter().map(|(id, marker)| tag("e", [&id.to_hex(), "", marker]));
            let message = read(post(Uuid::nil(), "hi", &[]).tags(tags)).unwrap();
            message.parent.map(|parent| (message.root, parent)).ok_or(message.root == message.id)
        };
        assert_eq!(place(&[]), Err(true));
        assert_eq!(place(&[(a, "")]), Err(true));
        assert_eq!(place(&[(a, "reply")]), Ok((a, a)));
        assert_eq!(place(&[(a, "root")]), Err(true));
        assert_eq!(place(&[(b, "reply"), (a, "root")]), Ok((a, b)));
    }

    #[test]
    fn a_message_with_odd_tags_can_be_stored_and_read_back() {
        let bee = Key::of(&Keys::generate());
        let odd = [
            tag("p", ["f".repeat(64)]),
            tag("p", [""; 0]),
            tag("h", ["x"]),
            tag("settles", ["1", "2"]),
        ];
        let message = read(post(Uuid::nil(), "hi", &[bee, bee]).tags(odd)).unwrap();
        assert_eq!(message.mentions, [bee]);
        assert_eq!(message.tag_values("settles").collect::<Vec<_>>(), ["1"]);
        assert_eq!(
            serde_json::from_value::<Message>(serde_json::to_value(&message).unwrap()).unwrap(),
            message
        );
    }

    #[test]
    fn only_messages_in_a_channel_are_read() {
        let channel = tag("h", [Uuid::nil()]);
        assert!(read(draft(kind::RICH_MESSAGE, "hi").tag(channel.clone())).is_some());
        assert!(read(draft(kind::EDIT, "hi").tag(channel)).is_none());
        assert!(read(draft(kind::MESSAGE, "hi")).is_none());
    }

    #[test]
    fn an_attestation_counts_for_its_own_subject_and_within_its_conditions() {
        let (owner, agent) = (Keys::generate(), Keys::generate());
        let attested =
            post(Uuid::nil(), "hi", &[]).tag(Attestation::new(&owner, Key::of(&agent)).tag());
        assert_eq!(read(attested.clone()).unwrap().attested_by, None);
        let event =
            attested.custom_created_at(Timestamp::from(100)).sign_with_keys(&agent).unwrap();
        assert_eq!(Message::read(&event).unwrap().attested_by, Some(Key::of(&owner)));
        assert!(covers("kind=9&created_at>99&created_at<101", &event));
        for conditions in
            ["kind=7", "kind=9&created_at<100", "created_at>100", "colour=red", "kind=9&"]
        {
            assert!(!covers(conditions, &event), "{conditions}");
        }
    }
}
