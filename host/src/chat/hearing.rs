//! What the desk does with each message that it hears.

use std::collections::HashMap;

use nostr::{Event, EventId};

use super::desk::Desk;
use crate::model::buzz::message::Message;
use crate::model::buzz::post::{Chain, Draft, Purpose, settled_by};
use crate::model::catalog::limits::Limit;
use crate::model::hearing::{Circumstances, Listener, Meaning, Order};
use crate::model::queue::{Input, Mention, Outcome};
use crate::model::{Key, Result, Seconds, slot};
use crate::store::{Request, now};

/// Unsettled mentions of one agent. The owner's are taken beyond it.
const WAITING_LIMIT: usize = 5000;
/// How long after a timeout a bare yes is still taken to be for the request that timed out.
const READING: Seconds = 15;

impl Desk {
    /// `from` is set for stored events, and is the time of the oldest that may still be answered.
    pub(super) fn hear(&mut self, events: Vec<Event>, from: Option<Seconds>) -> Result<()> {
        let (store, me) = (self.chat.context.store.clone(), self.chat.agent);
        let (own, others): (Vec<_>, Vec<_>) =
            events.iter().partition(|event| Key(event.pubkey) == me);
        let mut settled = HashMap::new();
        for event in own {
            self.hear_own(event, &mut settled)?;
        }
        let Some(run) = self.pool.as_ref().map(|pool| &pool.run) else { return Ok(()) };
        let names =
            [self.chat.name.to_string()].into_iter().chain(self.people.get(me).name).collect();
        let (owner, audience) = (self.chat.context.settings.owner, run.selection.audience.clone());
        let listener = Listener { me, owner, names, audience, started: run.started };
        let mut others: Vec<_> =
            others.into_iter().filter(|event| Some(event.created_at.as_secs()) >= from).collect();
        others.sort_by_key(|event| event.created_at);
        for event in others {
            let Some(message) =
                (!store.has_heard(me, event.id)?).then(|| Message::read(event)).flatten()
            else {
                continue;
            };
            match settled.get(&message.id) {
                Some(purpose) => store.dispose(me, &message, &Outcome::Posted(*purpose))?,
                None => self.hear_other(&listener, message, from.is_none())?,
            }
        }
        Ok(())
    }

    fn hear_own(&mut self, event: &Event, settled: &mut HashMap<EventId, Purpose>) -> Result<()> {
        let (store, me) = (self.chat.context.store.clone(), self.chat.agent);
        let (purpose, ids) = (Purpose::of_event(event), settled_by(event));
        for question in self.turns.values_mut().filter_map(|turn| turn.question.as_mut()) {
            if question.posts.last() == Some(&event.id) {
                question
                    .readable
                    .get_or_insert(now() + if question.follows_lapse { READING } else { 0 });
            }
        }
        if let Some(purpose) = purpose.filter(|_| !ids.is_empty()) {
            settled.extend(ids.iter().map(|id| (*id, purpose)));
            self.step(Input::Settled(ids, purpose))?;
        }
        let Some(message) =
            (!store.has_said(me, event.id)?).then(|| Message::read(event)).flatten()
        else {
            return Ok(());
        };
        store.note_said(me, event.id)?;
        let during_run = self.pool.as_ref().is_some_and(|pool| message.at >= pool.run.started);
        if purpose.is_none() && during_run && self.warning.is_none() {
            let warning = "another program is posting with this agent's key: stop that copy, or both will answer";
            self.chat.log(warning);
            self.warning = Some(warning.into());
            let draft = Draft::new(message.thread(), Purpose::Info, format!("Warning: {warning}."));
            self.step(Input::Say(Draft {
                mentions: vec![self.chat.context.settings.owner],
                ..draft
            }))?;
        }
        Ok(())
    }

    fn hear_other(&mut self, listener: &Listener, message: Message, is_live: bool) -> Result<()> {
        let (store, me, thread) =
            (self.chat.context.store.clone(), self.chat.agent, message.thread());
        if !Purpose::is_notice(&message) {
            self.news.note(thread, message.id);
        }
        if self.decide(listener, &message, is_live)? {
            return Ok(());
        }
        let around = Circumstances {
            in_dm: self.channels.get(&message.channel).is_some_and(|channel| channel.dm),
            answers_me: message.parent.map_or(Ok(false), |parent| store.has_said(me, parent))?,
            author_is_open: self.people.get(message.author).is_open,
            busy_there: self.turns.contains_key(&thread),
            authors_owner: message
                .attested_by
                .or(self.people.get(message.author).owner)
                .filter(|_| message.author != listener.owner),
        };
        let meaning = listener.meaning(&message, around);
        let streak = store.conversation(me, thread)?.streak;
        // Each round brings an unrelated message again, and only its first coming counts.
        if streak > 0
            && around.authors_owner.is_none()
            && (is_live || meaning != Meaning::Unrelated)
        {
            store.change_conversation(me, thread, |conversation| conversation.streak = 0)?;
        }
        let mut chain = match meaning {
            Meaning::Unrelated => return Ok(()),
            Meaning::Ignored(why) => return store.dispose(me, &message, &Outcome::Ignored(why)),
            Meaning::Order(order) => return self.obey(order, &message),
            Meaning::Ask(chain) => chain,
        };
        if chain.depth > 0 {
            // Agents that other programs run write no chain tag, so the thread counts too.
            chain.depth = chain.depth.max(streak.saturating_add(1));
            store.change_conversation(me, thread, |conversation| {
                conversation.streak = chain.depth
            })?;
            let cap = self.chat.context.limits().get(Limit::Chain);
            if chain.depth >= cap {
                store.dispose(
                    me,
                    &message,
                    &Outcome::Ignored(format!("agents have written {cap} times in a row")),
                )?;
                let text = format!(
                    "Agents have written {cap} times in a row here, so I stop until a person writes."
                );
                return if streak < cap { self.acknowledge(&message, &text) } else { Ok(()) };
            }
        }
        if is_live && message.parent.is_none() {
            self.news.watch(thread);
            self.news.complete(thread, [message.id]);
        }
        self.enqueue(message, chain)
    }

