//! What each event of a channel leads to. A message is judged once: if its meaning could
//! depend on when it is read, the judgement is stored.

use std::collections::BTreeMap;

use nostr::EventId;
use uuid::Uuid;

use super::event::{ChannelEvent, HeardEvents, OwnPost, Recalled};
use super::meaning::{Circumstances, Meaning};
use super::records::{Ask, InboxChange, Mention, Outcome, Stage, ThreadChange, Withdrawal};
use super::steps::Delivery;
use super::{Inbox, Signer};
use crate::model::Seconds;
use crate::model::authority::assignment::Cursor;
use crate::model::buzz::message::{Message, short};
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Draft, Purpose};
use crate::model::catalog::limits::Limit;

/// Unsettled mentions of one agent. The owner's are taken beyond it.
const WAITING_LIMIT: usize = 5000;
pub(super) const TWIN_WARNING: &str =
    "another program is posting with this agent's key: stop that copy, or both will answer";

/// How events came.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// They were written a moment ago, whatever their stamps say.
    Live,
    Stored {
        /// Older ones were read only for the agent's own record among them.
        from: Seconds,
        /// They are from before this process first read the channel.
        is_first: bool,
        /// Set while a stamp before this is taken to be from before the agent's first Start.
        first_start: Option<Seconds>,
    },
}

/// What is known while one channel's events are judged.
pub(super) struct Judging<'a> {
    pub(super) source: Source,
    pub(super) heard: &'a HeardEvents,
    pub(super) recalled: &'a mut Recalled,
    /// The messages that the agent's own posts among the events settle.
    pub(super) settled: BTreeMap<EventId, Purpose>,
    pub(super) in_dm: bool,
}

impl Judging<'_> {
    pub(super) fn circumstances(&self, message: &Message) -> Circumstances {
        let around = self.heard.around(message, self.in_dm);
        let answers_me = message.parent.is_some_and(|parent| self.recalled.said.contains(&parent));
        Circumstances { answers_me: answers_me || around.answers_me, ..around }
    }

    /// Whether an event with this stamp is too old to be judged at all.
    pub(super) fn is_out_of_window(&self, at: Seconds) -> bool {
        matches!(self.source, Source::Stored { from, .. } if at < from)
    }
}

impl<S: Signer> Inbox<S> {
    /// The agent's own record counts first, and then messages in their order. Edits and deletions
    /// come last, so that they apply to the messages beside them.
    pub(super) fn judge(
        &mut self,
        channel: Uuid,
        mut heard: HeardEvents,
        recalled: &mut Recalled,
        source: Source,
    ) {
        let events = std::mem::take(&mut heard.events);
        let mut judging = Judging {
            source,
            heard: &heard,
            recalled,
            settled: BTreeMap::new(),
            in_dm: self.channels.is_dm(channel),
        };
        let mut own = Vec::new();
        let mut others = Vec::new();
        let mut deletions = Vec::new();
        for event in events {
            match event {
                ChannelEvent::Own(post) => {
                    self.hear_own(channel, &post, &mut judging);
                    own.push(post);
                }
                ChannelEvent::Deletion { target, by } => deletions.push((target, by)),
                event => others.push(event),
            }
        }
        self.note_answered_wake_ups(&others, &mut judging);
        self.note_timed_wake_ups(&others);
        let mut edits = Vec::new();
        for event in others {
            match event {
                ChannelEvent::Message(message) if self.has_run => {
                    self.hear_message(*message, &mut judging)
                }
                ChannelEvent::Edit(edit) => {
                    if self.has_run {
                        self.wake_by_edit(&edit, &mut judging);
                    }
                    edits.push(edit);
                }
                _ => {}
            }
        }
        own.iter().for_each(|post| self.adopt_marks(post));
        self.apply_edits(edits, judging.recalled);
        deletions.into_iter().for_each(|(target, by)| self.apply_deletion(target, by));
    }

    fn hear_own(&mut self, channel: Uuid, post: &OwnPost, judging: &mut Judging) {
        if let Some(number) = self.outbox.number_of::<S>(post.id) {
            self.note_delivery(number, Delivery::Accepted);
        }
        let is_news = judging.recalled.said.insert(post.id);
        if let Some(purpose) = post.purpose {
            judging.settled.extend(post.settles.iter().map(|id| (*id, purpose)));
            for id in &post.settles {
                self.settle_by_other_post(*id, purpose);
            }
        }
        let Some(thread) = post.thread.filter(|_| is_news) else { return };
        self.change(InboxChange::Said(post.id));
        if judging.source == Source::Live && !post.settles.is_empty() {
            // An earlier host's answer has come late, and may be the second to its mention.
            self.channels.recheck(channel);
        }
        let is_of_this_run = self.has_run && post.at >= self.listener.started;
        if post.purpose.is_none() && is_of_this_run && !std::mem::replace(&mut self.has_twin, true)
        {
            self.log(TWIN_WARNING);
            let draft = Draft::new(thread, Purpose::Info, format!("Warning: {TWIN_WARNING}."));
            self.post(Draft { mentions: vec![self.listener.owner], ..draft });
        }
    }

