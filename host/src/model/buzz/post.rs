//! What an agent posts, and the tags that make the relay its record.

use nostr::{Event, EventBuilder, EventId};
use serde::{Deserialize, Serialize};

use crate::model::buzz::files::Attachment;
use crate::model::buzz::markdown::{Part, split};
use crate::model::buzz::message::{self, Message, Thread, kind, tag, values};
use crate::model::buzz::names::naming_lines;
use crate::model::buzz::occasion::Occasion;
use crate::model::text::fenced;
use crate::model::{Error, Key, Seconds};

/// Bytes of JSON-escaped text in one message. With the most tags that a post
/// has, it stays inside Buzz's 65,536-byte frame.
pub const PART_LIMIT: usize = 48_000;
/// People and agents that one post notifies, as Buzz allows.
pub const MENTION_LIMIT: usize = 50;

/// The tag that names a mention whose turn has begun to use tools.
pub const BEGAN: &str = "began";
/// The tag that names a mention whose turn the owner has cancelled.
pub const CANCELS: &str = "cancels";
/// The tag that names a piece of news from outside Buzz, so that it is told once.
const NEWS: &str = "news";
/// The reactions that are records. A relay keeps one of each by an author to a message.
const SETTLED: &str = "✅";
const USING_TOOLS: &str = "🔧";
const STEERING: &str = "👂";

/// A post before it is signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub thread: Thread,
    pub purpose: Purpose,
    pub text: String,
    /// The mentions that are settled once the relay has this.
    pub settles: Vec<EventId>,
    pub mentions: Vec<Key>,
    pub chain: Option<Chain>,
    /// This part's number, from 1, and the number of parts.
    pub part: (usize, usize),
    /// The bytes at the start and the end of a part that only mend the Markdown at its cuts.
    #[serde(default)]
    pub added: (usize, usize),
    #[serde(default)]
    pub files: Vec<Attachment>,
    /// It goes to the top level of the channel: a tool's new post, or a reply whose root was deleted.
    pub orphaned: bool,
    #[serde(default)]
    pub is_in_forum: bool,
    #[serde(default)]
    pub form: PostForm,
    /// The mentions whose turn has begun to use tools.
    #[serde(default)]
    pub began: Vec<EventId>,
    /// The mentions whose turn the owner has cancelled.
    #[serde(default)]
    pub cancels: Vec<EventId>,
    /// The marks of the news that it tells of.
    #[serde(default)]
    pub news: Vec<EventId>,
    /// The time that it wakes the agent for.
    #[serde(default)]
    pub occasion: Option<Occasion>,
    pub series: Option<Series>,
    /// Text whose `@` names are yet to be added to `mentions`. Until then it is not sent.
    pub names_in: Option<String>,
}

/// The kind of event that a draft becomes, and the message that it is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PostForm {
    #[default]
    Message,
    Reaction(EventId),
    Edit(EventId),
    Deletion(EventId),
}

/// What all the parts of one long reply have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    /// A mention that the last part settles.
    pub mention: EventId,
    /// When the reply was first signed.
    pub at: Seconds,
}

impl Series {
    pub fn of(event: &Event) -> Option<Self> {
        let (mention, at) = values(event, "series").next()?.split_once('/')?;
        Some(Self { mention: EventId::from_hex(mention).ok()?, at: at.parse().ok()? })
    }
}

/// What a post is for. All but an answer are notices, which wake nobody else.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    Answer,
    /// The agent chose not to answer. Posted as a reaction.
    Silence,
    Failure,
    Interrupted,
    Cancelled,
    Hold,
    Approval,
    Question,
    Info,
    /// News that the agent itself is to answer, such as a review of its pull request or a schedule's time.
    WakeUp,
    /// A long turn's one message, which is edited as the turn goes on.
    Progress,
}

/// How an agent's message goes back to a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub origin: Key,
    /// Agents' messages since that person's.
    pub depth: u64,
}

impl Chain {
    pub fn of(message: &Message) -> Option<Self> {
        let [_, origin, depth] = message.tags.iter().find(|tag| tag[0] == "chain")?.as_slice()
        else {
            return None;
        };
        Some(Self { origin: origin.parse().ok()?, depth: depth.parse().ok()? })
    }
}

impl Purpose {
    /// None for a message that no Beehive posted.
    pub fn of(message: &Message) -> Option<Self> {
        message.tag_values("beehive").next().map(Self::named)
    }

    /// A host's own remark, as against something that a person or an agent said.
    pub fn is_notice(message: &Message) -> bool {
        Self::of(message).is_some_and(|purpose| purpose != Self::Answer)
    }

    pub fn of_event(event: &Event) -> Option<Self> {
        values(event, "beehive").next().map(Self::named)
    }

