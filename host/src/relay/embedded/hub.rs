//! Every client's sign-in and subscriptions. One thread takes all frames in
//! order, so no event falls between a subscription's history and its live part.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use axum::extract::ws::Utf8Bytes;
use nostr::{Alphabet, ClientMessage, Event, EventId, Filter, JsonUtil, Kind, SingleLetterTag};
use serde_json::json;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::archive::{Archive, PlacedEvent};
use super::rules::{ClientUpdate, EventWrite};
use super::strictness::{Meter, Strictness};
use super::{NAME, OUTPUT_QUEUE, RefusalReason, RelayResult, require};
use crate::model::buzz::message::{CHANNEL_TAG, kind, values};
use crate::model::{Attestation, Key, RelayUrl};
use crate::relay::{AUTH_WINDOW, matches};
use crate::store::now;
use crate::task::catch_call;

pub(super) const SUBSCRIPTION_LIMIT: usize = 1024;
pub(super) const FILTER_LIMIT: usize = 10;
pub(super) const ID_LIMIT: usize = 256;

const RECIPIENT_TAG: SingleLetterTag = SingleLetterTag::lowercase(Alphabet::P);
const ADDRESS_TAG: SingleLetterTag = SingleLetterTag::lowercase(Alphabet::D);
/// Only the key that they name may ask for these.
const PERSONAL: [u16; 5] =
    [kind::WRAP, kind::ADDED, kind::REMOVED, kind::OBSERVER, kind::TURN_USAGE];
const NOT_SIGNED_IN: &str = "auth-required: not authenticated";

/// What the sockets tell the hub. The number is a connection's.
pub(super) enum HubInput {
    Opened(u64, mpsc::Sender<String>),
    Frame(u64, Utf8Bytes),
    Closed(u64),
    /// Work of the routes for files.
    Archive(Box<dyn FnOnce(&Archive) + Send>),
    Imitate(Strictness, oneshot::Sender<()>),
    Stop,
}

/// The relay's state, which its one thread owns.
pub(super) struct Hub {
    archive: Archive,
    url: RelayUrl,
    admin: Option<Key>,
    strictness: Strictness,
    /// None without rate limits.
    meter: Option<Meter>,
    clients: HashMap<u64, RelayClient>,
    /// The clients and subscriptions that an event of each topic may match.
    listeners: BTreeSet<(Topic, u64, String)>,
}

struct RelayClient {
    outbox: mpsc::Sender<String>,
    /// Gone after the one attempt that a connection has.
    challenge: Option<String>,
    key: Option<Key>,
    subscriptions: HashMap<String, (Topic, Vec<Filter>)>,
}

/// A channel's events reach only subscriptions to that one channel, as in Buzz.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Channel(Uuid),
    Recipient(String),
    /// Each agent watches the address of its assignment, and is not asked about other events.
    Address(String),
    Workspace,
}

impl Hub {
    pub(super) fn new(archive: Archive, url: RelayUrl, admin: Option<Key>) -> Self {
        Self {
            archive,
            url,
            admin,
            strictness: Strictness::default(),
            meter: None,
            clients: HashMap::new(),
            listeners: BTreeSet::new(),
        }
    }

    pub(super) fn key(&self) -> Key {
        Key::of(&self.archive.keys)
    }

    pub(super) fn serve(mut self, mut inputs: mpsc::Receiver<HubInput>) {
        while let Some(input) = inputs.blocking_recv() {
            match input {
                HubInput::Opened(id, outbox) => self.survive(|hub| hub.greet(id, outbox)),
                HubInput::Frame(id, text) => self.survive(|hub| hub.frame(id, &text)),
                HubInput::Closed(id) => self.survive(|hub| hub.drop_client(id)),
                HubInput::Archive(work) => self.survive(|hub| work(&hub.archive)),
                HubInput::Imitate(strictness, done) => {
                    self.meter = strictness.rate_limits.then(Meter::default);
                    self.strictness = strictness;
                    self.drop_all_clients();
                    let _ = done.send(());
                }
                HubInput::Stop => return,
            }
        }
    }

