//! What a message in one of its channels means to an agent, whenever it is read.

use crate::model::agent::selection::Audience;
use crate::model::agent::turn::Verdict;
use crate::model::buzz::message::Message;
use crate::model::buzz::names::names_any;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Purpose};
use crate::model::buzz::workflow;
use crate::model::{Key, Name, Seconds};

/// An agent, as far as that decides which messages are for it.
#[derive(Clone, Debug)]
pub struct Listener {
    pub me: Key,
    pub owner: Key,
    pub name: Name,
    pub display_name: Option<String>,
    pub audience: Audience,
    /// When the run began.
    pub started: Seconds,
}

/// What the message alone does not show.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub in_dm: bool,
    /// It replies to a message of the agent's.
    pub answers_me: bool,
    pub author: Option<OtherAgent>,
    /// It is a kind 9 with the relay's own signature.
    pub is_relay_signed: bool,
}

/// What an author's profile says, if it is an agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OtherAgent {
    /// None if only its messages can say whose it is.
    pub owner: Option<Key>,
    /// It is listed as an agent that others than its owner may ask.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Meaning {
    Unrelated,
    /// It looks meant for the agent, which will not answer, for this reason.
    Ignored(String),
    /// The same, for a person who is to be told.
    Refused(Refusal),
    Order(Order),
    /// The owner's `!allow`. Without a tag it is for whoever was refused that host in its thread.
    Allow {
        is_tagged: bool,
    },
    Ask(Chain),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub(super) enum Refusal {
    #[strum(to_string = "its author may not ask this agent")]
    MayNotAsk,
    #[strum(to_string = "only the owner can give that command")]
    OwnersOrder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Cancel,
    /// A `!cancel` to nobody in particular, which is for whoever is at work in its thread.
    UntaggedCancel,
    Rotate,
    Shutdown,
}

impl Listener {
    /// Whether judging the message can lead to anything. A catch-up keeps no other.
    pub fn is_concerned(&self, message: &Message, around: Circumstances) -> bool {
        self.meaning(message, around) != Meaning::Unrelated || self.decision(message).is_some()
    }

    /// Whether the message can ask, order or decide something, and so must never be left out.
    pub fn has_a_say(&self, message: &Message, around: Circumstances) -> bool {
        matches!(
            self.meaning(message, around),
            Meaning::Ask(_) | Meaning::Order(_) | Meaning::Allow { .. }
        ) || self.decision(message).is_some()
    }

