//! The host's side: a driver that carries out each effect late, in any order, or never.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use nostr::EventId;
use rand::Rng;
use uuid::Uuid;

use super::relay::{Ids, Signed};
use super::{CHANNELS, World, take};
use crate::model::agent::question::{Question, QuestionKind};
use crate::model::agent::turn::{Decision, Hold, HoldCause, TurnEnd};
use crate::model::buzz::message::Thread;
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::inbox::{
    CatchUp, ChannelEvent, Delivery, HeardEvents, Inbox, InboxEffect, InboxInput, InboxStep,
    JoinedChannels, TurnInput, TurnOrder,
};
use crate::model::{Digest, Error, Key, Seconds};

/// Bytes in one part of a post. Only an answer that is meant to be long is longer.
const PART_LIMIT: usize = 400;

/// A running service.
pub(super) struct Process {
    pub(super) inbox: Inbox<Ids>,
    /// Each subscription, with the positions of the events that are on their way over it.
    pub(super) subscriptions: BTreeMap<Uuid, VecDeque<usize>>,
    catch_ups: Vec<(CatchUp, Option<Found>)>,
    pub(super) turns: BTreeMap<Thread, SimulatedTurn>,
    names: Vec<u64>,
    sending: Vec<(u64, Rc<Signed>)>,
    /// The positions of the events that it has been given.
    pub(super) given: BTreeSet<usize>,
}

/// What the relay answered to a catch-up.
struct Found {
    positions: Vec<usize>,
    heard: HeardEvents,
}

pub(super) struct SimulatedTurn {
    /// Each mention, with the text that the turn was given.
    pub(super) asks: Vec<(EventId, String)>,
    pub(super) conversation: Thread,
    pub(super) origin: Key,
    pub(super) is_steerable: bool,
    /// Messages that the harness has been sent, and has not looked at yet.
    pub(super) offered: Vec<(EventId, String)>,
    /// Those that it has taken, which the inbox learns only at the end.
    pub(super) taken: Vec<EventId>,
    pub(super) is_prompted: bool,
    is_cancelled: bool,
    tools: Tools,
    /// How many events the relay had when the turn made a request that is still open.
    pub(super) asked_at: Option<usize>,
    tool_post: Option<Draft>,
}

#[derive(PartialEq)]
enum Tools {
    NotBegun,
    Waiting,
    Allowed,
}

impl SimulatedTurn {
    pub(super) fn may_use_tools(&self) -> bool {
        self.tools == Tools::Allowed
    }
}

impl World {
    pub(super) fn turn(&mut self, thread: Thread) -> Option<&mut SimulatedTurn> {
        self.process.as_mut()?.turns.get_mut(&thread)
    }

    pub(super) fn host_time(&self) -> Seconds {
        self.now.saturating_add_signed(self.clock_error)
    }

    /// Starts the service if it is down, and lists its channels.
    pub(super) fn connect(&mut self) {
        if self.process.is_none() {
            self.trace(format_args!("the service starts"));
            let stored = self.disk.load();
            let mut inbox = Inbox::recover(
                self.ids.clone(),
                self.listener.clone(),
                true,
                self.limits.clone(),
                stored,
            );
            inbox.outbox.part_limit = PART_LIMIT;
            self.process = Some(Process {
                inbox,
                subscriptions: BTreeMap::new(),
                catch_ups: vec![],
                turns: BTreeMap::new(),
                names: vec![],
                sending: vec![],
                given: BTreeSet::new(),
            });
            self.feed(InboxInput::Schedules(self.timed.schedules.clone()));
        }
        let channels = CHANNELS.map(|channel| (channel, self.dm == Some(channel))).into();
        self.feed(InboxInput::Joined(JoinedChannels {
            channels,
            venues: Default::default(),
            display_name: None,
            is_recheck: true,
        }));
    }

    pub(super) fn disconnect(&mut self) {
        let Some(process) = &mut self.process else { return };
        process.subscriptions.clear();
        process.catch_ups.clear();
        self.feed(InboxInput::Disconnected);
    }

    /// The relay pushes its newest event, as a rule.
    pub(super) fn push(&mut self) {
        let position = self.relay.0.len() - 1;
        let stored = &self.relay.0[position];
        self.trace(format_args!("the relay stores {:?}", stored.event));
        let (channel, is_reaction) = (stored.channel, stored.is_reaction());
        if !is_reaction
            && !self.chance(0.1)
            && let Some(waiting) =
                self.process.as_mut().and_then(|it| it.subscriptions.get_mut(&channel))
        {
            waiting.push_back(position);
        }
    }

