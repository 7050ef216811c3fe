//! What owners and hosts send each other, cut into pages that each fit one gift wrap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::agent::status::Query;
use crate::model::authority::command::{Command, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::text::prefix_escaped_within;
use crate::model::{Error, Key, Result};

const VERSION: u32 = 1;
/// Bytes of a page besides its text.
const OVERHEAD: usize = 128;
/// Pages in one message.
pub const PAGE_LIMIT: usize = 1024;
/// Messages that may be incomplete at once; the oldest gives way.
const OPEN_LIMIT: usize = 32;

/// What an owner and a host, or two hosts, say to each other over the relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum ControlMessage {
    Command(Signed<Command>),
    Receipt(Box<Receipt>),
    Query { id: Uuid, query: Query },
    Answer { id: Uuid, answer: Result<serde_json::Value> },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MessagePage {
    beehive: u32,
    #[serde(rename = "letter")]
    message: Uuid,
    page: usize,
    pages: usize,
    text: String,
}

impl ControlMessage {
    /// Pages of at most `limit` bytes each. `id` is new for each sending.
    pub fn pages(&self, id: Uuid, limit: usize) -> Result<Vec<String>> {
        let whole = serde_json::to_string(self).expect("a message has only string keys");
        let mut rest = whole.as_str();
        let mut texts = Vec::new();
        while !rest.is_empty() {
            let text = prefix_escaped_within(rest, limit - OVERHEAD);
            rest = &rest[text.len()..];
            texts.push(text);
        }
        if texts.len() > PAGE_LIMIT {
            return Err(Error::invalid(
                format!("the message is over {PAGE_LIMIT} pages"),
                "run the command on the host",
            ));
        }
        let pages = texts.len();
        let write = |(page, text): (usize, &str)| {
            let page =
                MessagePage { beehive: VERSION, message: id, page, pages, text: text.into() };
            serde_json::to_string(&page).expect("a page has only string keys")
        };
        Ok(texts.into_iter().enumerate().map(write).collect())
    }
}

/// Puts messages together from pages that come in any order, and any number of times.
#[derive(Default)]
pub struct Reassembler {
    open: Vec<(MessageKey, BTreeMap<usize, String>)>,
}

/// A message's sender, id and number of pages.
type MessageKey = (Key, Uuid, usize);

impl Reassembler {
    /// The message that `page` completes, if any. A sender that is not `trusted`
    /// gets no memory, so it can send only messages of one page.
    pub fn add(
        &mut self,
        sender: Key,
        trusted: bool,
        page: &str,
    ) -> Result<Option<ControlMessage>> {
        let unreadable = |why: &str| {
            Error::invalid(format!("a message {why}"), "run the same version on both sides")
        };
        let MessagePage { beehive, message, page, pages, text } =
            serde_json::from_str(page).map_err(|_| unreadable("is none of Beehive's"))?;
        if beehive != VERSION {
            return Err(unreadable(&format!("has version {beehive}, not {VERSION}")));
        }
        if page >= pages || pages > if trusted { PAGE_LIMIT } else { 1 } {
            return Err(unreadable("has too many pages"));
        }
        let key = (sender, message, pages);
        let known = self.open.iter().position(|(open, _)| *open == key);
        let mut texts = known.map(|at| self.open.remove(at).1).unwrap_or_default();
        texts.insert(page, text);
        if texts.len() < pages {
            self.open.push((key, texts));
            self.open.drain(..self.open.len().saturating_sub(OPEN_LIMIT));
            return Ok(None);
        }
        serde_json::from_str(&texts.into_values().collect::<String>())
            .map(Some)
            .map_err(|_| unreadable("is malformed"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sender() -> Key {
        Key::of(&nostr::Keys::generate())
    }

    fn message(text: &str) -> ControlMessage {
        ControlMessage::Answer { id: Uuid::nil(), answer: Ok(text.into()) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_message_survives_any_order_of_its_pages(text in "(?s).{0,600}", turn in any::<usize>()) {
            let mut pages = message(&text).pages(Uuid::max(), 200).unwrap();
            prop_assert!(pages.iter().all(|page| page.len() <= 200));
            let by = turn % pages.len();
            pages.rotate_left(by);
            let mut reassembler = Reassembler::default();
            let sender = sender();
            let last = pages.pop().unwrap();
            for page in pages.iter().chain(&pages) {
                prop_assert_eq!(reassembler.add(sender, true, page), Ok(None));
            }
            prop_assert_eq!(reassembler.add(sender, true, &last), Ok(Some(message(&text))));
        }

        #[test]
        fn a_damaged_page_never_panics_or_grows(at in any::<usize>(), cut in 0..9_usize, junk in "[ -~]{0,9}") {
            let mut page = message("hello").pages(Uuid::max(), 1000).unwrap().remove(0);
            let at = at % page.len();
            page.replace_range(at..(at + cut).min(page.len()), &junk);
            let mut reassembler = Reassembler::default();
            prop_assert_ne!(reassembler.add(sender(), false, &page), Ok(None));
            prop_assert!(reassembler.open.is_empty());
        }
    }

    #[test]
    fn pages_of_other_senders_complete_nothing_and_memory_is_bounded() {
        let pages = message(&"a".repeat(20)).pages(Uuid::max(), 200).unwrap();
        assert_eq!(pages.len(), 2);
        let mut reassembler = Reassembler::default();
        for page in pages.iter().cycle().take(100) {
            assert_eq!(reassembler.add(sender(), true, page), Ok(None));
        }
        assert_eq!(reassembler.open.len(), OPEN_LIMIT);
        assert!(reassembler.add(sender(), false, &pages[0]).is_err());
    }
}
