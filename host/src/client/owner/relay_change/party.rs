//! Who goes to the new relay, and what each takes along.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use nostr::{Event, Keys};

use super::OldRelay;
use super::channels::{CopiedChannel, copy_channels};
use crate::client::owner::Owner;
use crate::client::owner::admission::{get_in, sign_in};
use crate::client::target::Host;
use crate::model::authority::assignment::Assignment;
use crate::model::authority::directory::superseding;
use crate::model::buzz::message::kind;
use crate::model::text::list;
use crate::model::{Attestation, Error, Key, Name, RelayUrl, Result, Seconds};
use crate::relay::copying::{copy_notes, copy_records};
use crate::relay::departure::refusal;
use crate::relay::{Link, assignments};
use crate::store::now;
use crate::vault::VaultError;

/// Keys that are signed in at once.
const AT_ONCE: usize = 8;
/// Refused keys that an error names.
const NAMED: usize = 20;

/// A host or an agent whose secret key is at hand.
#[derive(Clone)]
pub(super) struct Traveller {
    pub name: Name,
    keys: Keys,
    attestation: Option<Attestation>,
}

/// All that this computer can speak for.
pub(super) struct Party {
    owner: Key,
    owner_keys: Option<Keys>,
    host: Option<Traveller>,
    pub agents: Vec<Traveller>,
    /// Agents whose key is neither here nor kept by the owner.
    keyless: Vec<Name>,
    pub other_hosts: Vec<Host>,
    /// Each agent's newest. Those that have ended keep a restored backup silent.
    assignments: BTreeMap<Key, Assignment>,
}

impl Owner {
    /// It fails if the new relay does not admit the owner, or the old one cannot be read.
    pub(super) async fn gather_party(&self, url: &RelayUrl, old: OldRelay) -> Result<Party> {
        let computer = &self.computer;
        let (settings, vault) = (computer.settings()?, computer.vault()?);
        let mut party = Party {
            owner: settings.owner,
            owner_keys: None,
            host: None,
            agents: vec![],
            keyless: vec![],
            other_hosts: vec![],
            assignments: BTreeMap::new(),
        };
        if let Some(host) = settings.host {
            let keys = vault.keys(host.key).await?;
            party.host = Some(Traveller { name: host.name, keys, attestation: host.attestation });
        }
        if party.host.is_none() || computer.is_logged_in().await? {
            party.owner_keys = Some(computer.owner_keys().await?);
        }
        let all = || Assignment::of_owner(settings.owner);
        let mut known = Vec::new();
        if let Some(link) = party.owner_on(url).await? {
            known.extend(assignments::highest(&link, settings.owner, all()).await?);
        }
        let reads_old = old == OldRelay::Copy && party.owner_keys.is_some();
        if reads_old {
            let link = self.owner_link().await.map_err(unread)?;
            known.extend(assignments::highest(&link, settings.owner, all()).await?);
            party.other_hosts = self.hosts().await?.into_iter().filter(|it| !it.is_local).collect();
        } else if let (OldRelay::Copy, Some(host)) = (old, party.host.clone()) {
            computer.open_link(host.keys, host.attestation).await?.ready().await.map_err(unread)?;
        }
        let slots = computer.store.slots()?;
        known.extend(slots.iter().filter_map(|slot| slot.assignment.clone()));
        let here = party.host.as_ref().map(|host| Key::of(&host.keys));
        known.retain(|it| it.deed.host == here || party.owner_keys.is_some());
        party.assignments = Assignment::highest(known);

        for Assignment { deed, .. } in
            party.assignments.values().filter(|it| it.deed.host.is_some())
        {
            let keys = match vault.keys(deed.agent).await {
                Err(VaultError::Missing(_)) if reads_old => self.kept_keys(deed.agent).await?,
                Err(VaultError::Missing(_)) => None,
                found => Some(found?),
            };
            let attestation = match slots.iter().find(|slot| slot.agent == deed.agent) {
                Some(slot) => Some(slot.attestation.clone()),
                None => party.owner_keys.as_ref().map(|owner| Attestation::new(owner, deed.agent)),
            };
            match keys {
                Some(keys) => {
                    party.agents.push(Traveller { name: deed.name.clone(), keys, attestation })
                }
                None => party.keyless.push(deed.name.clone()),
            }
        }
        party.agents.sort_by_key(|agent| agent.name.clone());
        Ok(party)
    }
}

impl Party {
    /// None on a host that does not have the owner's key.
    pub(super) async fn owner_on(&self, url: &RelayUrl) -> Result<Option<Link>> {
        let Some(keys) = &self.owner_keys else { return Ok(None) };
        let link = sign_in(url, keys, None).await;
        link.map(Some).map_err(|error| error.within("the owner cannot sign in"))
    }