    /// Whether the message would be a mention if the one that it replies to were the agent's.
    pub fn depends_on_parent(&self, message: &Message, around: Circumstances) -> bool {
        let as_reply = Circumstances { answers_me: true, ..around };
        message.parent.is_some()
            && !self.is_addressed(message, around)
            && matches!(self.meaning(message, as_reply), Meaning::Ask(_) | Meaning::Order(_))
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The author's owner, if the author is an agent.
    fn authors_owner(&self, message: &Message, around: Circumstances) -> Option<Key> {
        let owner = message.attested_by.or(around.author.and_then(|agent| agent.owner));
        owner.filter(|_| message.author != self.owner)
    }

    /// As against an agent or a workflow.
    pub(super) fn is_by_a_person(&self, message: &Message, around: Circumstances) -> bool {
        self.authors_owner(message, around).is_none() && !workflow::is_marked(message)
    }

    /// Whether the author is a person who may ask.
    pub(super) fn may_ask(&self, message: &Message, around: Circumstances) -> bool {
        self.is_by_a_person(message, around) && self.audience.includes(message.author, self.owner)
    }

    /// An agent must tag it, or two would answer each other's every answer.
    pub(super) fn is_addressed(&self, message: &Message, around: Circumstances) -> bool {
        message.mentions.contains(&self.me)
            || (self.is_by_a_person(message, around) && (around.in_dm || around.answers_me))
    }

    pub(super) fn is_wake_up(&self, message: &Message) -> bool {
        message.author == self.me && Purpose::of(message) == Some(Purpose::WakeUp)
    }

    /// The agent itself stands for several askers, and has the fewest rights.
    pub(super) fn wakes_for(&self, origin: Key) -> bool {
        origin == self.me || self.audience.includes(origin, self.owner)
    }

    pub(super) fn meaning(&self, message: &Message, around: Circumstances) -> Meaning {
        // A wake-up whose thread was deleted before it was posted has no conversation to wake.
        if self.is_wake_up(message)
            && (message.parent.is_some()
                || around.in_dm
                || Occasion::of(message, self.me).is_some())
            && let Some(chain) = Chain::of(message)
        {
            return match self.wakes_for(chain.origin) {
                true => Meaning::Ask(chain),
                false => Meaning::Ignored(format!("{} may no longer ask this agent", chain.origin)),
            };
        }
        if message.author == self.me || Purpose::is_notice(message) {
            return Meaning::Unrelated;
        }
        if workflow::is_marked(message) {
            return self.of_workflow(message, around);
        }
        self.of_member(message, around)
    }

    /// What a person or another agent has written.
    fn of_member(&self, message: &Message, around: Circumstances) -> Meaning {
        let is_by_owner = message.author == self.owner;
        let is_addressed = self.is_addressed(message, around);
        let is_allow = self.allowed_in(message).is_some();
        if is_allow && is_by_owner && (is_addressed || message.mentions.is_empty()) {
            return Meaning::Allow { is_tagged: is_addressed };
        }
        match (self.order_in(message), is_addressed) {
            (Some(order), true) if is_by_owner => Meaning::Order(order),
            (Some(Order::Cancel), true) if self.may_ask(message, around) => {
                Meaning::Order(Order::Cancel)
            }
            (order, true) if order.is_some() || is_allow => {
                self.refusal(Refusal::OwnersOrder, message, around)
            }
            (Some(Order::Cancel), false)
                if self.may_ask(message, around) && message.mentions.is_empty() =>
            {
                Meaning::Order(Order::UntaggedCancel)
            }
            (_, false) if names_any(&message.text, self.names()) => {
                match self.ask(message, around) {
                    // Another agent leaves the tag out for someone who may not ask this one.
                    barred @ Meaning::Ignored(_) => barred,
                    _ => Meaning::Ignored(
                        "it names the agent, but has no `p` tag: pick the agent from the list"
                            .into(),
                    ),
                }
            }
            (_, false) => Meaning::Unrelated,
            (_, true) => self.ask(message, around),
        }
    }

    fn order_in(&self, message: &Message) -> Option<Order> {
        match self.bare(&message.text).as_str() {
            "!cancel" => Some(Order::Cancel),
            "!rotate" => Some(Order::Rotate),
            "!shutdown" => Some(Order::Shutdown),
            _ => None,
        }
    }

    /// A workflow asks on its owner's behalf, as an agent does for a person. Its text may come from
    /// anyone, so it gives no order, decision or answer.
    fn of_workflow(&self, message: &Message, around: Circumstances) -> Meaning {
        let why = match workflow::claimed_asker(message, self.me) {
            None if !message.mentions.contains(&self.me) => return Meaning::Unrelated,
            None => "a workflow tagged the agent, but its owner did not write that mention".into(),
            Some(_) if !around.is_relay_signed => {
                "it claims to be a workflow's, but the relay's own key did not sign it".into()
            }
            Some(origin) if self.audience.includes(origin, self.owner) => {
                return Meaning::Ask(Chain { origin, depth: 1 });
            }
            Some(origin) => format!("{origin}, whose workflow it is, may not ask this agent"),
        };
        Meaning::Ignored(why)
    }

    fn ask(&self, message: &Message, around: Circumstances) -> Meaning {
        let own = Chain { origin: message.author, depth: 0 };
        let chain = match self.authors_owner(message, around) {
            None => own,
            // Only the owner's own agents are believed about who began their chain.
            Some(owner) if owner == self.owner => {
                // One that another program drives does not say, so if it is open it speaks only for itself.
                let is_open = around.author.is_some_and(|agent| agent.is_open);
                let origin = if is_open { message.author } else { owner };
                Chain::of(message).unwrap_or(Chain { origin, depth: 1 })
            }
            Some(_) => Chain { depth: Chain::of(message).map_or(1, |chain| chain.depth), ..own },
        };
        match (self.audience.includes(chain.origin, self.owner), chain.origin == message.author) {
            (true, _) => Meaning::Ask(chain),
            (false, true) => self.refusal(Refusal::MayNotAsk, message, around),
            (false, false) => {
                Meaning::Ignored(format!("{}, who began it, may not ask this agent", chain.origin))
            }
        }
    }

    /// An agent is told nothing, since one that another program drives would answer that.
    fn refusal(&self, why: Refusal, message: &Message, around: Circumstances) -> Meaning {
        match self.authors_owner(message, around).is_some() || around.author.is_some() {
            true => Meaning::Ignored(why.to_string()),
            false => Meaning::Refused(why),
        }
    }

    /// The owner's text, if it has the form of a slash command. Only a harness knows its commands.
    pub(super) fn command_in(&self, message: &Message) -> Option<String> {
        let text = self.unaddressed(&message.text);
        let text = text.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(text);
        let name = text.strip_prefix('/')?.split(char::is_whitespace).next()?;
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:.$".contains(c));
        (is_name && message.author == self.owner).then(|| text.into())
    }

    /// Whether the message is the owner's yes or no in a thread, and to no other agent.
    pub(super) fn decision(&self, message: &Message) -> Option<Verdict> {
        let is_for_me = message.mentions.is_empty() || message.mentions.contains(&self.me);
        if message.author != self.owner || message.root == message.id || !is_for_me {
            return None;
        }
        Verdict::read(self.unaddressed(&message.text))
    }

    /// What follows `!allow`, if the message begins with that order.
    pub(super) fn allowed_in(&self, message: &Message) -> Option<String> {
        let text = self.bare(&message.text);
        // The notice of a refusal shows the order as code, which people copy.
        let rest = text.trim_matches('`').strip_prefix("!allow")?;
        (rest.is_empty() || rest.starts_with(char::is_whitespace)).then(|| rest.into())
    }

    /// What people write after the `@`.
    fn names(&self) -> impl Iterator<Item = &str> {
        [self.name()].into_iter().chain(self.display_name.as_deref())
    }

    /// The text in lower case, without the agent's name in front.
    fn bare(&self, text: &str) -> String {
        self.unaddressed(text).to_lowercase()
    }

    /// The text without the agent's name in front.
    pub(super) fn unaddressed<'a>(&self, text: &'a str) -> &'a str {
        let text = text.trim_start_matches('\u{feff}').trim();
        let addresses = self.names().map(|name| format!("@{}", name.to_lowercase()));
        let link = text.starts_with("nostr:").then(|| format!("nostr:{}", self.me));
        let rests = addresses.chain(link).filter_map(|address| {
            let end = text.char_indices().nth(address.chars().count());
            let (start, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
            (start.to_lowercase() == address).then_some(rest)
        });
        let rest = rests.min_by_key(|rest| rest.len());
        rest.map_or(text, |rest| rest.trim_start_matches([':', ',']).trim())
    }
}