    fn named(name: &str) -> Self {
        name.parse().unwrap_or(Self::Info)
    }
}

impl Draft {
    pub fn new(thread: Thread, purpose: Purpose, text: impl Into<String>) -> Self {
        Self {
            thread,
            purpose,
            text: text.into(),
            settles: vec![],
            mentions: vec![],
            chain: None,
            part: (1, 1),
            added: (0, 0),
            files: vec![],
            orphaned: false,
            is_in_forum: false,
            form: PostForm::Message,
            began: vec![],
            cancels: vec![],
            news: vec![],
            occasion: None,
            series: None,
            names_in: None,
        }
    }

    /// An agent's own words, which wake those whom they name.
    pub fn answer(thread: Thread, text: String, chain: Chain) -> Self {
        let names_in = naming_lines(&text);
        Self { chain: Some(chain), names_in, ..Self::new(thread, Purpose::Answer, text) }
    }

    /// Settles a message that gets no turn, so that no other host judges it again.
    pub fn acknowledging(message: &Message, text: impl Into<String>) -> Self {
        Self { settles: vec![message.id], ..Self::new(message.thread(), Purpose::Info, text) }
    }

    pub fn cancelled(thread: Thread) -> Self {
        Self::new(thread, Purpose::Cancelled, "Cancelled.")
    }

    pub fn deletion(thread: Thread, of: EventId) -> Self {
        Self { form: PostForm::Deletion(of), ..Self::new(thread, Purpose::Info, "") }
    }

    /// The record that the turn of these mentions uses tools, as a reaction to `target`.
    pub fn tools_begun(thread: Thread, target: EventId, began: Vec<EventId>) -> Self {
        Self {
            form: PostForm::Reaction(target),
            began,
            ..Self::new(thread, Purpose::Info, USING_TOOLS)
        }
    }

    /// The record that a mention is offered to a turn that uses tools. It is not [`Self::tools_begun`],
    /// which the mention needs for its own turn if this one does not take it.
    pub fn steering(thread: Thread, mention: EventId) -> Self {
        Self { text: STEERING.into(), ..Self::tools_begun(thread, mention, vec![mention]) }
    }

    /// A reaction of the agent's own choice. It must not take the place of one that is a record, so
    /// those get a variation selector, which shows the same.
    pub fn reaction(thread: Thread, target: EventId, emoji: &str) -> Self {
        let selector =
            if [SETTLED, USING_TOOLS, STEERING].contains(&emoji) { "\u{fe0f}" } else { "" };
        let draft = Self::new(thread, Purpose::Answer, format!("{emoji}{selector}"));
        Self { form: PostForm::Reaction(target), ..draft }
    }

    pub fn failure(thread: Thread, error: &Error) -> Self {
        Self::new(
            thread,
            Purpose::Failure,
            format!("No answer: {}.{}", error.message, error.next()),
        )
    }

    /// The draft as messages of at most `limit` bytes. Only the last notifies and settles.
    pub fn split(mut self, limit: usize, now: Seconds) -> Vec<Self> {
        let text = std::mem::take(&mut self.text);
        let mut texts = split(&text, limit);
        let count = texts.len();
        let Part { text: last, added } = texts.pop().unwrap_or_default();
        let series =
            self.settles.first().filter(|_| count > 1).map(|id| Series { mention: *id, at: now });
        let earlier = texts.into_iter().zip(1..).map(|(Part { text, added }, number)| Self {
            added,
            part: (number, count),
            chain: self.chain,
            series,
            orphaned: self.orphaned,
            is_in_forum: self.is_in_forum,
            ..Self::new(self.thread, self.purpose, text)
        });
        let mut parts: Vec<_> = earlier.collect();
        parts.push(Self { text: last, added, part: (count, count), series, ..self });
        parts
    }

    /// The draft with its text as a block of code, if that is all JSON. Buzz looks for files in such
    /// a text as it does in tags, and in no other.
    pub fn with_json_as_code(&self) -> Option<Self> {
        serde_json::from_str::<serde::de::IgnoredAny>(&self.text).ok()?;
        let text = fenced(&self.text);
        let fence = text.find('\n')? + 1;
        Some(Self { text, added: (self.added.0 + fence, self.added.1 + fence), ..self.clone() })
    }

    /// The form that it takes on the relay. With no text it is a silence, or an answer that a tool
    /// has posted already, and a reaction settles the mentions.
    pub fn posted_form(&self) -> PostForm {
        match self.settles.last() {
            Some(last) if self.text.is_empty() => PostForm::Reaction(*last),
            _ => self.form,
        }
    }

