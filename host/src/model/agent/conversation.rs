//! Conversations: each has a session, a home and a place of work of its own.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::buzz::message::Thread;
use crate::model::git::branches::branch_name;
use crate::model::text::quoted;
use crate::model::{Error, Key, Name, Result, Seconds, serde_as_text};

/// One thread of one agent, in one place of work. If the agent is given another workspace, the
/// thread goes on in a new conversation, and this one keeps its work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: ConversationId,
    pub agent: Key,
    /// As it was when the conversation began. The agent may have been removed since.
    pub agent_name: Name,
    /// None for a spare, and for a session of `buzz-acp`, which does not name its threads.
    pub thread: Option<Thread>,
    /// Its thread is in a direct message.
    pub is_dm: bool,
    /// As it was at the latest turn. None in a direct message.
    pub channel_name: Option<String>,
    /// The first words of the message that began it.
    pub topic: String,
    /// None: the agent had no workspace.
    pub workspace: Option<Name>,
    pub place: Place,
    /// The branch that its checkout began on. None in any other place.
    pub branch: Option<String>,
    /// Its latest turn could read other channels, so its home may hold what they said.
    #[serde(default)]
    pub reached_all: bool,
    pub began: Seconds,
    /// When its latest turn began.
    pub used: Seconds,
}

impl Conversation {
    /// The branch that a new checkout of it is on. None if it works in no checkout.
    pub fn first_branch(&self) -> Option<String> {
        let named = || branch_name(&self.agent_name, &self.id.to_string());
        matches!(self.place, Place::Checkout(_)).then(named)
    }
}

/// Where a conversation works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// A folder of its own, which was empty at first.
    Own,
    /// A clone of its own of the repository at this path or URL.
    Checkout(String),
    /// The operator's plain folder, which other conversations use at the same time.
    Shared(PathBuf),
    /// The operator's repository itself, in which one turn runs at a time.
    InPlace(PathBuf),
}

/// Ten random hex digits, which name a conversation, its folder and its branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConversationId([u8; 5]);

impl From<[u8; 5]> for ConversationId {
    fn from(random: [u8; 5]) -> Self {
        Self(random)
    }
}

impl FromStr for ConversationId {
    type Err = Error;

    /// Takes the conversation's branch too.
    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().rsplit('/').next().unwrap_or_default();
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| {
            Error::invalid(
                format!("{} is not the id of a conversation", quoted(text)),
                "run `beehive conversation list`",
            )
        })
    }
}

impl Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

serde_as_text!(ConversationId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_as_people_type_it_and_is_never_a_path() {
        let id = ConversationId::from([0xab, 1, 2, 3, 4]);
        for typed in ["ab01020304", " AB01020304\n", "beehive/bee/ab01020304"] {
            assert_eq!(typed.parse(), Ok(id));
        }
        for bad in ["", "..", "ab0102030", "ab010203045", "ab01020304/.."] {
            assert!(bad.parse::<ConversationId>().is_err(), "{bad:?}");
        }
    }
}