    pub(super) fn deliver(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        let next = process.subscriptions.iter_mut().find(|(_, waiting)| !waiting.is_empty());
        let Some((&channel, waiting)) = next else { return false };
        let positions: Vec<_> = waiting.drain(..waiting.len().min(2)).collect();
        let heard = self.relay.look_up(&positions, &self.listener, true, self.dm == Some(channel));
        let Ok(recalled) = heard.recall(&self.disk);
        self.give(&positions, InboxInput::Live { channel, heard, recalled });
        true
    }

    /// A catch-up is answered or refused, or its answer reaches the inbox.
    pub(super) fn advance_catch_up(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        let Some((catch_up, found)) = take(&mut self.random, &mut process.catch_ups) else {
            return false;
        };
        let Some(Found { positions, heard }) = found else {
            if self.chance(0.15) {
                let refusal = Error::refused("the relay refused", "wait");
                self.feed(InboxInput::CatchUpFailed(catch_up, refusal));
            } else if let Some(process) = &mut self.process {
                let positions = self.relay.query(catch_up);
                let in_dm = self.dm == Some(catch_up.channel);
                let heard = self.relay.look_up(&positions, &self.listener, false, in_dm);
                process.catch_ups.push((catch_up, Some(Found { positions, heard })));
            }
            return true;
        };
        let newest = positions.iter().map(|at| self.relay.0[*at].at).max();
        let Ok(recalled) = heard.recall(&self.disk);
        // The inbox has no use for a catch-up that it has given up.
        let is_awaited = self.process.as_ref().is_some_and(|it| it.inbox.channels.awaits(catch_up));
        // An edit or deletion can overtake its message, and then counts only when it comes again.
        let on_the_way =
            self.process.iter().filter_map(|it| it.subscriptions.get(&catch_up.channel));
        let overtaken: Vec<_> =
            on_the_way.flatten().map(|at| self.relay.0[*at].subject()).collect();
        let counts = |at: &usize| {
            let stored = &self.relay.0[*at];
            let is_revision = stored.event.as_ref().is_some_and(ChannelEvent::is_revision);
            is_awaited
                && stored.at >= catch_up.from
                && !(is_revision && overtaken.contains(&stored.subject()))
        };
        let given: Vec<_> = positions.into_iter().filter(counts).collect();
        self.give(&given, InboxInput::CaughtUp { catch_up, heard, recalled, newest });
        true
    }

    /// One of the turns takes its next step.
    pub(super) fn advance_turn(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        let Some(thread) = take(&mut self.random, &mut process.turns.keys().copied().collect())
        else {
            return false;
        };
        if self.roll(4) > 0 && self.advance_steering(thread) {
            return true;
        }
        let choice = if self.is_healed { 19 } else { self.roll(20) };
        let events = self.relay.0.len();
        let text = format!("{}", self.ids.next());
        let Some(turn) = self.process.as_mut().and_then(|it| it.turns.get_mut(&thread)) else {
            return false;
        };
        let error = || Error::unavailable("it broke", "wait");
        let hold =
            |cause, until| TurnInput::Ended(TurnEnd::Held(Hold { cause, error: error(), until }));
        let reply = |text| TurnInput::Ended(TurnEnd::Reply { text, denied: vec![] });
        let input = match choice {
            // An answer may be on its way when the cancel comes.
            1.. if turn.is_cancelled && (choice != 18 || !turn.is_prompted) => {
                TurnInput::Ended(TurnEnd::Cancelled)
            }
            0 => TurnInput::Ended(TurnEnd::Crashed(error())),
            _ if !std::mem::replace(&mut turn.is_prompted, true) => {
                let is_fresh =
                    self.disk.threads.get(&turn.conversation).is_none_or(|it| it.session.is_none());
                let given = turn.asks.iter().map(|(id, _)| *id).collect();
                TurnInput::Prompted {
                    session: "s".into(),
                    binding: Digest::of(""),
                    is_fresh,
                    given,
                }
            }
            _ if self.too_large == Some(thread) => hold(HoldCause::Quota, None),
            _ if self.crashing == Some(thread) => TurnInput::Ended(TurnEnd::Crashed(error())),
            _ if turn.tools == Tools::Waiting || turn.asked_at.is_some() => return false,
            1 => TurnInput::Ended(TurnEnd::Faulted(error())),
            2 => {
                hold(HoldCause::Budget, Some(self.now.saturating_add_signed(self.clock_error) + 2))
            }
            3 => reply("NO_REPLY".into()),
            4 | 5 => reply(format!("{text}\n").repeat(14)),
            6 => reply(format!("@teammate {text}")),
            7..=14 if turn.tools == Tools::NotBegun => {
                turn.tools = Tools::Waiting;
                TurnInput::ToolsBegun
            }
            7..=11 => {
                turn.asked_at = Some(events);
                let (kind, choices) = (QuestionKind::Text, vec![]);
                match choice {
                    7 => TurnInput::ApprovalAsked(text),
                    8 | 9 => TurnInput::ToolAsked(text),
                    _ => TurnInput::QuestionAsked(Question {
                        text,
                        kind,
                        choices,
                        takes_own_words: false,
                    }),
                }
            }
            // The model has had no result, and tries again.
            12..=15 if turn.tools == Tools::Allowed => {
                let draft = turn.tool_post.get_or_insert(Draft::new(
                    thread,
                    Purpose::Answer,
                    format!("tool {text}"),
                ));
                TurnInput::ToolPost { call: 0, draft: Box::new(draft.clone()) }
            }
            _ => reply(text),
        };
        self.tell(thread, input);
        true
    }

