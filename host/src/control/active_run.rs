//! A run that is up: its workers, and the task that answers its mentions.

use std::sync::Arc;

use futures_util::future::select_all;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Control;
use crate::chat::{Chat, Health};
use crate::model::Key;
use crate::model::agent::selection::Run;
use crate::model::authority::command::Card;
use crate::model::schedule::Schedules;
use crate::model::slot::SlotInput;
use crate::run::{Pool, Vitals};

/// After a restart in the middle of turns, it also has the runs on which those end.
pub(super) struct ActiveRun {
    pub health: watch::Receiver<Health>,
    pub vitals: watch::Receiver<Vitals>,
    pub pool: Arc<Pool>,
    earlier: Vec<(Arc<Pool>, watch::Receiver<Vitals>)>,
    chat: Arc<Chat>,
    stop: CancellationToken,
    task: JoinHandle<Option<()>>,
}

impl ActiveRun {
    pub(super) fn start(control: &Control, agent: Key, chat: Arc<Chat>, pool: Arc<Pool>) -> Self {
        let stop = CancellationToken::new();
        chat.answer_with(pool.clone());
        let serve = {
            let db = control.context.db.clone();
            let chat = chat.clone();
            let stop = stop.clone();
            move |is_restart| {
                let db = db.clone();
                let serving = Box::pin(chat.clone().serve(stop.clone()));
                async move {
                    // It starts from the disk, where the last attempt's writes must be by then.
                    if is_restart {
                        db.flush().await;
                    }
                    serving.await
                }
            }
        };
        let task =
            tokio::spawn(control.supervisor(agent, "the chat task").run(stop.clone(), serve));
        let (health, vitals) = (chat.health(), pool.vitals());
        Self { health, vitals, pool, earlier: vec![], chat, stop, task }
    }

    /// Whether it has turns that can go on beside those of `next`.
    pub(super) fn has_turns_to_keep(&self, next: &Run) -> bool {
        self.pool.run.can_overlap(next) && !self.health.borrow().turns.is_empty()
    }

    /// Gives `next` the turns that begin from now on.
    pub(super) async fn hand_over(&mut self, next: Arc<Pool>) {
        self.chat.answer_with(next.clone());
        self.pool.retire();
        let spent: Vec<_> =
            self.earlier.extract_if(.., |(_, vitals)| vitals.borrow().workers == 0).collect();
        let vitals = std::mem::replace(&mut self.vitals, next.vitals());
        self.earlier.push((std::mem::replace(&mut self.pool, next), vitals));
        for (pool, _) in spent {
            pool.close().await;
        }
    }

    pub(super) fn set_card(&self, card: Card) {
        self.chat.set_card(card);
    }

    pub(super) fn set_schedules(&self, schedules: Schedules) {
        self.chat.set_schedules(schedules);
    }

    pub(super) fn drain(&self) {
        self.chat.drain();
    }

    /// Returns when no process is left.
    pub(super) async fn end(self) {
        self.stop.cancel();
        let _ = self.task.await;
        for (pool, _) in self.earlier {
            pool.close().await;
        }
        self.pool.close().await;
    }

    pub(super) fn workers(&self) -> usize {
        let earlier = self.earlier.iter().map(|(_, vitals)| vitals);
        earlier.chain([&self.vitals]).map(|vitals| vitals.borrow().workers).sum()
    }

    /// Resolves when the status may have changed, with the run's end if an idle worker drifted.
    pub(super) async fn changed(&mut self) -> Option<Option<SlotInput>> {
        let has_earlier = !self.earlier.is_empty();
        let earlier = self.earlier.iter_mut().map(|(_, vitals)| Box::pin(vitals.changed()));
        let earlier: Vec<_> = earlier.collect();
        tokio::select! {
            Ok(()) = self.health.changed() => Some(None),
            Ok(()) = self.vitals.changed() => {
                let drift = self.vitals.borrow().drift.clone();
                Some(drift.map(|error| SlotInput::Ended(self.pool.run.id, Some(error.within("the run has ended")))))
            }
            Ok(()) = async { select_all(earlier).await.0 }, if has_earlier => Some(None),
            else => None,
        }
    }
}