#[cfg(test)]
mod tests {
    use nostr::{EventId, Keys};

    use super::*;

    fn key() -> Key {
        Key::of(&Keys::generate())
    }

    fn listener() -> Listener {
        Listener {
            me: key(),
            owner: key(),
            name: "two".parse().unwrap(),
            display_name: Some("Two Words".into()),
            audience: Audience::Owner,
            started: 100,
        }
    }

    fn message(author: Key, text: &str, mentions: &[Key]) -> Message {
        let (id, channel, mentions) = (EventId::all_zeros(), uuid::Uuid::nil(), mentions.to_vec());
        let text = text.into();
        Message {
            id,
            author,
            channel,
            root: id,
            parent: None,
            mentions,
            at: 100,
            text,
            attested_by: None,
            tags: vec![],
        }
    }

    fn ignored(meaning: Meaning, reason: &str) -> bool {
        match meaning {
            Meaning::Ignored(why) => why.contains(reason),
            Meaning::Refused(why) => why.to_string().contains(reason),
            _ => false,
        }
    }

    #[test]
    fn a_tag_a_dm_or_a_reply_addresses_the_agent() {
        let (it, none) = (listener(), Circumstances::default());
        let asks = Meaning::Ask(Chain { origin: it.owner, depth: 0 });
        assert_eq!(it.meaning(&message(it.owner, "hi", &[it.me]), none), asks);
        assert_eq!(
            it.meaning(&message(it.owner, "hi", &[]), Circumstances { in_dm: true, ..none }),
            asks
        );
        assert_eq!(
            it.meaning(&message(it.owner, "hi", &[]), Circumstances { answers_me: true, ..none }),
            asks
        );
        assert_eq!(
            it.meaning(&message(it.owner, "hi @twofold, a@two", &[]), none),
            Meaning::Unrelated
        );
        assert!(ignored(it.meaning(&message(it.owner, "hi @Two!", &[]), none), "`p` tag"));
        assert!(ignored(it.meaning(&message(key(), "hi", &[it.me]), none), "may not ask"));
    }