    /// The error names all who are refused, so that the relay's admin need be asked only once.
    pub(super) async fn check_admitted(&self, url: &RelayUrl) -> Result<()> {
        let owner = self.owner_on(url).await?;
        let mut checks = Vec::new();
        for Traveller { name, keys, attestation } in self.host.iter().chain(&self.agents) {
            let entering = get_in(url, keys, attestation.as_ref(), owner.as_ref());
            checks.push(async move {
                let refused = refusal(entering.await)?;
                Ok::<_, Error>(refused.map(|error| (format!("{name} ({})", Key::of(keys)), error)))
            });
        }
        let refused: Vec<_> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
        let (names, errors): (Vec<_>, Vec<_>) = refused.into_iter().flatten().unzip();
        let Some(first) = errors.into_iter().next() else { return Ok(()) };
        let more = if names.len() > NAMED { " and more" } else { "" };
        Err(first.within(format_args!("{}{more} cannot sign in", list(names.iter().take(NAMED)))))
    }

    /// Those that the relay lacks, since a host publishes only its own, and only once it has come.
    pub(super) async fn publish_assignments(&self, url: &RelayUrl) -> Result<()> {
        let Some(link) = self.owner_on(url).await? else { return Ok(()) };
        let records = link.query_all(Assignment::of_owner(self.owner)).await?;
        let there =
            Assignment::highest(records.iter().filter_map(|it| Assignment::read(it, self.owner)));
        for (agent, assignment) in &self.assignments {
            if there.get(agent).is_none_or(|it| it.deed.precedence() < assignment.deed.precedence())
            {
                let old = link.query(Assignment::of_agent(*agent).author(self.owner.0)).await?;
                let record = superseding(assignment.record(self.owner), old.last(), now());
                link.publish(&link.sign(record)?).await?;
            }
        }
        Ok(())
    }

    /// Copies the agents' notes and profiles, and the owner's records and channels. Returns
    /// those channels, and what was left behind. `copied_at` is as in [`copy_notes`].
    pub(super) async fn copy(
        &self,
        from: &RelayUrl,
        to: &RelayUrl,
        copied_at: Seconds,
    ) -> Result<(Vec<CopiedChannel>, Vec<Error>)> {
        let copies: Vec<_> =
            self.agents.iter().map(|it| it.copy(from, to, self.owner, copied_at)).collect();
        stream::iter(copies).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        let mut warnings = Vec::from_iter(self.keyless.iter().map(|name| {
            Error::not_found(
                format!("the key of {name} is not at hand, so its notes were not copied"),
                "run `beehive host set-relay` on its host while the old relay answers",
            )
        }));
        let (Some(old), Some(new)) = (self.owner_on(from).await?, self.owner_on(to).await?) else {
            return Ok((vec![], warnings));
        };
        copy_records(&old, &new, kind::APP_DATA, is_beehives).await?;
        let assigned = self.assignments.values().filter(|it| it.deed.host.is_some());
        let agents: Vec<_> = assigned.map(|assignment| assignment.deed.agent).collect();
        let lists_one = |record: &Event| {
            let listed = record.tags.identifier().and_then(|key| key.parse().ok());
            listed.is_some_and(|key: Key| agents.contains(&key))
        };
        // Older relays refuse this kind, and nothing of Beehive's depends on it.
        refusal(copy_records(&old, &new, kind::MANAGED_AGENT, lists_one).await)?;
        let (channels, refusals) = copy_channels(&old, &new, &agents).await?;
        warnings.extend(refusals);
        Ok((channels, warnings))
    }
}

impl Traveller {
    async fn on(&self, url: &RelayUrl) -> Result<Link> {
        sign_in(url, &self.keys, self.attestation.as_ref()).await
    }

    async fn copy(
        &self,
        from: &RelayUrl,
        to: &RelayUrl,
        owner: Key,
        copied_at: Seconds,
    ) -> Result<()> {
        let copying = async {
            let (old, new) = (self.on(from).await?, self.on(to).await?);
            copy_notes(&old, &new, owner, copied_at).await?;
            copy_records(&old, &new, kind::PROFILE, |_| true).await
        };
        copying.await.map_err(|error| error.within(format_args!("cannot take {} along", self.name)))
    }
}

/// Other programs keep records of this kind too. Assignments go by their rank, not by their stamp.
fn is_beehives(record: &Event) -> bool {
    let address = record.tags.identifier().unwrap_or_default();
    address.starts_with("beehive/") && Assignment::read(record, Key(record.pubkey)).is_none()
}

fn unread(error: Error) -> Error {
    let hint = "to go without the notes, profiles and channels there, add `--skip-old-relay`";
    error.within("nothing can be copied").with_hint(hint)
}
