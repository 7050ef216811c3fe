//! The unsettled mentions, and whose turn is next.

use std::collections::{BTreeMap, BTreeSet};

use nostr::EventId;

use super::records::{BATCH_LIMIT, Mention, Stage};
use crate::model::Key;
use crate::model::buzz::message::Thread;

/// In the order in which they were heard. Askers take turns: a person, and the agents that ask
/// on that person's behalf, have one place in a line, and go to its end when they are served.
#[derive(Default)]
pub(super) struct Mentions {
    in_order: BTreeMap<u64, Mention>,
    numbers: BTreeMap<EventId, u64>,
    askers: BTreeMap<Key, Asker>,
    /// The numbers of those that wait for a turn.
    waiting_by_thread: BTreeSet<(Thread, u64)>,
    /// Numbers both mentions and places in the line.
    counter: u64,
}

struct Asker {
    place: u64,
    unsettled: usize,
    /// Those of them that wait for a turn: the setbacks and the number of each.
    waiting: BTreeSet<(u32, u64)>,
}

impl Mentions {
    pub(super) fn len(&self) -> usize {
        self.in_order.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Mention> {
        self.in_order.values()
    }

    pub(super) fn get(&self, id: EventId) -> Option<&Mention> {
        self.in_order.get(self.numbers.get(&id)?)
    }

    /// `change` must leave its chain as it is.
    pub(super) fn update(
        &mut self,
        id: EventId,
        change: impl FnOnce(&mut Mention),
    ) -> Option<&Mention> {
        let number = *self.numbers.get(&id)?;
        self.set_listed(number, false);
        change(self.in_order.get_mut(&number)?);
        self.set_listed(number, true);
        self.in_order.get(&number)
    }

    /// Puts a mention that waits into the lists of such, or takes it out.
    fn set_listed(&mut self, number: u64, is_listed: bool) {
        let mention = self.in_order.get(&number).filter(|it| it.stage == Stage::Waiting);
        let Some(mention) = mention else { return };
        let Some(asker) = self.askers.get_mut(&mention.chain.origin) else { return };
        let setbacks = mention.crashes + mention.refusals;
        if is_listed {
            asker.waiting.insert((setbacks, number));
            self.waiting_by_thread.insert((mention.thread, number));
        } else {
            asker.waiting.remove(&(setbacks, number));
            self.waiting_by_thread.remove(&(mention.thread, number));
        }
    }

    /// The ids of those that are `chosen`, in order.
    pub(super) fn ids(&self, chosen: impl Fn(&Mention) -> bool) -> Vec<EventId> {
        self.iter().filter(|mention| chosen(mention)).map(|mention| mention.id).collect()
    }

    pub(super) fn push(&mut self, mention: Mention) {
        self.counter += 1;
        let newcomer = Asker { place: self.counter, unsettled: 0, waiting: BTreeSet::new() };
        self.askers.entry(mention.chain.origin).or_insert(newcomer).unsettled += 1;
        self.numbers.insert(mention.id, self.counter);
        self.in_order.insert(self.counter, mention);
        self.set_listed(self.counter, true);
    }

    pub(super) fn remove(&mut self, id: EventId) -> Option<Mention> {
        let number = self.numbers.remove(&id)?;
        self.set_listed(number, false);
        let mention = self.in_order.remove(&number)?;
        let asker = self.askers.get_mut(&mention.chain.origin)?;
        asker.unsettled -= 1;
        if asker.unsettled == 0 {
            self.askers.remove(&mention.chain.origin);
        }
        Some(mention)
    }

    /// The next turn's mentions, all of one thread, from those that wait and are `ready`. Of one
    /// asker's mentions, those that have caused the least trouble go first.
    pub(super) fn next_batch(&mut self, ready: impl Fn(&Mention) -> bool) -> Option<Vec<Mention>> {
        let place = |mention: &Mention| self.askers.get(&mention.chain.origin).map(|it| it.place);
        let if_ready = |number: u64| self.in_order.get(&number).filter(|mention| ready(mention));
        let first_of_each = self.askers.values().filter_map(|asker| {
            asker.waiting.iter().find_map(|rank| Some((if_ready(rank.1)?, *rank)))
        });
        let (first, _) = first_of_each.min_by_key(|(mention, rank)| (place(mention), *rank))?;
        // Within a thread too, nobody's mentions wait behind all of someone else's.
        let in_thread = self.waiting_by_thread.range((first.thread, 0)..=(first.thread, u64::MAX));
        let mut counts = BTreeMap::<Key, usize>::new();
        let mut batch: Vec<_> = in_thread
            .filter_map(|(_, number)| Some((number, if_ready(*number)?)))
            .filter(|(_, mention)| mention.conversation() == first.conversation())
            .map(|(number, mention)| {
                let earlier = counts.entry(mention.chain.origin).or_default();
                *earlier += 1;
                ((*earlier, place(mention)), *number, mention)
            })
            .collect();
        batch.sort_by_key(|(rank, ..)| *rank);
        batch.truncate(BATCH_LIMIT);
        batch.sort_by_key(|(_, number, _)| *number);
        // A command is all of its prompt.
        let command = batch.iter().position(|(.., mention)| mention.command.is_some());
        batch.truncate(command.map_or(BATCH_LIMIT, |at| at.max(1)));
        let batch: Vec<_> = batch.into_iter().map(|(.., mention)| mention.clone()).collect();
        let served = first.chain.origin;
        self.counter += 1;
        self.askers.get_mut(&served)?.place = self.counter;
        Some(batch)
    }
}

impl FromIterator<Mention> for Mentions {
    fn from_iter<I: IntoIterator<Item = Mention>>(stored: I) -> Self {
        let mut mentions = Self::default();
        stored.into_iter().for_each(|mention| mentions.push(mention));
        mentions
    }
}