    /// A panic may have left a stored event undelivered, so every client is dropped.
    /// Each connects again, and asks for what it has missed.
    fn survive(&mut self, step: impl FnOnce(&mut Self)) {
        if let Err(panic) = catch_call(|| step(self)) {
            tracing::error!("{}", panic.in_task(NAME));
            self.drop_all_clients();
        }
    }

    fn greet(&mut self, id: u64, outbox: mpsc::Sender<String>) {
        let challenge = hex::encode(rand::random::<[u8; 32]>());
        let greeting = json!(["AUTH", challenge]);
        let subscriptions = HashMap::new();
        let client = RelayClient { outbox, challenge: Some(challenge), key: None, subscriptions };
        self.clients.insert(id, client);
        self.send(id, greeting);
    }

    fn frame(&mut self, id: u64, text: &str) {
        let Some(key) = self.clients.get(&id).map(|client| client.key) else { return };
        let key = key.ok_or(RefusalReason::from(NOT_SIGNED_IN));
        match ClientMessage::from_json(text) {
            Ok(ClientMessage::Auth(proof)) => {
                let verdict = self.sign_in(id, &proof).map(|()| String::new());
                self.answer(id, proof.id, verdict);
            }
            Ok(ClientMessage::Event(event)) => {
                let event_id = event.id;
                let verdict = key.and_then(|key| self.publish(key, event.into_owned()));
                self.answer(id, event_id, verdict);
            }
            Ok(ClientMessage::Req { subscription_id: name, filters })
                if filters.len() <= FILTER_LIMIT
                    && (1..=ID_LIMIT).contains(&name.as_str().len()) =>
            {
                let filters = filters.into_iter().map(|filter| filter.into_owned()).collect();
                match key.and_then(|key| self.subscribe(id, key, name.as_str(), filters)) {
                    Ok(()) => self.send(id, json!(["EOSE", name])),
                    Err(RefusalReason(reason)) => self.send(id, json!(["CLOSED", name, reason])),
                }
            }
            Ok(ClientMessage::Close(name)) => self.close(id, name.as_str(), ""),
            _ => self.send(
                id,
                json!(["NOTICE", "invalid message: it is malformed, unknown or over a limit"]),
            ),
        }
    }

    fn sign_in(&mut self, id: u64, proof: &Event) -> RelayResult {
        let client = self.clients.get_mut(&id).ok_or(NOT_SIGNED_IN)?;
        require(client.key.is_none(), "auth-required: already authenticated")?;
        let challenge =
            client.challenge.take().ok_or("auth-required: authentication already failed")?;
        let spelling = |url: &RelayUrl| url.to_string().replacen("://localhost", "://127.0.0.1", 1);
        let named = values(proof, "relay").next().and_then(|url| url.parse().ok());
        let sound = proof.kind == Kind::Authentication
            && values(proof, "challenge").next() == Some(&challenge)
            && named.is_some_and(|named| spelling(&named) == spelling(&self.url))
            && proof.created_at.as_secs().abs_diff(now()) <= AUTH_WINDOW
            && proof.verify().is_ok();
        require(sound, "auth-required: verification failed")?;

        let key = Key(proof.pubkey);
        let owner = Attestation::on(proof).map(|attestation| attestation.owner);
        let member =
            |key| RelayResult::Ok(self.admin == Some(key) || self.archive.is_admitted(key)?);
        // A member enters as itself, and Buzz then records no owner for it.
        if self.admin.is_none() || !member(key)? {
            let vouched = self.admin.is_none() || owner.map_or(Ok(false), member)?;
            require(vouched, "restricted: not a relay member")?;
            owner.map_or(Ok(()), |owner| self.archive.record_owner(key, owner))?;
        }
        client.key = Some(key);
        Ok(())
    }

