//! What a turn shows of itself: in its progress message, its conversation's record and Buzz's Activity.

use std::sync::OnceLock;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::chat::observer::ObservedTurn;
use crate::chat::progress::TurnStatus;
use crate::model::agent::conversation::Conversation;
use crate::model::agent::record::RecordKind;
use crate::model::agent::turn::TurnEnd;
use crate::model::buzz::progress;
use crate::model::money::Spend;
use crate::run::{FileExchange, Lease, TurnEvent, WorkReport};
use crate::store::{RecordWriter, Recorder};

/// Dropping it ends the turn in all three, however the turn ended.
pub(in crate::chat) struct TurnWatch {
    began: Instant,
    status: watch::Sender<TurnStatus>,
    observed: ObservedTurn,
    setting: OnceLock<TurnSetting>,
}

/// Where a turn runs, once it has its worker.
pub(super) struct TurnSetting {
    pub(super) conversation: Conversation,
    pub(super) files: FileExchange,
    pub(super) record: RecordWriter,
    report: watch::Receiver<WorkReport>,
}

impl TurnWatch {
    pub(in crate::chat) fn new(status: watch::Sender<TurnStatus>, observed: ObservedTurn) -> Self {
        Self { began: Instant::now(), status, observed, setting: OnceLock::new() }
    }

    pub(super) fn begin(&self, lease: &mut Lease, recorder: &Recorder) {
        self.observed.open(lease);
        let conversation = lease.conversation().clone();
        self.setting.get_or_init(|| TurnSetting {
            record: recorder.of(conversation.id),
            files: lease.files(),
            report: lease.follow_work(),
            conversation,
        });
    }

    pub(super) fn setting(&self) -> Option<&TurnSetting> {
        self.setting.get()
    }

    /// Passes the harness's plan and steps on, for as long as it is polled.
    pub(super) async fn follow_work(&self) -> std::convert::Infallible {
        if let Some(mut report) = self.setting().map(|it| it.report.clone()) {
            while report.changed().await.is_ok() {
                let work = report.borrow_and_update().work.clone();
                self.status.send_modify(|status| (status.work, status.remark) = (work, None));
            }
        }
        std::future::pending().await
    }

    /// Shows a wait for the provider at once, and until the harness next does something.
    pub(super) fn note(&self, event: &TurnEvent) {
        match event {
            TurnEvent::ProviderTrouble(words) => {
                self.record(RecordKind::Note, words);
                self.status
                    .send_modify(|it| (it.remark, it.is_urgent) = (Some(words.clone()), true));
            }
            TurnEvent::HostStep(words) => {
                self.status.send_modify(|it| it.remark = Some(words.clone()));
            }
            TurnEvent::Activity(_) => {
                _ = self.status.send_if_modified(|it| it.remark.take().is_some())
            }
            _ => {}
        }
    }

    pub(super) fn record(&self, kind: RecordKind, text: &str) {
        self.setting().inspect(|setting| setting.record.add(kind, text));
    }

    pub(super) fn end(&self, end: &TurnEnd) {
        let elapsed = self.began.elapsed().as_secs();
        let words = match (end, self.setting()) {
            (TurnEnd::Cancelled, None) => progress::never_begun(elapsed),
            _ => progress::ended(end, elapsed, self.spend()),
        };
        self.status.send_modify(|status| status.last_words = Some(words));
        self.observed.end(end, self.spend());
    }

    fn spend(&self) -> Option<Spend> {
        self.setting().and_then(|setting| setting.report.borrow().spend)
    }
}

impl Drop for TurnWatch {
    fn drop(&mut self) {
        let words = self.status.borrow().last_words.clone();
        let mut words = words.unwrap_or_else(|| progress::stopped(self.began.elapsed().as_secs()));
        self.observed.end(&TurnEnd::Cancelled, self.spend());
        if let Some(spend) = self.spend() {
            let tokens = spend.tokens;
            words += &format!(
                " ({} in, {} of them cached; {} out)",
                tokens.input, tokens.cached, tokens.output
            );
        }
        self.record(RecordKind::Ended, &words);
    }
}
