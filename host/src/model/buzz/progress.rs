//! The one message that shows how a long turn is getting on.

use nostr::{Event, EventBuilder, EventId};
use serde::{Deserialize, Serialize};

use super::markdown::code_span;
use super::message::{self, Thread, kind, tag, values};
use super::post::Purpose;
use crate::model::Seconds;
use crate::model::agent::status::TurnWait;
use crate::model::agent::turn::TurnEnd;
use crate::model::agent::work::{PlanStatus, Work};
use crate::model::money::Spend;
use crate::model::text::duration;

/// The least time between two edits of a message, and the most that a new step waits.
const SHORTEST_PAUSE: Seconds = 5;
const LONGEST_PAUSE: Seconds = 120;

/// The tag of a message's last edit.
const ENDED: &str = "ended";
/// What a message is left saying if its host stopped during the turn.
pub const ABANDONED: &str = "Interrupted: its host stopped.";

/// A progress message that has yet to get its last edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenProgress {
    pub thread: Thread,
    pub id: EventId,
    #[serde(default)]
    pub is_in_forum: bool,
    /// What it is to say if the host stops now.
    pub last_words: String,
}

/// What an event says of a progress message.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgressNews {
    pub message: EventId,
    pub has_ended: bool,
}

impl ProgressNews {
    /// None for an event that is neither a progress message nor an edit of one.
    pub fn read(event: &Event) -> Option<Self> {
        Purpose::of_event(event).filter(|purpose| *purpose == Purpose::Progress)?;
        let is_edit = event.kind.as_u16() == kind::EDIT;
        let message = if is_edit { message::ids(event, "e").next()? } else { event.id };
        Some(Self { message, has_ended: values(event, ENDED).next().is_some() })
    }
}

/// It tags nobody.
pub fn post(thread: Thread, is_in_forum: bool, text: &str) -> EventBuilder {
    message::say(thread, is_in_forum, text, &[]).tag(tag("beehive", [Purpose::Progress]))
}

impl OpenProgress {
    pub fn edit(&self, text: &str) -> EventBuilder {
        let about = [tag("h", [self.thread.channel]), tag("e", [self.id])];
        message::draft(kind::EDIT, text).tags(about).tag(tag("beehive", [Purpose::Progress]))
    }

    /// Desktop's forums show no edits, so a comment is deleted, or it would say for ever that the
    /// turn goes on.
    pub fn last_edit(&self) -> EventBuilder {
        if self.is_in_forum {
            let about = [tag("h", [self.thread.channel]), tag("e", [self.id])];
            return message::draft(kind::DELETION, "").tags(about);
        }
        self.edit(&self.last_words).tag(tag(ENDED, ["true"]))
    }
}

/// `remark` is the host's own, and takes the place of the harness's step.
pub fn working(work: &Work, remark: Option<&str>, elapsed: Seconds) -> String {
    let step = remark.map(String::from).or(work.step.as_deref().map(code_span));
    let mut text = format!("Working for {}", duration(elapsed));
    text.extend(step.map(|step| format!(" · {step}")));
    text.extend((!work.plan.is_empty()).then_some('\n'));
    for item in &work.plan {
        let (mark, after) = match item.status {
            PlanStatus::Pending => (' ', ""),
            PlanStatus::InProgress => (' ', " ← now"),
            PlanStatus::Completed => ('x', ""),
        };
        text += &format!("\n- [{mark}] {}{after}", item.text);
    }
    text
}

/// In place of [`working`], for a turn that has yet to begin.
pub fn waiting(wait: TurnWait, elapsed: Seconds) -> String {
    format!("Not begun after {} · {wait}", duration(elapsed))
}

/// The last line for one that was put off or cancelled before it had a worker.
pub fn never_begun(elapsed: Seconds) -> String {
    format!("Waited for {}", duration(elapsed))
}

/// A message of [`working`], for where no Markdown is rendered.
pub fn for_terminal(text: &str) -> String {
    text.replace("\n\n", "\n").replace("\n- [", "\n  [")
}

/// One line. With no tokens counted, as on a harness's own sign-in, the cost is unknown.
pub fn ended(end: &TurnEnd, elapsed: Seconds, spend: Option<Spend>) -> String {
    let outcome = match end {
        TurnEnd::Reply { .. } => "Done in",
        TurnEnd::Empty => "Ended after",
        TurnEnd::Cancelled => "Cancelled after",
        TurnEnd::Held(_) => "Paused after",
        _ => "Failed after",
    };
    let counted = spend.filter(|spend| spend.tokens.total() > 0);
    let cost = counted.map_or("cost unknown".into(), |spend| spend.to_string());
    format!("{outcome} {} · {cost}", duration(elapsed))
}

pub fn stopped(elapsed: Seconds) -> String {
    format!("Stopped after {}", duration(elapsed))
}

/// How long after its last edit a message that showed `shown` may show `work`. The relay keeps
/// every edit, and its clients read them with the channel, so they thin out as a turn goes on.
pub fn pause(shown: &Work, work: &Work, elapsed: Seconds) -> Seconds {
    let usual = (elapsed / 6).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    let has_advanced =
        work.completed() > shown.completed() || shown.plan.is_empty() && !work.plan.is_empty();
    match (has_advanced, shown == work) {
        (true, _) => SHORTEST_PAUSE,
        (_, false) => usual,
        (_, true) => 2 * usual,
    }
}