    fn tell(&mut self, thread: Thread, input: TurnInput) {
        let Some(&mut SimulatedTurn { conversation, is_steerable, .. }) = self.turn(thread) else {
            return;
        };
        match &input {
            TurnInput::Prompted { .. } => {
                let stored = self.disk.threads.get(&conversation).cloned().unwrap_or_default();
                self.feed(InboxInput::Turn(
                    thread,
                    TurnInput::ApprovedAskers(stored.approved_askers),
                ));
                if is_steerable {
                    self.feed(InboxInput::Turn(thread, TurnInput::Steerable));
                }
            }
            TurnInput::Ended(TurnEnd::Cancelled | TurnEnd::Crashed(_)) => {}
            TurnInput::Ended(_) => self.report_taken(thread),
            _ => {}
        }
        let Some(process) = &mut self.process else { return };
        let was_held = process.inbox.hold().is_some();
        let turn =
            matches!(input, TurnInput::Ended(_)).then(|| process.turns.remove(&thread)).flatten();
        let posts_before = self.disk.posts.len();
        self.feed(InboxInput::Turn(thread, input.clone()));
        let Some(process) = &self.process else { return };
        let is_held = process.inbox.hold().is_some();
        match (input, turn) {
            (TurnInput::Prompted { .. }, _) => {
                let session =
                    self.disk.threads.get(&conversation).and_then(|it| it.session.as_ref());
                let is_saved = session.is_some_and(|session| session.is_unfinished);
                self.require(is_saved, "a session is not saved when it is opened");
            }
            (TurnInput::Ended(TurnEnd::Reply { text, .. }), Some(turn)) => {
                let is_it =
                    |draft: &Draft| draft.purpose == Purpose::Answer && text.ends_with(&draft.text);
                let is_stored =
                    self.disk.posts.values().skip(posts_before).any(|post| is_it(&post.draft));
                let answers = self.disk.posts.values().skip(posts_before).map(|post| &post.draft);
                let mut settled = answers.filter(|it| is_it(it)).flat_map(|it| &it.settles);
                let were_heard = settled.all(|id| turn.asks.iter().any(|ask| ask.0 == *id));
                self.require(were_heard || turn.is_cancelled, "a message is answered unheard");
                if is_stored && turn.tools == Tools::NotBegun {
                    self.check_asks(&turn.asks);
                }
                self.require(
                    is_stored || turn.is_cancelled || text == "NO_REPLY",
                    "an answer is not stored at once",
                );
            }
            (TurnInput::Ended(TurnEnd::Crashed(_) | TurnEnd::Faulted(_)), _) => {
                self.require(was_held || !is_held, "one request's fault holds the agent")
            }
            _ => {}
        }
    }

    /// Every post that waits is sent once more, and each look-up of names ends.
    pub(super) fn transmit(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        self.network.extend(process.sending.iter().map(|(_, post)| post.clone()));
        let Some(post) = process.names.pop() else { return false };
        self.feed(InboxInput::Named(post, vec![self.teammate]));
        true
    }

    pub(super) fn arrive(&mut self) -> bool {
        let Some(post) = take(&mut self.random, &mut self.network) else { return false };
        if self.relay.receive(post, self.now) {
            self.push();
        }
        true
    }

    pub(super) fn acknowledge(&mut self) -> bool {
        let is_refusing = self.chance(0.06);
        let Some(process) = &mut self.process else { return false };
        let Some((number, post)) = take(&mut self.random, &mut process.sending) else {
            return false;
        };
        let delivery = match self.relay.objection(&post, self.now) {
            _ if self.relay.position(post.id).is_some() => Delivery::Accepted,
            Some(objection) => objection,
            None if is_refusing => Delivery::Rejected("no".into()),
            None => {
                process.sending.push((number, post));
                return true;
            }
        };
        if let Delivery::Rejected(_) = delivery {
            self.refused.extend(&post.draft.settles);
            self.timed.refused.push(post.draft.clone());
        }
        // The relay reads a connection in order, so no earlier copy comes after its verdict.
        self.network.retain(|other| other.id != post.id);
        self.feed(InboxInput::Sent(number, delivery));
        true
    }

