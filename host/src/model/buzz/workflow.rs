//! The messages of Buzz's workflows, which the relay signs with its own key.
//!
//! A workflow's text is its owner's template, filled in from whatever set it off. The relay tags
//! (`p`) everyone whom the result names, and marks apart those whom the template itself names.

use std::collections::BTreeSet;

use super::message::Message;
use crate::model::Key;

const MARKER: &str = "buzz:workflow";
const OWNER: &str = "buzz:workflow-owner";
const MENTION: &str = "buzz:workflow-mention";

/// Whether the message says that a workflow posted it. Anyone can say so.
pub fn is_marked(message: &Message) -> bool {
    tags(message, MARKER).next().is_some()
}

/// The workflow's owner, if by the message's tags that person wrote the mention of `agent`. It is
/// to be believed only of a kind 9 that the relay signed.
pub fn claimed_asker(message: &Message, agent: Key) -> Option<Key> {
    let is_marked_once = tags(message, MARKER).eq([["true".to_owned()].as_slice()]);
    let owners: Vec<_> = tags(message, OWNER).collect();
    let [owner] = owners[..] else { return None };
    let mut mentioned = BTreeSet::new();
    let are_sound = tags(message, MENTION).all(|it| key(it).is_some_and(|it| mentioned.insert(it)));
    key(owner).filter(|_| is_marked_once && are_sound && mentioned.contains(&agent))
}

/// All the values of each tag called `name`.
fn tags<'a>(message: &'a Message, name: &'a str) -> impl Iterator<Item = &'a [String]> {
    message.tags.iter().filter_map(move |tag| Some(tag.split_first().filter(|it| it.0 == name)?.1))
}

/// Buzz takes only one value, in lower-case hex.
fn key(values: &[String]) -> Option<Key> {
    let [hex] = values else { return None };
    hex.parse().ok().filter(|key: &Key| key.hex() == *hex)
}

#[cfg(test)]
mod tests {
    use nostr::Keys;
    use uuid::Uuid;

    use super::*;
    use crate::model::buzz::message::post;

    #[test]
    fn only_tags_of_exactly_the_relays_form_name_an_asker() {
        let [owner, agent, other] = [(); 3].map(|()| Key::of(&Keys::generate()));
        let event = post(Uuid::nil(), "hi", &[agent]).sign_with_keys(&Keys::generate()).unwrap();
        let asker = |tags: String| {
            let tag = |tag: &str| tag.split(' ').map(String::from).collect();
            let tags = tags.split(',').map(tag).collect();
            claimed_asker(&Message { tags, ..Message::read(&event).unwrap() }, agent)
        };
        let marker = format!("{MARKER} true");
        let by = format!("{OWNER} {}", owner.hex());
        let [me, them] = [agent, other].map(|key| format!("{MENTION} {}", key.hex()));
        assert_eq!(asker(format!("{marker},{by},{them},{me}")), Some(owner));
        for tags in [
            format!("{by},{me}"),
            format!("{MARKER} false,{by},{me}"),
            format!("{marker} more,{by},{me}"),
            format!("{marker},{marker},{by},{me}"),
            format!("{marker},{me}"),
            format!("{marker},{by},{by},{me}"),
            format!("{marker},{by} more,{me}"),
            format!("{marker},{OWNER} {owner},{me}"),
            format!("{marker},{OWNER} {},{me}", owner.hex().to_uppercase()),
            format!("{marker},{by},{them},p {}", agent.hex()),
            format!("{marker},{by},{me},{me}"),
            format!("{marker},{by},{me},{MENTION}"),
            format!("{marker},{by},{me},{MENTION} nobody"),
        ] {
            assert_eq!(asker(tags.clone()), None, "{tags}");
        }
    }
}