    fn publish(&mut self, key: Key, event: Event) -> RelayResult<String> {
        if let Some(meter) = &mut self.meter {
            let sql = "SELECT owner FROM owners WHERE agent = ?";
            let owner = self.archive.value::<String>(sql, [key.hex()])?;
            meter.admit_event(key, owner.and_then(|it| it.parse().ok()), &event, Instant::now())?;
        }
        let (answer, effects) = EventWrite::make(&self.archive, self.admin, key, event)?;
        for effect in effects {
            match effect {
                ClientUpdate::Deliver(placed) => self.deliver(&placed),
                ClientUpdate::Evict(channel, key) => {
                    for (id, name) in self.listening(Topic::Channel(channel)) {
                        if self.clients.get(&id).is_some_and(|client| client.key == Some(key)) {
                            self.close(id, &name, "restricted: channel access revoked");
                        }
                    }
                }
            }
        }
        Ok(answer)
    }

    fn deliver(&mut self, placed: &PlacedEvent) {
        let topics: BTreeSet<_> = match placed.channel {
            Some(channel) => [Topic::Channel(channel)].into(),
            None => values(&placed.event, "p")
                .map(|key| Topic::Recipient(key.into()))
                .chain(values(&placed.event, "d").map(|address| Topic::Address(address.into())))
                .chain([Topic::Workspace])
                .collect(),
        };
        let json = placed.event.as_json();
        for (id, name) in
            topics.into_iter().flat_map(|topic| self.listening(topic)).collect::<Vec<_>>()
        {
            let may_read = |client: &&RelayClient| {
                client.key.is_some_and(|key| self.strictness.shows(&placed.event, key))
            };
            let client = self.clients.get(&id).filter(may_read);
            let subscription = client.and_then(|client| client.subscriptions.get(&name));
            if subscription
                .is_some_and(|(_, filters)| filters.iter().any(|filter| wants(filter, placed)))
            {
                self.send(id, format!(r#"["EVENT",{},{json}]"#, json!(name)));
            }
        }
    }

    fn subscribe(&mut self, id: u64, key: Key, name: &str, filters: Vec<Filter>) -> RelayResult {
        self.meter.as_mut().map_or(Ok(()), |meter| meter.admit_frame(key, Instant::now()))?;
        self.unsubscribe(id, name);
        filters.iter().try_for_each(|filter| self.strictness.check_filter(filter, key))?;
        let topic = Topic::of(&filters);
        if let Topic::Channel(channel) = topic {
            require(self.archive.can_enter(channel, key)?, "restricted: not a channel member")?;
        } else {
            let allowed = filters.iter().all(|filter| asks_only_for_own(filter, key));
            require(allowed, "restricted: p-gated events require #p matching your pubkey")?;
        }
        let client = self.clients.get_mut(&id).ok_or(NOT_SIGNED_IN)?;
        require(client.subscriptions.len() < SUBSCRIPTION_LIMIT, "error: too many subscriptions")?;
        let mut history = Vec::new();
        let mut seen = BTreeSet::new();
        for filter in &filters {
            for placed in self.archive.find(filter)? {
                let visible = placed
                    .channel
                    .map_or(Ok(true), |channel| self.archive.can_enter(channel, key))?;
                let visible = visible
                    && placed.is_readable_by(key)
                    && self.strictness.shows(&placed.event, key);
                if visible && wants(filter, &placed) && seen.insert(placed.event.id) {
                    history.push(format!(
                        r#"["EVENT",{},{}]"#,
                        json!(name),
                        placed.event.as_json()
                    ));
                }
            }
        }
        // A search has no live part.
        if filters.iter().all(|filter| filter.search.is_none()) {
            self.listeners.insert((topic.clone(), id, name.into()));
            client.subscriptions.insert(name.into(), (topic, filters));
        }
        // Buzz fills the queue before it sends any of it, and then has no room for the EOSE.
        let overflows = history.len() >= OUTPUT_QUEUE;
        history.into_iter().for_each(|frame| self.send(id, frame));
        if overflows {
            self.drop_client(id);
        }
        Ok(())
    }

    fn listening(&self, topic: Topic) -> Vec<(u64, String)> {
        let all = self
            .listeners
            .range((topic.clone(), 0, String::new())..(topic, u64::MAX, String::new()));
        all.map(|(_, id, name)| (*id, name.clone())).collect()
    }

    fn unsubscribe(&mut self, id: u64, name: &str) {
        if let Some((topic, _)) =
            self.clients.get_mut(&id).and_then(|client| client.subscriptions.remove(name))
        {
            self.listeners.remove(&(topic, id, name.into()));
        }
    }

    fn close(&mut self, id: u64, name: &str, reason: &str) {
        self.unsubscribe(id, name);
        self.send(id, json!(["CLOSED", name, reason]));
    }

    fn answer(&mut self, id: u64, event: EventId, verdict: RelayResult<String>) {
        let accepted = verdict.is_ok();
        self.send(
            id,
            json!(["OK", event, accepted, verdict.unwrap_or_else(|RefusalReason(reason)| reason)]),
        );
    }

    /// A client that cannot keep up loses its connection, never a frame alone.
    fn send(&mut self, id: u64, frame: impl ToString) {
        let sent = self.clients.get(&id).map(|client| client.outbox.try_send(frame.to_string()));
        // One that has hung up stays until its last frames have had their turn.
        if let Some(Err(TrySendError::Full(_))) = sent {
            self.drop_client(id);
        }
    }

    fn drop_all_clients(&mut self) {
        self.clients.clear();
        self.listeners.clear();
    }

    fn drop_client(&mut self, id: u64) {
        for (name, (topic, _)) in
            self.clients.remove(&id).into_iter().flat_map(|client| client.subscriptions)
        {
            self.listeners.remove(&(topic, id, name));
        }
    }
}

impl Topic {
    fn of(filters: &[Filter]) -> Self {
        // The one value that every filter gives the tag.
        let sole = |tag| {
            let lists: Option<Vec<_>> =
                filters.iter().map(|filter| filter.generic_tags.get(&tag)).collect();
            let all: BTreeSet<_> = lists?.into_iter().flatten().collect();
            all.first().filter(|_| all.len() == 1).map(|value| value.to_string())
        };
        match (sole(CHANNEL_TAG).and_then(|id| id.parse().ok()), sole(RECIPIENT_TAG)) {
            (Some(channel), _) => Self::Channel(channel),
            (None, Some(key)) => Self::Recipient(key),
            (None, None) => sole(ADDRESS_TAG).map_or(Self::Workspace, Self::Address),
        }
    }
}

fn wants(filter: &Filter, placed: &PlacedEvent) -> bool {
    matches(filter, &placed.event, |channels| {
        placed.channel.is_some_and(|id| channels.contains(&id.to_string()))
    })
}

fn asks_only_for_own(filter: &Filter, key: Key) -> bool {
    let personal = filter
        .kinds
        .as_ref()
        .is_none_or(|kinds| kinds.iter().any(|kind| PERSONAL.contains(&kind.as_u16())));
    let by_id = filter.ids.as_ref().is_some_and(|ids| !ids.is_empty());
    !personal
        || by_id
        || filter.generic_tags.get(&RECIPIENT_TAG).is_some_and(|keys| keys.iter().eq([&key.hex()]))
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::error::TryRecvError;

    use super::*;

    #[test]
    fn a_panic_ends_every_connection_and_its_transaction_and_the_hub_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::open(&folder.path().join("relay.db")).unwrap();
        let mut hub = Hub::new(archive, "ws://127.0.0.1:1".parse().unwrap(), None);
        let connect = |hub: &mut Hub, id| {
            let (outbox, mut frames) = mpsc::channel(OUTPUT_QUEUE);
            hub.greet(id, outbox);
            assert!(frames.try_recv().unwrap().contains("AUTH"));
            frames
        };
        let mut earlier = connect(&mut hub, 1);
        hub.survive(|hub| {
            let _open = hub.archive.db.unchecked_transaction().unwrap();
            panic!("a bug");
        });
        assert_eq!(earlier.try_recv(), Err(TryRecvError::Disconnected));
        assert!(hub.archive.db.is_autocommit());
        let mut later = connect(&mut hub, 2);
        hub.frame(2, "nonsense");
        assert!(later.try_recv().unwrap().contains("NOTICE"));
    }
}