    /// Learns what became of the turns of an earlier host, or of an earlier state of this one.
    /// The end of the catch-up then treats them as turns that were cut off.
    fn adopt_marks(&mut self, post: &OwnPost) {
        let is_idle = |inbox: &Self, id: EventId| {
            (inbox.mentions.get(id))
                .is_some_and(|it| it.stage != Stage::Posting && !inbox.is_in_a_turn(it))
        };
        for id in post.began.iter().copied().filter(|id| is_idle(self, *id)).collect::<Vec<_>>() {
            self.update(id, |mention| mention.stage = Stage::UsingTools);
        }
        for id in post.cancels.iter().copied().filter(|id| is_idle(self, *id)).collect::<Vec<_>>() {
            self.update(id, |mention| mention.withdrawal = Some(Withdrawal::Cancelled));
        }
    }

    fn hear_message(&mut self, message: Message, judging: &mut Judging) {
        let is_known = judging.recalled.outcomes.contains_key(&message.id)
            || self.mentions.get(message.id).is_some();
        if is_known || judging.is_out_of_window(message.at) {
            return;
        }
        if let Some(purpose) = judging.settled.get(&message.id) {
            return self.record(message, Outcome::Posted(*purpose), judging.recalled);
        }
        let around = judging.circumstances(&message);
        let meaning = self.listener.meaning(&message, around);
        if let Some(thread) = self.turn_to_answer(&message, &meaning, judging) {
            return self.hear_reply(thread, message, judging);
        }
        let decision = self.listener.decision(&message);
        if let Some(verdict) = decision
            && let Some(thread) = self.turn_to_decide(&message)
        {
            return self.hear_decision(thread, message, verdict, judging);
        }
        // Every recheck brings an unrelated message again, so only its live coming counts.
        if self.listener.is_by_a_person(&message, around)
            && (judging.source == Source::Live || meaning != Meaning::Unrelated)
        {
            self.set_streak(&message, 0, judging.recalled);
        }
        match meaning {
            // It must not decide an approval that is asked for later.
            Meaning::Unrelated if decision.is_some() => {
                self.record(message, Outcome::Noted, judging.recalled)
            }
            Meaning::Unrelated => {}
            Meaning::Ignored(why) => self.record(message, Outcome::Ignored(why), judging.recalled),
            Meaning::Refused(why) => self.refuse(message, why, judging),
            Meaning::Order(order) => self.obey(order, message, judging),
            Meaning::Allow { is_tagged: false } => self.allow_if_refused(message, judging),
            Meaning::Allow { is_tagged: true } => self.allow(message, judging),
            Meaning::Ask(chain) if message.author == self.listener.me => {
                self.wake(message, chain, judging)
            }
            Meaning::Ask(chain) => self.admit(message, chain, judging),
        }
    }

    /// Queues a message from someone who may ask, unless a limit says no.
    pub(super) fn admit(&mut self, message: Message, mut chain: Chain, judging: &mut Judging) {
        if matches!(judging.source, Source::Stored { first_start: Some(start), .. } if message.at < start)
        {
            let why = "it was written before the agent's first Start".into();
            return self.record(message, Outcome::Ignored(why), judging.recalled);
        }
        if chain.depth > 0 {
            // Agents that other programs run write no chain tag, so the thread is counted too.
            let streak = judging.recalled.streaks.get(&message.thread()).copied().unwrap_or(0);
            chain.depth = chain.depth.max(streak.saturating_add(1));
            self.set_streak(&message, chain.depth, judging.recalled);
            let cap = self.limits.get(Limit::Chain);
            if chain.depth >= cap {
                if streak < cap {
                    let text = format!(
                        "Agents have written {cap} times in a row here, so I stop until a person writes."
                    );
                    self.post(Draft::acknowledging(&message, text));
                }
                let why = format!("agents have written {cap} times in a row");
                return self.record(message, Outcome::Ignored(why), judging.recalled);
            }
        }
        if self.mentions.len() >= WAITING_LIMIT && message.author != self.listener.owner {
            let why = format!("{WAITING_LIMIT} mentions are waiting already");
            self.post(Draft::acknowledging(
                &message,
                format!("No answer: {why}. Ask again later."),
            ));
            return self.record(message, Outcome::Ignored(why), judging.recalled);
        }
        let ask = Ask { message, chain };
        let at = self.now.clamp(ask.message.at.saturating_sub(Cursor::DRIFT), ask.message.at);
        let mention = Mention {
            is_of_dm: judging.heard.conversation_of(&ask.message).is_top_level(),
            command: self.listener.command_in(&ask.message),
            occasion: Occasion::of(&ask.message, self.listener.me),
            ..Mention::new(&ask, at)
        };
        self.log(format!(
            "heard and stored the mention {} from {}",
            short(mention.id),
            mention.author.short()
        ));
        self.channels.note_live_mention(mention.thread.channel, mention.id);
        self.tell_owner_if_muted(mention.thread.channel);
        self.try_despite_hold(mention.thread);
        self.mentions.push(mention.clone());
        self.note_newcomer(&mention);
        self.note_run_of(&mention, None);
        self.change(InboxChange::Asked(Box::new(ask), mention));
    }

    /// Stores the judgement of a message that gets no turn.
    pub(super) fn record(&mut self, message: Message, outcome: Outcome, recalled: &mut Recalled) {
        recalled.outcomes.insert(message.id, outcome.clone());
        self.change(InboxChange::Judged(Box::new(message), outcome));
    }

    fn set_streak(&mut self, message: &Message, streak: u64, recalled: &mut Recalled) {
        if recalled.streaks.insert(message.thread(), streak).unwrap_or(0) != streak {
            self.change(InboxChange::Thread(message.thread(), ThreadChange::Streak(streak)));
        }
    }
}
