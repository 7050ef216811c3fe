//! Asking an agent that is someone else's, with nothing but a key and the relay's URL.

use nostr::{Event, Filter, Kind};
use secrecy::SecretString;
use serde_json::Value;

use super::computer::parse_secret_key;
use super::owner::OwnerThread;
use crate::model::buzz::listing::shuts_out;
use crate::model::buzz::message::kind;
use crate::model::text::{is_secret_key, line, list, quoted};
use crate::model::{Attestation, Error, ErrorKind, Key, RelayUrl, Result};
use crate::relay::Link;
use crate::relay::channels::{self, Channel};

/// The authors in one query.
const AUTHORS: usize = 200;

/// Someone on a relay who commands no agent. It reads and writes no state folder.
pub(super) struct Guest {
    link: Link,
}

/// An agent, as its profile on the relay shows it.
pub(super) struct ListedAgent {
    pub key: Key,
    pub name: String,
    other_name: Option<String>,
    owner: Key,
}

impl Guest {
    pub(super) fn new(link: Link) -> Self {
        Self { link }
    }

    pub(super) async fn sign_in(relay: RelayUrl, key: &SecretString) -> Result<Self> {
        let link = Link::open(relay, parse_secret_key(key)?, None);
        link.ready().await.map_err(|error| match error.kind {
            ErrorKind::Refused => error,
            _ => error.with_hint("check the relay's URL, and that it is running"),
        })?;
        Ok(Self::new(link))
    }

    /// A new thread in one of the agent's channels, or in a DM with it. Anyone can take any name,
    /// so a name counts only among the members of a channel.
    pub(super) async fn open_thread(
        &self,
        wanted: &str,
        channel: Option<&str>,
    ) -> Result<(ListedAgent, OwnerThread)> {
        let (agent, channel) = match (wanted.parse::<Key>(), channel) {
            (Ok(key), _) => {
                let agent = self.by_key(key).await?;
                let channel = match channel {
                    Some(wanted) => Some(self.channel_of(&agent, wanted).await?),
                    None => None,
                };
                (agent, channel)
            }
            (Err(error), _) if is_secret_key(wanted) => return Err(error),
            (Err(_), Some(channel)) => {
                let channel =
                    channels::find(&self.link, channel).await.map_err(|error| {
                        match error.kind {
                            ErrorKind::NotFound => error.with_hint(
                                "name the agent by its key, or have this key added to the channel",
                            ),
                            _ => error,
                        }
                    })?;
                (self.by_name(wanted, &channel).await?, Some(channel))
            }
            (Err(_), None) => {
                return Err(Error::invalid(
                    format!("only its owner can name {} without a channel", quoted(wanted)),
                    "give the agent's key, which `beehive agent show` prints, or add `--channel`",
                ));
            }
        };
        self.check_audience(&agent).await?;
        let thread = OwnerThread::open(self.link.clone(), agent.key, channel).await?;
        Ok((agent, thread))
    }

    async fn by_key(&self, key: Key) -> Result<ListedAgent> {
        self.agents_among(&[key]).await?.pop().ok_or_else(|| {
            Error::not_found(
                format!("no agent with the key {key} has been started on {}", self.link.url()),
                "ask its owner to run `beehive agent show`, and to start it",
            )
        })
    }

    async fn by_name(&self, wanted: &str, channel: &Channel) -> Result<ListedAgent> {
        let name = wanted.trim().trim_start_matches('@').to_lowercase();
        let mut agents = self.agents_among(&channel.members).await?;
        agents.retain(|agent| {
            agent.other_name.iter().chain([&agent.name]).any(|it| it.to_lowercase() == name)
        });
        let (wanted, channel) = (quoted(wanted), quoted(&channel.name));
        if agents.len() > 1 {
            return Err(Error::conflict(
                format!("{} agents in {channel} are called {wanted}", agents.len()),
                format!("give one of their keys: {}", list(agents.iter().map(|it| it.key))),
            ));
        }
        agents.pop().ok_or_else(|| {
            let hint = "ask its owner to run `beehive channel add`, and to start it";
            Error::not_found(format!("no agent in {channel} is called {wanted}"), hint)
        })
    }

    /// An open channel can be written to without joining it.
    async fn channel_of(&self, agent: &ListedAgent, wanted: &str) -> Result<Channel> {
        channels::find_of(&self.link, agent.key, wanted).await?.ok_or_else(|| {
            Error::not_found(
                format!("{} is in no channel called {} that this key can see", agent.name, quoted(wanted)),
                "ask its owner to run `beehive channel list`; a private channel needs this key as a member",
            )
        })
    }

    async fn agents_among(&self, keys: &[Key]) -> Result<Vec<ListedAgent>> {
        let mut agents = Vec::new();
        for keys in keys.chunks(AUTHORS) {
            let profiles = self.link.query(published(kind::PROFILE, keys)).await?;
            agents.extend(profiles.iter().filter_map(ListedAgent::read));
        }
        Ok(agents)
    }

    /// An agent tells a stranger only once a day that it will not answer, so its listing is read first.
    async fn check_audience(&self, agent: &ListedAgent) -> Result<()> {
        let me = self.link.key();
        let listing = self.link.query(published(kind::AGENT_PROFILE, &[agent.key])).await?.pop();
        let is_left_out = listing.is_some_and(|listing| shuts_out(&listing, me));
        if !is_left_out || me == agent.owner {
            return Ok(());
        }
        // Its owner's other agents may ask too.
        if self.agents_among(&[me]).await?.iter().any(|own| own.owner == agent.owner) {
            return Ok(());
        }
        Err(Error::refused(
            format!("{} answers only those whom its owner has chosen, and not {me}", agent.name),
            format!(
                "ask its owner to run `beehive agent save {0} --respond-to {me}`, with any keys \
                 that are listed already, and `beehive agent restart {0}`",
                agent.key
            ),
        ))
    }
}

impl ListedAgent {
    /// None for a person, whose profile no owner has attested.
    fn read(profile: &Event) -> Option<Self> {
        let key = Key(profile.pubkey);
        let content: Value = serde_json::from_str(&profile.content).unwrap_or_default();
        let name = |field: &str| content[field].as_str().map(|name| line(name, 128));
        Some(Self {
            owner: Attestation::on(profile)?.owner,
            name: name("name").unwrap_or_else(|| key.short()),
            other_name: name("display_name"),
            key,
        })
    }
}

fn published(kind: u16, authors: &[Key]) -> Filter {
    Filter::new().kind(Kind::from(kind)).authors(authors.iter().map(|key| key.0))
}