    fn enqueue(&mut self, message: Message, chain: Chain) -> Result<()> {
        let context = &self.chat.context;
        if self.queue.unsettled() >= WAITING_LIMIT && message.author != context.settings.owner {
            let why = format!("{WAITING_LIMIT} mentions are waiting already");
            context.store.dispose(self.chat.agent, &message, &Outcome::Ignored(why.clone()))?;
            return self.acknowledge(&message, &format!("No answer: {why}. Ask again later."));
        }
        let (id, author) = (message.id, message.author);
        let mention = Mention::new(id, message.thread(), message.at.min(now()));
        self.advance(Input::Heard(mention), Some(&Request { message, chain }))?;
        self.chat.log(format!(
            "heard and stored the mention {} from {}",
            &id.to_hex()[..8],
            author.short()
        ));
        self.feedback.seen(id);
        Ok(())
    }

    /// Whether the message is the owner's yes or no, in a turn that has asked for one.
    fn decide(&mut self, listener: &Listener, message: &Message, is_live: bool) -> Result<bool> {
        let Some(turn) = self.turns.get_mut(&message.thread()).filter(|turn| turn.has_asked) else {
            return Ok(false);
        };
        let Some(approves) = listener.decision(message) else { return Ok(false) };
        // A late yes to an earlier question must not approve this one.
        let question = turn.question.take_if(|question| match message.parent {
            _ if question.decision.is_closed() => false,
            Some(parent) if parent != message.root => question.posts.contains(&parent),
            _ => {
                question.readable.is_some_and(|from| from <= now())
                    && (is_live || message.at >= question.asked)
            }
        });
        let Some(question) = question else {
            // Recorded, so that no later round brings it to a later request.
            let why = "it is no answer to a request that is open".into();
            return self
                .chat
                .context
                .store
                .dispose(self.chat.agent, message, &Outcome::Ignored(why))
                .map(|()| true);
        };
        let word = if approves { "Approved." } else { "Denied." };
        self.chat.context.store.dispose(self.chat.agent, message, &Outcome::Obeyed(word.into()))?;
        self.acknowledge(message, word)?;
        self.chat.log(format!("the owner decided: {word}"));
        use crate::model::agent::turn::Decision;
        let _ =
            question.decision.send(if approves { Decision::Approved } else { Decision::Denied });
        Ok(true)
    }

    /// In a thread an order is about that thread, and at the top level about the whole channel.
    fn obey(&mut self, order: Order, message: &Message) -> Result<()> {
        let (store, me) = (self.chat.context.store.clone(), self.chat.agent);
        let root = message.parent.map(|_| message.root);
        let mut threads = self.queue.threads();
        threads.retain(|thread| {
            thread.channel == message.channel && root.is_none_or(|root| root == thread.root)
        });
        let done = match order {
            Order::Cancel if threads.is_empty() => "Nothing was running.",
            Order::Cancel => "Cancelling.",
            Order::Rotate => "The next turn here begins a fresh session.",
            Order::Shutdown => "Shutting down.",
        };
        store.dispose(me, message, &Outcome::Obeyed(done.into()))?;
        self.acknowledge(message, done)?;
        if let (Order::Shutdown, Some(pool)) = (order, &self.pool) {
            let _ = self.chat.slot.send(slot::SlotInput::Ended(pool.run.id, None));
            return Ok(());
        }
        for thread in threads {
            self.turns.get(&thread).inspect(|turn| turn.cancel.cancel());
            self.step(Input::Cancel(thread))?;
        }
        if order == Order::Rotate { store.rotate(me, message.channel, root) } else { Ok(()) }
    }

    /// Settles the message on the relay too, so that no other copy of the agent takes it for a prompt.
    fn acknowledge(&mut self, message: &Message, text: &str) -> Result<()> {
        self.step(Input::Say(Draft {
            settles: vec![message.id],
            ..Draft::new(message.thread(), Purpose::Info, text)
        }))
    }
}
