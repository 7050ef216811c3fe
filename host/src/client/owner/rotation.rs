//! Giving an agent a new key. Its host does most of that alone, on one command.

use futures_util::future::join_all;
use nostr::Keys;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use super::admission::get_in;
use super::agents::is_meant;
use super::transport::RECEIPT_WAIT;
use super::{OPTIONAL_WAIT, Owner};
use crate::client::computer::nsec;
use crate::client::target::{Agent, Host};
use crate::model::agent::status::{Detail, Listing, Query, State};
use crate::model::authority::assignment::AssignmentGrant;
use crate::model::authority::command::{Action, Rotation};
use crate::model::authority::directory::{KeptKey, seal};
use crate::model::authority::signed::Signed;
use crate::model::{Attestation, Context, Error, ErrorKind, Key, Result};
use crate::relay::departure::refusal;
use crate::relay::roles::{Roles, invite, roles_of};
use crate::store::now;

/// What the keys of the facts about unfinished rotations begin with.
const BEGUN: &str = "rotation/";

/// The outcome of changing an agent's key.
pub struct KeyRotation {
    /// With its new key.
    pub agent: Agent,
    pub former: Key,
    pub detail: Detail,
    /// The host had changed the key for an earlier, interrupted command, which this one finished.
    pub resumed: bool,
    /// What the relay refused.
    pub warnings: Vec<Error>,
}

/// A rotation that this computer has yet to finish. Another try uses the same new key.
#[derive(Serialize, Deserialize)]
struct BegunRotation {
    former: Key,
    successor: Key,
    /// The old key's, as far as the owner can see them.
    roles: Roles,
}

impl BegunRotation {
    fn fact(&self) -> String {
        format!("{BEGUN}{}", self.former.hex())
    }
}

impl Owner {
    /// The agent keeps all but its DMs, and the old key is put out. After an interruption the same
    /// argument finishes it.
    pub async fn rotate_key(&self, wanted: &str) -> Result<KeyRotation> {
        let (old, mut begun, done) = match self.begun_rotation(wanted).await? {
            Some((old, begun)) => {
                let done = self.until_rotated(&old, begun.successor).await?;
                (old, begun, done)
            }
            None => {
                let old = self.find_agent(wanted).await?;
                let successor = self.keep_new_key().await?;
                let begun = BegunRotation { former: old.key, successor, roles: Roles::new() };
                (old, begun, None)
            }
        };
        let resumed = done.is_some();
        let detail = match done {
            Some(detail) => detail,
            None => self.send_rotation(&old, &mut begun).await?,
        };
        let agent = Agent { key: begun.successor, ..old.clone() };
        let mut warnings = self.invite_where_missing(&agent, &begun.roles).await?;
        warnings.extend(self.put_out(&old, Some(agent.key)).await?);
        warnings.extend(self.update_desktop_record(&agent, Some(&detail)).await);
        self.remove_standbys(&old).await?;
        self.computer.store.forget_fact(&begun.fact())?;
        Ok(KeyRotation { agent, former: old.key, detail, resumed, warnings })
    }

    /// With the agent under its old key, on the host that has it now.
    async fn begun_rotation(&self, wanted: &str) -> Result<Option<(Agent, BegunRotation)>> {
        for begun in self.computer.store.facts::<BegunRotation>(BEGUN)? {
            let current = match self.assignment(begun.successor).await? {
                None => self.assignment(begun.former).await?,
                rotated => rotated,
            };
            let Some((host, deed)) = current.and_then(|it| Some((it.deed.host?, it.deed))) else {
                self.computer.store.forget_fact(&begun.fact())?;
                continue;
            };
            if [begun.former, begun.successor].iter().any(|key| is_meant(wanted, &deed.name, *key))
            {
                let host = self.host_by_key(host).await?;
                return Ok(Some((
                    Agent { name: deed.name.clone(), key: begun.former, host },
                    begun,
                )));
            }
        }
        Ok(None)
    }

