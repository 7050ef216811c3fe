//! What a worker tells of its work: to its conversation's record, and to whoever follows its turn.

use serde_json::Value;
use tokio::sync::watch;

use crate::acp::{Deed, WorkReader};
use crate::model::agent::record::RecordKind;
use crate::model::agent::work::Work;
use crate::model::buzz::observer::SessionTraffic;
use crate::model::money::Spend;
use crate::store::RecordWriter;

/// A turn's work so far.
#[derive(Clone, Default)]
pub struct WorkReport {
    pub work: Work,
    /// Set at the turn's end, unless the harness has its own sign-in.
    pub spend: Option<Spend>,
}

/// Is shown a turn's prompts and updates as they are, with any secrets. It must not wait.
pub type TrafficObserver = Box<dyn Fn(SessionTraffic) + Send + Sync>;

/// One worker's.
#[derive(Default)]
pub(super) struct WorkLog {
    /// None: it serves no conversation, as when a contract is tested.
    pub record: Option<RecordWriter>,
    /// Where it works, with a final slash. The record names files from there.
    place: String,
    /// Of the present turn.
    pub observer: Option<TrafficObserver>,
    reader: WorkReader,
    report: watch::Sender<WorkReport>,
}

impl WorkLog {
    pub(super) fn new(record: RecordWriter, place: &str) -> Self {
        Self { record: Some(record), place: format!("{place}/"), ..Self::default() }
    }

    /// For the next turn.
    pub(super) fn follow(&mut self) -> watch::Receiver<WorkReport> {
        self.report = watch::Sender::default();
        self.report.subscribe()
    }

    pub(super) fn show(&self, traffic: SessionTraffic) {
        self.observer.iter().for_each(|observer| observer(traffic));
    }

    /// Shows any update, and keeps what a plan or a tool call tells.
    pub(super) fn note(&mut self, update: &Value, redact: impl Fn(&str) -> String) {
        self.show(SessionTraffic::Update(update));
        if update["sessionUpdate"] != "plan" && update["toolCallId"].is_null() {
            return;
        }
        let deeds = self.reader.read(update, &redact);
        self.write(deeds);
        let work = self.reader.work(&self.place);
        self.report.send_if_modified(|it| std::mem::replace(&mut it.work, work) != it.work);
    }

    pub(super) fn end(&mut self, spend: Option<Spend>) {
        self.observer = None;
        let deeds = std::mem::take(&mut self.reader).finish();
        self.write(deeds);
        self.report.send_replace(WorkReport { work: Work::default(), spend });
    }

    fn write(&self, deeds: Vec<Deed>) {
        let Some(record) = &self.record else { return };
        for (kind, text) in deeds {
            let is_verbatim = kind == RecordKind::Command;
            record.add(kind, &if is_verbatim { text } else { text.replace(&self.place, "") });
        }
    }
}
