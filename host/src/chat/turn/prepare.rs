//! A turn's first stage: from its mentions to a proven session and a prompt.

use futures_util::future::OptionFuture;
use nostr::EventId;

use super::TurnTask;
use crate::model::Result;
use crate::model::agent::record::RecordKind;
use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::files::{Attachment, with_names};
use crate::model::buzz::message::Message;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::Purpose;
use crate::model::buzz::prompt::{Prompt, PromptMessage, Role};
use crate::model::inbox::{Ask, ThreadState, TurnInput};
use crate::model::text::line;
use crate::run::Lease;

/// The channel's messages above a new thread whose files it is given.
const FILES_ABOVE: usize = 3;

pub(super) struct PreparedTurn {
    pub(super) lease: Lease,
    pub(super) prompt: String,
    /// Has the inbox store the session, before the harness does anything in it.
    pub(super) opened: TurnInput,
}

impl TurnTask {
    pub(super) async fn prepare(&self) -> Result<PreparedTurn, TurnEnd> {
        let (me, thread) = (self.chat.agent, self.order.conversation);
        let ((asks, ThreadState { session: known, approved_askers, .. }), mut destination) =
            tokio::try_join!(self.load(), self.pool.of_thread(thread)).map_err(TurnEnd::Crashed)?;
        let channel = self.view.channel(thread.channel);
        let topic = asks.first().map(|ask| in_words(&ask.message)).unwrap_or_default();
        destination.describe(channel.as_deref(), &topic);
        destination.reaches_all = self.reaches_all();
        destination.askers = self.order.mentions.iter().map(|it| it.chain.origin).collect();
        let owner = self.chat.context.settings.owner;
        destination.is_owners_own = self.order.mentions.iter().all(|it| it.author == owner);
        let left = destination.left;
        let binding = self.pool.binding(&destination.conversation, destination.reaches_all);
        let known = known.filter(|session| session.binding == binding);

        let asked: Vec<_> = asks.iter().map(|ask| ask.message.id).collect();
        let finished = known.as_ref().filter(|session| !session.seen.is_empty());
        let unseen =
            finished.and_then(|session| self.view.unseen.of(thread, &session.seen, &asked));
        let session = known.as_ref().map(|session| session.id.as_str());
        let above = OptionFuture::from(finished.is_none().then(|| self.read_above(&asks)));
        let on_wait = |wait| self.tell(TurnInput::Waits(wait));
        let (mut history, (), lease, mut above, dm_root) = tokio::join!(
            self.read_history(&asks, unseen.as_deref()),
            self.refresh_memory(),
            self.pool.begin(destination, session, &on_wait),
            above,
            self.read_dm_root()
        );
        let mut lease = lease?;
        if !approved_askers.is_empty() {
            self.tell(TurnInput::ApprovedAskers(approved_askers));
        }
        self.watch.begin(&mut lease, &self.chat.context.recorder);
        asks.iter().for_each(|ask| self.record_ask(ask));
        if above.is_none() && !lease.resumed {
            above = Some(self.read_above(&asks).await);
        }
        let asker = self.order.chain.origin;
        let name = self.view.profiles.get(asker).name.unwrap_or_else(|| asker.short());
        lease.set_asker(&name, asker).await.map_err(TurnEnd::Crashed)?;
        if unseen.is_some() && !lease.resumed {
            history = self.read_history(&asks, None).await;
        }
        if let Some(left) = left {
            self.tell(TurnInput::Notice(format!(
                "I have another workspace here now. My earlier work in this thread is kept in the conversation {left}."
            )));
        }
        if let Some(error) = &lease.lost {
            let error = error.clone().about(self.chat.name());
            self.chat.log(format!("a session could not be resumed: {error}"));
            // A harness may not yet have saved a session whose first turn was cut off.
            if finished.is_some() {
                let text = "My session for this thread could not be resumed, so I begin afresh from the thread's messages.";
                self.tell(TurnInput::Notice(text.into()));
            }
        }

        let seen = finished.filter(|_| lease.resumed).map(|session| &session.seen);
        if let Some(typed) = self.order.mentions.iter().find_map(|it| it.command.as_deref())
            && let Some(prompt) = lease.command(typed).await?
        {
            // A session that has been given nothing else is still told all by its next prompt.
            let given = asked.into_iter().filter(|_| seen.is_some()).collect();
            return Ok(self.prepared(lease, prompt, given));
        }
        let news = history.messages.iter().filter(|(message, edit)| {
            seen.is_none_or(|seen| {
                message.author != me && !seen.contains(&edit.unwrap_or(message.id))
            })
        });
        let news: Vec<_> = news.collect();
        let above = above.unwrap_or_default();
        let latest_first = news.iter().rev().map(|(message, _)| message);
        let just_above = above.iter().rev().take(FILES_ABOVE);
        let with_files = asks.iter().map(|ask| &ask.message).chain(&dm_root).chain(latest_first);
        let with_files = with_files.chain(just_above).collect();
        let files = self.give_files(with_files, |mime, bytes| lease.show_image(mime, bytes)).await;
        let quote = |message| PromptMessage { notes: files.of(message), ..self.quote(message) };
        let earlier: Vec<_> = news
            .into_iter()
            .map(|(message, edit)| {
                let mut quoted = quote(message);
                quoted.notes.extend(edit.map(|_| "As it was last edited".into()));
                quoted
            })
            .chain(dm_root.iter().map(|root| {
                let mut quoted = quote(root);
                quoted.notes.push("The messages to answer are replies to this one".into());
                quoted
            }))
            .collect();
        let prompt = Prompt {
            agent: self.pool.name.as_str(),
            channel: channel.as_ref().filter(|it| !it.dm).map(|it| it.name.as_str()),
            is_first: seen.is_none(),
            was_interrupted: known.as_ref().map_or(history.was_interrupted, |it| it.is_unfinished),
            place: &lease.place_in_words(seen.is_none()),
            memory: &self.news_of_memory(lease.session(), !lease.resumed).await,
            above: &above.iter().map(quote).collect::<Vec<_>>(),
            history: &earlier,
            asks: &asks.iter().map(|ask| quote(&ask.message)).collect::<Vec<_>>(),
        }
        .text();

        match lease.setup_warning().await {
            Some((text, true)) => self.tell(TurnInput::NoticeForOwner(text)),
            Some((text, false)) => self.tell(TurnInput::Notice(text)),
            None => {}
        }

        let read = history.messages.iter().map(|(message, edit)| (message.id, *edit));
        let own = self.order.mentions.iter().map(|it| (it.id, it.edit.map(|(_, id)| id)));
        let given = read.chain(own).flat_map(|(id, edit)| [id].into_iter().chain(edit)).collect();
        Ok(self.prepared(lease, prompt, given))
    }