    #[test]
    fn commands_are_the_owners() {
        let (it, none) = (listener(), Circumstances::default());
        for text in ["!cancel", "@Two Words !cancel", " @TWO: !Cancel\r\n"] {
            assert_eq!(
                it.meaning(&message(it.owner, text, &[it.me]), none),
                Meaning::Order(Order::Cancel)
            );
        }
        let untagged = |author| it.meaning(&message(author, "!cancel", &[]), none);
        assert_eq!(untagged(it.owner), Meaning::Order(Order::UntaggedCancel));
        assert_eq!(untagged(key()), Meaning::Unrelated);
        assert!(ignored(it.meaning(&message(key(), "!rotate", &[it.me]), none), "only the owner"));
        assert!(matches!(
            it.meaning(&message(it.owner, "@two explain !cancel", &[it.me]), none),
            Meaning::Ask(_)
        ));
    }

    #[test]
    fn a_chain_is_judged_by_the_person_who_began_it() {
        let (it, stranger) = (listener(), key());
        let agent_of = |owner, is_open| Circumstances {
            author: Some(OtherAgent { owner: Some(owner), is_open }),
            in_dm: true,
            ..Circumstances::default()
        };
        let sibling = agent_of(it.owner, false);
        let relayed = |origin: Key| Message {
            tags: vec![vec!["chain".into(), origin.hex(), "2".into()]],
            ..message(key(), "hi", &[it.me])
        };
        assert_eq!(
            it.meaning(&relayed(it.owner), sibling),
            Meaning::Ask(Chain { origin: it.owner, depth: 2 })
        );
        assert!(ignored(it.meaning(&relayed(stranger), sibling), "who began it"));
        let untagged = message(key(), "hi", &[it.me]);
        assert_eq!(
            it.meaning(&untagged, sibling),
            Meaning::Ask(Chain { origin: it.owner, depth: 1 })
        );
        assert!(ignored(it.meaning(&untagged, agent_of(it.owner, true)), "may not ask"));
        let foreign = agent_of(stranger, false);
        assert!(ignored(it.meaning(&relayed(it.owner), foreign), "may not ask"));
        assert_eq!(it.meaning(&message(key(), "thanks", &[]), sibling), Meaning::Unrelated);
        let notice =
            Message { tags: vec![vec!["beehive".into(), "failure".into()]], ..relayed(it.owner) };
        assert_eq!(it.meaning(&notice, sibling), Meaning::Unrelated);
    }

    #[test]
    fn only_the_owner_decides() {
        let it = listener();
        assert_eq!(it.decision(&message(it.owner, "yes", &[])), None);
        let message = |author, text, mentions: &[Key]| Message {
            root: EventId::from_byte_array([1; 32]),
            parent: Some(EventId::from_byte_array([1; 32])),
            ..message(author, text, mentions)
        };
        assert_eq!(
            it.decision(&message(it.owner, "@two Approve.", &[it.me])),
            Some(Verdict::Approve)
        );
        assert_eq!(it.decision(&message(it.owner, "no", &[])), Some(Verdict::Deny));
        assert_eq!(it.decision(&message(it.owner, "yes, but first", &[])), None);
        assert_eq!(it.decision(&message(it.owner, "approve", &[key()])), None);
        assert_eq!(it.decision(&message(key(), "approve", &[it.me])), None);
    }
}
