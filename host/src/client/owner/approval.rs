//! The owner's yes or no to an agent that asks to use a tool.

use nostr::EventId;

use super::Owner;
use crate::client::target::Agent;
use crate::model::agent::status::TurnReport;
use crate::model::agent::turn::Verdict;
use crate::model::buzz::message::{self, Thread, kind, tag};
use crate::model::{Error, Key, Result};
use crate::relay::{Link, channels};

impl Owner {
    /// Answers the turn's request for approval, if it has one.
    pub async fn decide(
        &self,
        agent: &Agent,
        turn: &TurnReport,
        verdict: impl Into<Verdict>,
    ) -> Result<()> {
        let Some(approval) = &turn.approval else { return Ok(()) };
        decide(&self.owner_link().await?, agent.key, turn.thread, approval.id, verdict.into()).await
    }

    /// Decides the agent's one open request, or that of the thread whose id starts with `thread`, and returns it.
    pub async fn decide_open(
        &self,
        agent: &Agent,
        thread: Option<&str>,
        verdict: Verdict,
    ) -> Result<TurnReport> {
        let mut turns = self.detail(agent).await?.turns;
        let start = thread.unwrap_or_default().trim().to_ascii_lowercase();
        turns.retain(|turn| turn.approval.is_some() && turn.thread.handle().starts_with(&start));
        let show = format!("run `beehive agent show {}`", agent.name);
        match <[TurnReport; 1]>::try_from(turns) {
            Ok([turn]) => self.decide(agent, &turn, verdict).await.map(|()| turn),
            Err(none) if none.is_empty() => {
                Err(Error::not_found(format!("{} waits for no such approval", agent.name), show))
            }
            Err(_) => Err(Error::invalid(
                format!("{} waits in several threads", agent.name),
                format!("{show}, and name one with `--thread`"),
            )),
        }
    }
}

/// Replies to the request itself, so that it can decide no other.
pub(super) async fn decide(
    link: &Link,
    agent: Key,
    thread: Thread,
    request: EventId,
    verdict: Verdict,
) -> Result<()> {
    let root = if thread.is_top_level() { request } else { thread.root };
    let marks =
        [(root, "root"), (request, "reply")].map(|(id, mark)| tag("e", [&id.to_hex(), "", mark]));
    let is_in_forum = !thread.is_top_level() && channels::is_forum(link, thread.channel).await?;
    let kind = if is_in_forum { kind::FORUM_COMMENT } else { kind::MESSAGE };
    let about = [tag("h", [thread.channel]), tag("p", [agent.hex()])];
    let draft = message::draft(kind, &verdict.to_string()).tags(about);
    Ok(link.publish(&link.sign(draft.tags(marks))?).await.map(drop)?)
}
