//! Which host may run an agent.
//!
//! Every assignment is signed by the owner and has a rank, so all who have read
//! the same records on the relay agree on the holder, with no chain to follow.

use std::collections::BTreeMap;

use nostr::{Event, EventBuilder, Filter, Kind, Tag};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::authority::signed::{Signed, Statement};
use crate::model::buzz::message::kind;
use crate::model::{Key, Name, Seconds};

/// The owner's signed statement of which host runs an agent. The protocol calls it a deed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssignmentGrant {
    /// Settles a tie between two deeds of one epoch.
    pub id: Uuid,
    pub epoch: u64,
    pub agent: Key,
    pub name: Name,
    /// How often the agent has been renamed.
    #[serde(default)]
    pub renames: u32,
    /// When the agent was added. Nothing older is ever answered.
    pub born: Seconds,
    /// None: the agent was removed.
    pub host: Option<Key>,
    /// In a Move, the host whose release the deed needs.
    pub from: Option<Key>,
}

impl AssignmentGrant {
    /// The deed of a Move from the present holder.
    pub fn moved(&self, id: Uuid, to: Key) -> Self {
        Self { id, epoch: self.epoch + 1, host: Some(to), from: self.host, ..self.clone() }
    }

    /// A deed that needs no host's consent. It skips an epoch, to outrank a Move under way.
    pub fn overruled(&self, id: Uuid, host: Option<Key>) -> Self {
        Self { id, epoch: self.epoch + 2, host, from: None, ..self.clone() }
    }

    /// The same deed under another name, and so of the same rank.
    pub fn renamed(&self, name: Name) -> Self {
        Self { name, renames: self.renames.saturating_add(1), ..self.clone() }
    }

    pub fn rank(&self) -> (u64, Uuid) {
        (self.epoch, self.id)
    }

    /// Of deeds of one rank, the one with the latest name counts.
    pub fn precedence(&self) -> ((u64, Uuid), u32) {
        (self.rank(), self.renames)
    }
}

impl Statement for AssignmentGrant {
    const PURPOSE: &'static str = "deed";
}

/// The key that an agent had before its present one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormerKey {
    pub key: Key,
    /// When it had left its channels.
    pub until: Seconds,
}

/// A host's signed statement that it has stopped an agent for good. It never expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub deed: Uuid,
    pub was_running: bool,
    pub cursor: Option<Cursor>,
}

impl Statement for Release {
    const PURPOSE: &'static str = "release";
}

/// Where an agent begins to read a channel that has no cursor of its own on this host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The agent's first Start.
    pub since: Seconds,
    /// Whatever the relay had by this time has been heard.
    pub heard: Seconds,
    /// The oldest mention that an earlier host had heard and not settled.
    pub owed: Option<Seconds>,
    /// This host has recorded which mentions were there before `since`. Any that it finds
    /// afterwards are later ones, whatever their stamps say.
    #[serde(default)]
    pub has_baseline: bool,
}

impl Cursor {
    /// Buzz takes events 900 s from its clock, which may be 60 s from ours.
    pub const DRIFT: Seconds = 960;
    /// How far back a catch-up looks for mentions that were never heard.
    pub const CATCH_UP: Seconds = 24 * 3600;

    pub fn starting(since: Seconds) -> Self {
        Self { since, heard: since, owed: None, has_baseline: false }
    }
}

/// The owner's grant, with the release of the host that it takes the agent from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub deed: Signed<AssignmentGrant>,
    pub release: Option<Signed<Release>>,
}

impl Assignment {
    pub fn holds(&self, owner: Key) -> bool {
        let released = match (self.deed.from, &self.release) {
            (None, None) => true,
            (Some(from), Some(release)) => release.deed == self.deed.id && release.is_by(from),
            _ => false,
        };
        released && self.deed.is_by(owner)
    }

    /// The record on the relay. Each author has its own, so none can overwrite a newer one.
    pub fn record(&self, owner: Key) -> EventBuilder {
        let content = serde_json::to_string(self).expect("an assignment has only string keys");
        EventBuilder::new(Kind::from(kind::SHARED_RECORD), content)
            .tags([Tag::identifier(Self::address(self.deed.agent)), Tag::public_key(owner.0)])
            .allow_self_tagging()
    }

    /// The assignment in a record, if the owner stands behind it. Who published it does not matter.
    pub fn read(record: &Event, owner: Key) -> Option<Self> {
        let assignment: Self = serde_json::from_str(&record.content).ok()?;
        let in_place = record.tags.identifier() == Some(&Self::address(assignment.deed.agent));
        (in_place && assignment.holds(owner)).then_some(assignment)
    }

    /// Each agent's highest, and of equals the last.
    pub fn highest(all: impl IntoIterator<Item = Self>) -> BTreeMap<Key, Self> {
        let mut all: Vec<_> = all.into_iter().collect();
        all.sort_by_key(|assignment| assignment.deed.precedence());
        all.into_iter().map(|assignment| (assignment.deed.agent, assignment)).collect()
    }

    pub fn of_agent(agent: Key) -> Filter {
        Self::of_agents(&[agent])
    }

    pub fn of_agents(agents: &[Key]) -> Filter {
        let addresses = agents.iter().copied().map(Self::address);
        Filter::new().kind(Kind::from(kind::SHARED_RECORD)).identifiers(addresses)
    }

    pub fn of_owner(owner: Key) -> Filter {
        Filter::new().kind(Kind::from(kind::SHARED_RECORD)).pubkey(owner.0)
    }

    fn address(agent: Key) -> String {
        format!("beehive/assignment/{}", agent.hex())
    }
}

#[cfg(test)]
mod tests {
    use nostr::Keys;

    use super::*;

    #[test]
    fn a_move_needs_the_owner_and_the_source() {
        let [owner, source, target] = [(); 3].map(|()| Keys::generate());
        let (agent, name) = (Key::of(&Keys::generate()), "scout".parse().unwrap());
        let first = AssignmentGrant {
            id: Uuid::nil(),
            epoch: 1,
            agent,
            name,
            renames: 0,
            born: 0,
            host: Some(Key::of(&source)),
            from: None,
        };
        let deed = first.moved(Uuid::max(), Key::of(&target));
        let holds = |signer: &Keys, release: Option<(&Keys, Uuid)>| {
            let release = release.map(|(by, deed)| {
                Signed::new(Release { deed, was_running: true, cursor: None }, by)
            });
            Assignment { deed: Signed::new(deed.clone(), signer), release }.holds(Key::of(&owner))
        };
        assert!(holds(&owner, Some((&source, deed.id))));
        assert!(!holds(&owner, None));
        assert!(!holds(&owner, Some((&target, deed.id))));
        assert!(!holds(&owner, Some((&source, first.id))));
        assert!(!holds(&source, Some((&source, deed.id))));
    }
}