    fn prepared(&self, lease: Lease, prompt: String, given: Vec<EventId>) -> PreparedTurn {
        let session = lease.session().to_owned();
        let binding = self.pool.binding(lease.conversation(), self.reaches_all());
        let opened = TurnInput::Prompted { session, binding, is_fresh: !lease.resumed, given };
        PreparedTurn { lease, prompt, opened }
    }

    /// The turn's messages, and what is kept of its conversation.
    async fn load(&self) -> Result<(Vec<Ask>, ThreadState)> {
        let (me, thread) = (self.chat.agent, self.order.conversation);
        let ids: Vec<_> = self.order.mentions.iter().map(|mention| mention.id).collect();
        let reading = self.chat.context.db.read(move |store| {
            let asks = ids.into_iter().filter_map(|id| store.ask(me, id).transpose());
            Ok((asks.collect::<Result<_>>()?, store.thread_state(me, thread)?))
        });
        reading.await
    }

    pub(super) fn record_ask(&self, Ask { message, chain, .. }: &Ask) {
        let PromptMessage { author, name, role, .. } = self.quote(message);
        let name = match role {
            _ if name != author.short() => name,
            Role::Owner => "the owner".into(),
            Role::Host => "the host".into(),
            Role::Workflow { .. } => "a workflow".into(),
            _ => "someone".into(),
        };
        let text = in_words(message);
        let origin = (chain.origin != author).then(|| format!(", for {}", chain.origin));
        let who = format!("{} ({author}{})", line(&name, 64), origin.unwrap_or_default());
        self.record(RecordKind::Asked, &format!("{who}: {}", line(&text, 500)));
    }

    pub(super) fn quote(&self, message: &Message) -> PromptMessage {
        let author = message.author;
        let profile = self.view.profiles.get(author);
        let is_the_hosts =
            Purpose::is_notice(message) && Purpose::of(message) != Some(Purpose::Question);
        let role = match message.attested_by.or(profile.owner) {
            // The note is the model's own, and must not come back with the host's authority.
            _ if matches!(Occasion::of(message, self.chat.agent), Some(Occasion::Alarm(_))) => {
                Role::You
            }
            _ if author == self.chat.agent && is_the_hosts => Role::Host,
            _ if author == self.chat.agent => Role::You,
            _ if author == self.chat.context.settings.owner => Role::Owner,
            _ if let Some(asker) = self.view.relay_key.asker(message, self.chat.agent) => {
                Role::Workflow { is_owners: asker == self.chat.context.settings.owner }
            }
            Some(_) => Role::Agent,
            None => Role::Member,
        };
        let name = profile.name.unwrap_or_else(|| author.short());
        PromptMessage { author, name, role, text: message.text.clone(), notes: vec![] }
    }
}

/// Its text, as a list or a record shows it.
fn in_words(message: &Message) -> String {
    with_names(&message.text, Attachment::all_of(message))
}
