//! What a host tells the owner of its conversations.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::agent::conversation::{Conversation, Place};
use crate::model::agent::push::PushedBranch;
use crate::model::buzz::message::Thread;
use crate::model::catalog::workspace::WorkSummary;
use crate::model::money::Spend;
use crate::model::text::{line, list, quoted};
use crate::model::{Error, Key, Name, Result, serde_as_text};

/// The most conversations that a host lists at once, and likewise other folders.
pub const LIST_LIMIT: usize = 1000;
/// How long a host looks for unpublished work before it answers with a list.
pub const LIST_SECONDS: u64 = 5;
/// The most bytes of a diff.
pub const DIFF_LIMIT: usize = 1 << 20;

/// Which conversations a host is to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConversationFilter {
    /// A name or a key. The agent need not be on the host any more.
    pub agent: Option<String>,
    pub id: Option<IdPrefix>,
    pub thread: Option<Thread>,
    pub limit: usize,
    /// Whether to look for unpublished work, which runs Git in each checkout.
    pub checks_work: bool,
}

impl ConversationFilter {
    pub fn takes_agent(&self, name: &Name, key: Option<Key>) -> bool {
        self.agent.as_ref().is_none_or(|wanted| {
            wanted.parse().as_ref() == Ok(name) || key.is_some_and(|key| wanted.parse() == Ok(key))
        })
    }
}

/// The start of a conversation's id, or all of it.
#[derive(Clone, Debug, PartialEq)]
pub struct IdPrefix(String);

impl IdPrefix {
    pub fn begins(&self, id: &str) -> bool {
        id.starts_with(&self.0)
    }

    /// The only one of `found`, which are those that it begins. `describe` names one in an error.
    pub fn only<T>(&self, found: Vec<T>, describe: impl Fn(&T) -> String) -> Result<T> {
        match <[T; 1]>::try_from(found) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => Err(Error::not_found(
                format!("there is no conversation `{self}`"),
                "run `beehive conversation list`",
            )),
            Err(several) => Err(Error::invalid(
                format!(
                    "several conversations begin with `{self}`: {}",
                    list(several.iter().take(10).map(describe))
                ),
                "run the command again with more of the id",
            )),
        }
    }
}

impl FromStr for IdPrefix {
    type Err = Error;

    /// Takes any letter case, and the conversation's branch.
    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().rsplit('/').next().unwrap_or_default();
        if (1..=10).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Ok(Self(digits.to_ascii_lowercase()));
        }
        Err(Error::invalid(
            format!("{} is not a conversation's id or branch", quoted(text)),
            "run `beehive conversation list`",
        ))
    }
}

impl Display for IdPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(IdPrefix);

/// One host's answer to a [`ConversationFilter`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationListing {
    /// The most recently used comes first.
    pub conversations: Vec<ConversationReport>,
    /// How many there are, with those past the limit.
    pub total: usize,
    /// Empty if the filter names an id or a thread.
    pub other_folders: Vec<OtherFolder>,
}

/// A conversation, with the present state of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationReport {
    #[serde(flatten)]
    pub record: Conversation,
    pub state: ConversationState,
    /// Where it works, on its host.
    pub folder: PathBuf,
    /// Whether it has work that exists nowhere else. None: that was not checked, or could not be.
    pub unpublished: Option<bool>,
    /// Only of a checkout.
    pub work: Option<WorkSummary>,
    /// The most recently pushed comes first.
    #[serde(default)]
    pub pushed: Vec<PushedBranch>,
    /// Why its work could not be checked.
    pub error: Option<Error>,
    /// What its turns on this host have used.
    #[serde(default)]
    pub spend: Spend,
}

/// What a conversation is doing, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ConversationState {
    /// A turn is running.
    Working,
    Idle,
    /// Its checkout is packed away until the next mention.
    Packed,
    /// Its files are not on this host, as after a restore. The next mention starts afresh.
    Missing,
}

impl ConversationReport {
    /// Its channel, or that it is a DM.
    pub fn channel(&self) -> String {
        match (self.record.thread, &self.record.channel_name) {
            (None, _) => "buzz-acp".into(),
            _ if self.record.is_dm => "DM".into(),
            (_, Some(name)) => format!("#{}", line(name, 30)),
            (Some(thread), None) => thread.channel.to_string(),
        }
    }

    /// Its kind of place, in words.
    pub fn place(&self) -> String {
        match &self.record.place {
            Place::Own => "a folder of its own".into(),
            Place::Checkout(source) => format!("its own checkout of {source}"),
            Place::Shared(_) => "the operator's folder, with other conversations".into(),
            Place::InPlace(_) => "the operator's repository, in place".into(),
        }
    }

    /// What removing it would lose, in a few words.
    pub fn unpublished_work(&self) -> String {
        match (self.unpublished, &self.work) {
            (None, _) if self.error.is_some() => "unreadable".into(),
            (None, _) => "not checked".into(),
            (Some(false), _) => "none".into(),
            (Some(true), None) => "files".into(),
            (Some(true), Some(work)) if work.problem.is_some() => "a damaged checkout".into(),
            (Some(true), Some(work)) => {
                let counts = [
                    (work.commits, "commit", "commits"),
                    (work.changed, "changed file", "changed files"),
                    (work.stashes, "stash", "stashes"),
                    (work.ignored, "ignored file", "ignored files"),
                ];
                let counted = counts.into_iter().filter(|(count, ..)| *count > 0);
                let words =
                    |(count, one, many)| format!("{count} {}", if count == 1 { one } else { many });
                list(counted.map(words))
            }
        }
    }
}

/// A folder that may hold an agent's work, and belongs to no conversation. Nothing prunes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherFolder {
    pub kind: OtherFolderKind,
    pub agent: Option<Name>,
    pub path: PathBuf,
}

/// Why a folder belongs to no conversation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum OtherFolderKind {
    /// The one HOME that an agent had under format 1.
    #[strum(to_string = "earlier home")]
    EarlierHome,
    /// The folder of its own that an agent had under format 1.
    #[strum(to_string = "earlier workspace")]
    EarlierWorkspace,
    /// The database does not know it, as after restoring an older backup.
    #[strum(to_string = "unrecorded conversation")]
    Unrecorded,
}
