//! A drain, in which a host lets its running turns end before it stops.

use serde::{Deserialize, Serialize};

use crate::model::agent::status::TurnReport;
use crate::model::text::{duration, line};
use crate::model::{Name, Seconds};

/// What a draining host still waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainProgress {
    pub seconds_left: Seconds,
    pub agents: Vec<AgentAtWork>,
}

/// An agent that has work in hand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentAtWork {
    pub name: Name,
    /// Empty if it is only sending its last posts, or `buzz-acp` holds its conversations.
    pub turns: Vec<TurnReport>,
}

impl DrainProgress {
    pub fn headline(&self) -> String {
        let turns = match self.agents.iter().map(|it| it.turns.len().max(1)).sum() {
            1_usize => "1 turn".into(),
            count => format!("{count} turns"),
        };
        format!("Waiting up to {} for {turns} to end", duration(self.seconds_left))
    }

    /// One for each turn. They stay the same until it waits for something else.
    pub fn lines(&self) -> Vec<String> {
        self.agents.iter().flat_map(AgentAtWork::lines).collect()
    }
}

impl AgentAtWork {
    fn lines(&self) -> Vec<String> {
        let name = &self.name;
        let describe = |turn: &TurnReport| {
            let state = match (&turn.approval, &turn.question) {
                (Some(approval), _) => format!(
                    "waits for `beehive agent approve|deny {name}`: {}",
                    line(&approval.text, 80)
                ),
                (_, Some(question)) => format!("waits for a reply to: {}", line(question, 80)),
                _ => "is at work".into(),
            };
            format!("{name}, in thread {}, {state}", &turn.thread.handle()[..8])
        };
        match self.turns.is_empty() {
            true => vec![format!("{name} is finishing its work")],
            false => self.turns.iter().map(describe).collect(),
        }
    }
}
