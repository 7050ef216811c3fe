//! The owner's commands, recorded before they are sent, so that the outcome of each can be learnt later.

use nostr::Keys;
use serde::Serialize;
use uuid::Uuid;

use super::Owner;
use crate::client::target::{Agent, Host};
use crate::control::messages;
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::{Action, Command, Done, Receipt};
use crate::model::authority::signed::Signed;
use crate::model::authority::wire::{ControlMessage, Reassembler};
use crate::model::text::quoted;
use crate::model::{Error, ErrorKind, Name, Result, Seconds};
use crate::relay::wrap;
use crate::store::{Intent, now};

/// Operations that are listed.
const LIST_LIMIT: u32 = 100;

/// A command that was given from this computer, and how it ended.
#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    pub id: Uuid,
    pub at: Seconds,
    pub verb: &'static str,
    pub agent: Name,
    pub host: Name,
    pub state: OperationState,
    pub error: Option<Error>,
}

/// What is known of a command's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OperationState {
    /// No receipt yet, and the host may still take the command.
    Pending,
    Done,
    Failed,
    /// No receipt, and the command has expired. Only the host can say whether it ran.
    Unknown,
}

/// Why a command was not carried out, or is not known to have been.
#[derive(Debug, thiserror::Error)]
pub(super) enum CommandError {
    /// The host refused it because the agent had changed, or was busy with another command.
    #[error(transparent)]
    Conflict(Error),
    #[error(transparent)]
    Other(#[from] Error),
}

impl CommandError {
    /// A receipt's error has only its kind to tell what went wrong.
    fn from_receipt(error: Error) -> Self {
        if error.kind == ErrorKind::Conflict { Self::Conflict(error) } else { Self::Other(error) }
    }
}

impl From<CommandError> for Error {
    fn from((CommandError::Conflict(error) | CommandError::Other(error)): CommandError) -> Self {
        error
    }
}

impl Owner {
    pub(super) async fn send_command(
        &self,
        agent: &Agent,
        revision: u64,
        action: Action,
    ) -> Result<Done, CommandError> {
        let command = sign(&self.computer.owner_keys().await?, agent, revision, action);
        let intent = Intent {
            at: now(),
            agent: agent.name.clone(),
            host: agent.host.name.clone(),
            command,
            receipt: None,
        };
        self.computer.store.put_intent(&intent)?;
        self.send_and_record(&agent.host, intent).await
    }

    /// The latest operations, oldest first, with whatever receipts have come meanwhile.
    pub async fn operations(&self) -> Result<Vec<Operation>> {
        // If the relay cannot be reached, they are listed as they were stored.
        let _ = self.reconcile().await;
        let describe = |Intent { at, agent, host, command, receipt }| {
            let (state, error) = match receipt.map(|receipt: Receipt| receipt.result) {
                Some(Ok(_)) => (OperationState::Done, None),
                Some(Err(error)) => (OperationState::Failed, Some(error.about(&agent))),
                None if command.expires < now() => (OperationState::Unknown, None),
                None => (OperationState::Pending, None),
            };
            Operation { id: command.id, at, verb: command.action.verb(), agent, host, state, error }
        };
        Ok(self.computer.store.intents(LIST_LIMIT)?.into_iter().map(describe).collect())
    }

    /// Sends the same command again: the host carries it out, or repeats its receipt.
    pub async fn retry(&self, id: &str) -> Result<Done> {
        let prefix = id.trim().to_ascii_lowercase();
        let mut found = self.computer.store.intents(LIST_LIMIT)?;
        found.retain(|intent| intent.command.id.to_string().starts_with(&prefix));
        let missing = |_| {
            Error::not_found(
                format!("{} is not the id of one operation", quoted(id)),
                "run `beehive operation list`",
            )
        };
        let [intent] = <[Intent; 1]>::try_from(found).map_err(missing)?;
        let host = self.host_by_key(intent.command.host).await?;
        Ok(self.send_and_record(&host, intent).await?)
    }

    async fn send_and_record(&self, host: &Host, intent: Intent) -> Result<Done, CommandError> {
        let id = intent.command.id.to_string();
        let receipt = self.deliver(host, &intent.command).await.map_err(|error| {
            let hint = [error.hint.clone(), format!("run `beehive operation retry {}`", &id[..8])];
            let hint = hint
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("; then ");
            error.within("the outcome is unknown").with_hint(hint)
        })?;
        let name = intent.agent.clone();
        self.computer.store.put_intent(&Intent { receipt: Some(receipt.clone()), ..intent })?;
        receipt.result.map_err(|error| CommandError::from_receipt(error.about(name)))
    }

    async fn reconcile(&self) -> Result<()> {
        let mut open = self.computer.store.intents(LIST_LIMIT)?;
        open.retain(|intent| intent.receipt.is_none());
        for intent in open.extract_if(.., |intent| {
            self.local_host().is_ok_and(|local| local.key == intent.command.host)
        }) {
            if let receipt @ Some(_) = self.computer.store.receipt(intent.command.id)? {
                self.computer.store.put_intent(&Intent { receipt, ..intent })?;
            }
        }
        let Some(since) = open.iter().map(|intent| intent.at.saturating_sub(Cursor::DRIFT)).min()
        else {
            return Ok(());
        };
        let link = self.owner_link().await?;
        for event in link.query_all(wrap::inbox(link.key(), since)).await? {
            if let Ok((sender, Some(ControlMessage::Receipt(receipt)))) =
                messages::open(&link, &mut Reassembler::default(), link.key(), &event)
                && let Some(intent) = open.iter().find(|intent| {
                    intent.command.id == receipt.operation && intent.command.host == sender
                })
            {
                self.computer
                    .store
                    .put_intent(&Intent { receipt: Some(*receipt), ..intent.clone() })?;
            }
        }
        Ok(())
    }
}

pub(super) fn sign(owner: &Keys, agent: &Agent, revision: u64, action: Action) -> Signed<Command> {
    let id = Uuid::new_v4();
    let expires = now() + Command::LIFETIME;
    Signed::new(
        Command { id, host: agent.host.key, agent: agent.key, revision, expires, action },
        owner,
    )
}
