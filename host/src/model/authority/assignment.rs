//! Which host may run an agent.
//!
//! Every assignment is signed by the owner and has a rank, so all who have read
//! the same records on the relay agree on the holder, with no chain to follow.

use nostr::{Event, EventBuilder, Filter, Kind, Tag};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::authority::signed::{Signed, Statement};
use crate::model::{Key, Name, Seconds};

/// The owner's word on where an agent lives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssignmentGrant {
    /// Settles a tie between two deeds of one epoch.
    pub id: Uuid,
    pub epoch: u64,
    pub agent: Key,
    pub name: Name,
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

    pub fn rank(&self) -> (u64, Uuid) {
        (self.epoch, self.id)
    }
}

impl Statement for AssignmentGrant {
    const PURPOSE: &'static str = "deed";
}

/// A host's word that it has stopped an agent for good. It never expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub deed: Uuid,
    pub was_running: bool,
    pub cursor: Option<Cursor>,
}

impl Statement for Release {
    const PURPOSE: &'static str = "release";
}

/// How far an agent has read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The agent's first Start.
    pub since: Seconds,
    /// Whatever the relay had by this time has been heard.
    pub heard: Seconds,
    /// The oldest mention that was heard, and is still to be settled.
    pub owed: Option<Seconds>,
}

impl Cursor {
    /// Buzz takes events 900 s from its clock, which may be 60 s from ours.
    pub const DRIFT: Seconds = 960;
    pub const CATCH_UP: Seconds = 24 * 3600;

    pub fn starting(since: Seconds) -> Self {
        Self { since, heard: since, owed: None }
    }

    pub fn owing(self, owed: Option<Seconds>) -> Self {
        Self { owed: self.owed.into_iter().chain(owed).min(), ..self }
    }

    /// The oldest timestamp that a mention still to be answered can bear.
    pub fn window(&self, now: Seconds) -> Seconds {
        let missed = self
            .heard
            .saturating_sub(Self::DRIFT)
            .max(now.saturating_sub(Self::CATCH_UP))
            .max(self.since);
        self.owed.map_or(missed, |owed| owed.min(missed))
    }
}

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
        EventBuilder::new(Kind::ApplicationSpecificData, content)
            .tags([Tag::identifier(Self::address(self.deed.agent)), Tag::public_key(owner.0)])
            .allow_self_tagging()
    }

    /// The assignment in a record, if the owner stands behind it. Who published it does not matter.
    pub fn read(record: &Event, owner: Key) -> Option<Self> {
        let assignment: Self = serde_json::from_str(&record.content).ok()?;
        let in_place = record.tags.identifier() == Some(&Self::address(assignment.deed.agent));
        (in_place && assignment.holds(owner)).then_some(assignment)
    }

    pub fn of_agent(agent: Key) -> Filter {
        Filter::new().kind(Kind::ApplicationSpecificData).identifier(Self::address(agent))
    }

    pub fn of_owner(owner: Key) -> Filter {
        Filter::new().kind(Kind::ApplicationSpecificData).pubkey(owner.0)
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

    #[test]
    fn the_window_covers_backdating_and_debts_within_a_day() {
        let cursor = Cursor { since: 1000, heard: 5000, owed: None };
        assert_eq!(cursor.window(6000), 4040);
        assert_eq!(Cursor::starting(1000).window(1001), 1000);
        assert_eq!(cursor.window(200_000), 200_000 - 86_400);
        assert_eq!(Cursor { owed: Some(2000), ..cursor }.window(200_000), 2000);
    }
}