    async fn send_rotation(&self, old: &Agent, begun: &mut BegunRotation) -> Result<Detail> {
        let link = self.owner_link().await?;
        let owner = link.keys();
        let detail = self.detail(old).await?;
        let held = old.held_deed(&detail)?;
        let lost = || Error::not_found("the relay has lost the new key", "run `beehive doctor`");
        let keys = self.kept_keys(begun.successor).await?.ok_or_else(lost)?;
        begun.roles = roles_of(&link, old.key).await?;
        self.computer.store.set_fact(&begun.fact(), &begun)?;
        let attestation = Attestation::new(owner, begun.successor);
        let admitted = get_in(link.url(), &keys, Some(&attestation), Some(&link)).await;
        admitted.map_err(|error| error.within(format_args!("{} keeps its key", old.name)))?;
        let successor = AssignmentGrant {
            id: Uuid::new_v4(),
            epoch: 1,
            agent: begun.successor,
            born: now(),
            from: None,
            ..held.clone()
        };
        let rotation = Rotation {
            end: Signed::new(held.overruled(Uuid::new_v4(), None), owner),
            successor: Signed::new(successor, owner),
            attestation,
            sealed_key: seal(owner, old.host.key, nsec(&keys).expose_secret())?,
        };
        let sending =
            self.send_command(old, detail.revision, Action::RotateKey(Box::new(rotation)));
        // A turn can outlast the wait for the receipt, and only this command does the owner's part.
        sending.await.map_err(Error::from).map_err(|error| match error.kind {
            ErrorKind::Unavailable => {
                error.with_hint(format!("run `beehive agent rotate-key {}` again", old.name))
            }
            _ => error,
        })?;
        self.until_rotated(old, begun.successor).await?.ok_or_else(|| {
            Error::conflict(
                format!("{} was removed meanwhile", old.name),
                "run `beehive agent list`",
            )
        })
    }

    /// Waits while the host is at it. None if the agent does not have the new key then.
    async fn until_rotated(&self, old: &Agent, successor: Key) -> Result<Option<Detail>> {
        let detail = |key| self.query::<Option<Detail>>(&old.host, Query::Agent(key));
        let watching = async {
            let mut after = None;
            loop {
                after =
                    Some(self.query::<Listing>(&old.host, Query::Agents { after }).await?.version);
                let is_at_it =
                    detail(old.key).await?.is_some_and(|it| it.summary.state == State::Moving);
                match detail(successor).await? {
                    Some(new) if new.summary.state != State::Starting => return Ok(Some(new)),
                    None if !is_at_it => return Ok(None),
                    _ => {}
                }
            }
        };
        timeout(RECEIPT_WAIT, watching).await.unwrap_or_else(|_| {
            Err(Error::unavailable(
                format!("the host `{}` is still changing the key", old.host.name),
                format!("run `beehive agent logs {}`, then this command again", old.name),
            ))
        })
    }

    /// Into those channels that did not take the old key's invitation.
    async fn invite_where_missing(&self, agent: &Agent, roles: &Roles) -> Result<Vec<Error>> {
        let link = self.owner_link().await?;
        let joined = roles_of(&link, agent.key).await?;
        let mut refusals = Vec::new();
        for (channel, role) in roles.iter().filter(|(channel, _)| !joined.contains_key(channel)) {
            refusals.extend(refusal(invite(&link, *channel, agent.key, role).await)?.map(
                |error| {
                    let hint = format!("ask an admin of that channel to add {}", agent.key);
                    error.within(format_args!("the new key is not in {channel}")).with_hint(hint)
                },
            ));
        }
        Ok(refusals)
    }

    /// A host that the agent has moved from still has the old key, under the agent's name.
    /// One that is silent keeps it.
    async fn remove_standbys(&self, old: &Agent) -> Result<()> {
        let remove = |host: Host| async move {
            let standby = Agent { host, ..old.clone() };
            if let Ok(Ok(_)) = timeout(OPTIONAL_WAIT, self.detail(&standby)).await {
                let _ = self.remove_agent(&standby).await;
            }
        };
        let others = self.hosts().await?.into_iter().filter(|host| host.key != old.host.key);
        join_all(others.map(remove)).await;
        Ok(())
    }

    /// Makes a key, of which the owner keeps a copy on the relay.
    pub(super) async fn keep_new_key(&self) -> Result<Key> {
        let keys = Keys::generate();
        let kept = KeptKey { agent: Key::of(&keys), secret: nsec(&keys).expose_secret().into() };
        self.publish_record(&kept).await.map(|()| kept.agent)
    }

    /// None for a key that was registered.
    pub(super) async fn kept_keys(&self, agent: Key) -> Result<Option<Keys>> {
        let kept = self.record::<KeptKey>(&agent.hex()).await?;
        let parse = |kept: KeptKey| Keys::parse(&kept.secret);
        kept.map(parse).transpose().context("the owner's copy of its key is damaged")
    }
}