    /// Feeds an input that carries the events at these positions.
    fn give(&mut self, positions: &[usize], input: InboxInput) {
        if let Some(process) = &mut self.process {
            process.given.extend(positions);
        }
        let is_live = matches!(input, InboxInput::Live { .. });
        self.feed(input);
        // A live event may wait in memory for its channel's catch-up.
        let channel = positions.first().map(|at| self.relay.0[*at].channel);
        if self
            .process
            .as_ref()
            .zip(channel)
            .is_some_and(|(it, channel)| !is_live || !it.inbox.channels.defers(channel))
        {
            for position in positions {
                self.judged.entry(*position).or_insert(self.relay.0.len());
            }
        }
    }

    /// The host can die before its commit or after it, and the commit can fail.
    pub(super) fn feed(&mut self, input: InboxInput) {
        let now = self.host_time();
        let Some(mut process) = self.process.take() else { return };
        self.trace(format_args!("input {input:?}"));
        let InboxStep { changes, effects } = process.inbox.step(input, now);
        let is_eventful = !changes.is_empty();
        if is_eventful && self.chance(0.01) {
            return;
        }
        self.check_changes(&changes);
        self.check_run_begun(&changes);
        self.trace(format_args!("  stores {changes:?}\n  does {effects:?}"));
        self.disk.commit(changes);
        if is_eventful && self.chance(0.01) {
            return;
        }
        self.process = Some(process);
        effects.into_iter().for_each(|effect| self.carry_out(effect));
    }

    fn carry_out(&mut self, effect: InboxEffect<Rc<Signed>>) {
        let Some(process) = &mut self.process else { return };
        match effect {
            InboxEffect::CatchUp(catch_up) => {
                process.subscriptions.entry(catch_up.channel).or_default();
                process.catch_ups.push((catch_up, None));
            }
            InboxEffect::StartTurn(TurnOrder { thread, conversation, mentions, chain, .. }) => {
                let text = |id| self.disk.text(id).expect("a turn's mention is stored").into();
                let asks: Vec<_> = mentions.iter().map(|it| (it.id, text(it.id))).collect();
                let turn = SimulatedTurn {
                    asks: asks.clone(),
                    conversation,
                    origin: chain.origin,
                    is_steerable: self.random.random_bool(0.75),
                    offered: vec![],
                    taken: vec![],
                    is_prompted: false,
                    is_cancelled: false,
                    tools: Tools::NotBegun,
                    asked_at: None,
                    tool_post: None,
                };
                let is_alone = process.turns.values().all(|it| it.conversation != conversation)
                    && process.turns.insert(thread, turn).is_none();
                self.require(is_alone, "a conversation has two turns at once");
                self.check_start(&asks);
                self.check_overlap(&mentions);
            }
            InboxEffect::CancelTurn(thread) => {
                process.turns.entry(thread).and_modify(|turn| turn.is_cancelled = true);
            }
            InboxEffect::AllowTools(thread) => {
                let Some(turn) = process.turns.get_mut(&thread) else { return };
                turn.tools = Tools::Allowed;
                let is_first = turn.asks.iter().all(|(id, _)| self.used_tools.insert(*id));
                self.require(is_first, "a tool runs twice");
            }
            InboxEffect::Decide(thread, decision) => {
                let asked_at = process.turns.get_mut(&thread).and_then(|turn| turn.asked_at.take());
                if decision == Decision::Approved {
                    self.check_approval(thread, asked_at);
                }
            }
            InboxEffect::DecideTool(thread, decision) => self.decide_tool(thread, decision),
            InboxEffect::AnswerQuestion(thread, reply) => self.answer_question(thread, reply),
            InboxEffect::AnswerControl(frame, _) => self.check_stop(&frame),
            InboxEffect::Steer(thread, mention) => self.steer(thread, mention),
            InboxEffect::FindNames { post, .. } => process.names.push(post),
            InboxEffect::TellOwner { .. } => {}
            InboxEffect::Send { post, event, .. } => {
                self.network.push(event.clone());
                process.sending.push((post, event));
            }
            InboxEffect::FindMentions { .. }
            | InboxEffect::Unsubscribe(_)
            | InboxEffect::SwitchModel(..)
            | InboxEffect::EndRun(_) => {
                unreachable!("no schedule leads to that")
            }
            InboxEffect::ToolPosted { .. } | InboxEffect::Log(_) => {}
        }
    }
}