    pub fn builder(&self) -> EventBuilder {
        let Self { thread, text, mentions, .. } = self;
        let about = |kind, id: EventId| {
            message::draft(kind, text).tags([tag("h", [thread.channel]), tag("e", [id])])
        };
        let builder = match self.posted_form() {
            PostForm::Message => {
                let place = if self.orphaned { Thread::top_level(thread.channel) } else { *thread };
                message::say(place, self.is_in_forum, text, mentions)
            }
            // With `h` Buzz charges it to its channel, and not to the one quota for all else.
            PostForm::Reaction(id) => {
                message::reaction(id, if text.is_empty() { SETTLED } else { text })
                    .tag(tag("h", [thread.channel]))
            }
            PostForm::Edit(id) => about(kind::EDIT, id),
            PostForm::Deletion(id) => about(kind::DELETE_MESSAGE, id),
        };
        let (number, count) = self.part;
        let lists = [("settles", &self.settles), (BEGAN, &self.began), (CANCELS, &self.cancels)];
        builder
            .tag(tag("beehive", [self.purpose]))
            .tags(
                lists.into_iter().flat_map(|(name, ids)| ids.iter().map(move |id| tag(name, [id]))),
            )
            .tags(
                self.chain.map(|chain| tag("chain", [chain.origin.hex(), chain.depth.to_string()])),
            )
            .tags(self.news.iter().map(|mark| tag(NEWS, [mark])))
            .tags(self.occasion.iter().map(Occasion::tag).map(|words| tag(&words[0], &words[1..])))
            .tags(self.files.iter().map(Attachment::tag))
            .tags(
                (self.added != (0, 0))
                    .then(|| tag("added", [format!("{}/{}", self.added.0, self.added.1)])),
            )
            .tags((count > 1).then(|| tag("part", [format!("{number}/{count}")])))
            .tags(
                self.series
                    .map(|Series { mention, at }| tag("series", [format!("{mention}/{at}")])),
            )
    }
}

/// The mentions that an agent's event settles.
pub fn settled_by(event: &Event) -> Vec<EventId> {
    message::ids(event, "settles").collect()
}

/// The marks of the news that an agent's message tells of.
pub fn news_in(message: &Message) -> impl Iterator<Item = EventId> {
    message.tag_values(NEWS).filter_map(|mark| EventId::from_hex(mark).ok())
}

/// An event's number among the parts of one post, and their count.
pub fn part_of(event: &Event) -> (usize, usize) {
    let part = values(event, "part").next().and_then(|part| part.split_once('/'));
    part.and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)))
        .filter(|(number, count)| (1..=*count).contains(number))
        .unwrap_or((1, 1))
}

/// An event's own share of a long post, without what was added at its cuts.
pub fn share_of(event: &Event) -> &str {
    let share = || {
        let (front, back) = values(event, "added").next()?.split_once('/')?;
        event.content.get(front.parse().ok()?..event.content.len().checked_sub(back.parse().ok()?)?)
    };
    share().unwrap_or(&event.content)
}

#[cfg(test)]
mod tests {
    use nostr::{JsonUtil, Keys};

    use super::*;
    use crate::model::Attestation;
    use crate::model::inbox::BATCH_LIMIT;

    #[test]
    fn the_fullest_post_fits_a_frame_and_loses_nothing() {
        let keys = Keys::generate();
        let thread = Thread { channel: uuid::Uuid::max(), root: EventId::from_byte_array([1; 32]) };
        for unit in ["a", "é", "\"", "\u{1}", "🐝 line\n"] {
            let text = unit.repeat(PART_LIMIT * 2);
            let draft = Draft {
                settles: (0..BATCH_LIMIT)
                    .map(|n| EventId::from_byte_array([n as u8; 32]))
                    .collect(),
                mentions: (0..MENTION_LIMIT).map(|_| Key::of(&Keys::generate())).collect(),
                chain: Some(Chain { origin: Key::of(&keys), depth: u64::MAX }),
                ..Draft::new(thread, Purpose::Answer, &text)
            };
            let parts = draft.split(PART_LIMIT, 0);
            assert_eq!(parts.iter().map(|part| part.text.as_str()).collect::<String>(), text);
            assert_eq!(parts.iter().filter(|part| !part.settles.is_empty()).count(), 1);
            let attestation = Attestation::new(&Keys::generate(), Key::of(&keys)).tag();
            let mut fullest = parts[parts.len() - 1].clone();
            fullest.text = parts[0].text.clone();
            let event = fullest.builder().tag(attestation).sign_with_keys(&keys).unwrap();
            assert!(event.as_json().len() + 16 < 65_536);
            assert_eq!(settled_by(&event).len(), BATCH_LIMIT);
        }
    }
}
