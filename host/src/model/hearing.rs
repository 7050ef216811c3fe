//! What a message in one of its channels means to an agent.

use super::{Key, Seconds};
use crate::model::agent::selection::Audience;
use crate::model::buzz::message::Message;
use crate::model::buzz::post::{Chain, Purpose};

pub struct Listener {
    pub me: Key,
    pub owner: Key,
    /// What people write after the `@`.
    pub names: Vec<String>,
    pub audience: Audience,
    pub started: Seconds,
}

/// What the message alone does not show.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub in_dm: bool,
    pub answers_me: bool,
    /// A turn of the agent's runs or waits in the message's thread.
    pub busy_there: bool,
    /// Set if the author is an agent.
    pub authors_owner: Option<Key>,
    /// The author is listed as an agent that others than its owner may ask.
    pub author_is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Unrelated,
    /// It looks meant for the agent, which will not answer, for this reason.
    Ignored(String),
    Order(Order),
    Ask(Chain),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Cancel,
    Rotate,
    Shutdown,
}

impl Listener {
    pub fn meaning(&self, message: &Message, around: Circumstances) -> Meaning {
        let tagged = message.mentions.contains(&self.me);

        if message.author == self.me || Purpose::is_notice(message) {
            return Meaning::Unrelated;
        }
        // Agents would otherwise answer each other's every answer.
        let addressed =
            tagged || (around.authors_owner.is_none() && (around.in_dm || around.answers_me));
        let order = match self.bare(&message.text).as_str() {
            "!cancel" => Some(Order::Cancel),
            "!rotate" => Some(Order::Rotate),
            "!shutdown" => Some(Order::Shutdown),
            _ => None,
        };
        let cancels_here =
            order == Some(Order::Cancel) && around.busy_there && message.mentions.is_empty();
        if let Some(order) = order.filter(|_| addressed || cancels_here) {
            return match (message.author == self.owner, message.at >= self.started) {
                (true, true) => Meaning::Order(order),
                (true, false) => Meaning::Ignored("the command is older than this run".into()),
                (false, _) => Meaning::Ignored("only the owner can give that command".into()),
            };
        }
        if !addressed {
            return match self.names.iter().any(|name| names(&message.text, name)) {
                true => Meaning::Ignored(
                    "it names the agent, but has no `p` tag: pick the agent from the list".into(),
                ),
                false => Meaning::Unrelated,
            };
        }
        let own = Chain { origin: message.author, depth: 0 };
        let chain = match around.authors_owner {
            None => own,
            // Only the owner's own agents are believed about who began their chain.
            Some(owner) if owner == self.owner => {
                // One that another program drives does not say, so if it is open it speaks only for itself.
                let origin = if around.author_is_open { message.author } else { owner };
                Chain::of(message).unwrap_or(Chain { origin, depth: 1 })
            }
            Some(_) => Chain { depth: Chain::of(message).map_or(1, |chain| chain.depth), ..own },
        };
        match (self.audience.includes(chain.origin, self.owner), chain.origin == message.author) {
            (true, _) => Meaning::Ask(chain),
            (false, true) => Meaning::Ignored("its author may not ask this agent".into()),
            (false, false) => {
                Meaning::Ignored(format!("{}, who began it, may not ask this agent", chain.origin))
            }
        }
    }

    /// Whether the message is the owner's yes or no to this agent.
    pub fn decision(&self, message: &Message) -> Option<bool> {
        let for_me = message.mentions.is_empty() || message.mentions.contains(&self.me);
        let approves = match self.bare(&message.text).trim_matches(['!', '.', '`']) {
            "approve" | "approved" | "allow" | "yes" | "y" => true,
            "deny" | "denied" | "reject" | "no" | "n" => false,
            _ => return None,
        };
        (for_me && message.author == self.owner).then_some(approves)
    }

    /// The text in lower case, without the agent's name in front.
    fn bare(&self, text: &str) -> String {
        let text = text.trim().to_lowercase();
        let addresses = self.names.iter().map(|name| format!("@{}", name.to_lowercase()));
        let rests = addresses
            .chain([format!("nostr:{}", self.me)])
            .filter_map(|address| text.strip_prefix(&address));
        rests
            .min_by_key(|rest| rest.len())
            .unwrap_or(&text)
            .trim_start_matches([':', ','])
            .trim()
            .into()
    }
}

/// Whether `text` has `@name` as a whole word, in any letter case.
pub fn names(text: &str, name: &str) -> bool {
    let (text, address) = (text.to_lowercase(), format!("@{}", name.to_lowercase()));
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let whole = |(at, _): (usize, &str)| {
        !text[..at].ends_with(in_word) && !text[at + address.len()..].starts_with(in_word)
    };
    !name.is_empty() && text.match_indices(&address).any(whole)
}

#[cfg(test)]
mod tests {
    use nostr::{EventId, Keys};

    use super::*;

    fn key() -> Key {
        Key::of(&Keys::generate())
    }

    fn listener() -> Listener {
        let names = vec!["two".into(), "Two Words".into()];
        Listener { me: key(), owner: key(), names, audience: Audience::Owner, started: 100 }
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
        matches!(meaning, Meaning::Ignored(why) if why.contains(reason))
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
    fn commands_are_the_owners_and_no_older_than_the_run() {
        let (it, none) = (listener(), Circumstances::default());
        for text in ["!cancel", "@Two Words !cancel", " @TWO: !Cancel\r\n"] {
            assert_eq!(
                it.meaning(&message(it.owner, text, &[it.me]), none),
                Meaning::Order(Order::Cancel)
            );
        }
        let old = Message { at: 99, ..message(it.owner, "!shutdown", &[it.me]) };
        assert!(ignored(it.meaning(&old, none), "older than this run"));
        assert!(ignored(it.meaning(&message(key(), "!rotate", &[it.me]), none), "only the owner"));
        assert!(matches!(
            it.meaning(&message(it.owner, "@two explain !cancel", &[it.me]), none),
            Meaning::Ask(_)
        ));
    }

    #[test]
    fn a_chain_is_judged_by_the_person_who_began_it() {
        let (it, stranger) = (listener(), key());
        let sibling =
            Circumstances { authors_owner: Some(it.owner), in_dm: true, ..Default::default() };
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
        assert!(ignored(
            it.meaning(&untagged, Circumstances { author_is_open: true, ..sibling }),
            "may not ask"
        ));
        let foreign = Circumstances { authors_owner: Some(stranger), ..sibling };
        assert!(ignored(it.meaning(&relayed(it.owner), foreign), "may not ask"));
        assert_eq!(it.meaning(&message(key(), "thanks", &[]), sibling), Meaning::Unrelated);
        let notice =
            Message { tags: vec![vec!["beehive".into(), "failure".into()]], ..relayed(it.owner) };
        assert_eq!(it.meaning(&notice, sibling), Meaning::Unrelated);
    }

    #[test]
    fn only_the_owner_decides() {
        let it = listener();
        assert_eq!(it.decision(&message(it.owner, "@two Approve.", &[it.me])), Some(true));
        assert_eq!(it.decision(&message(it.owner, "no", &[])), Some(false));
        assert_eq!(it.decision(&message(it.owner, "yes, but first", &[])), None);
        assert_eq!(it.decision(&message(it.owner, "approve", &[key()])), None);
        assert_eq!(it.decision(&message(key(), "approve", &[it.me])), None);
    }
}
