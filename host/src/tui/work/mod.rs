//! Carries out the state's requests with the client. Every task ends when its handle is dropped.

mod asker;
mod chat;
mod flows;
mod watch;

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

use self::asker::FormAsker;
use self::watch::Watcher;
use super::state::{AppEvent, WorkRequest};
use crate::store::Layout;

/// It ends when it is dropped. A panic in it ends the process, by the hook of `FullScreen`.
type LocalTask = AbortOnDropHandle<()>;

fn spawn(work: impl Future<Output = ()> + 'static) -> LocalTask {
    AbortOnDropHandle::new(spawn_local(work))
}

/// Sends events to the screen's thread.
#[derive(Clone)]
struct EventSender(Sender<AppEvent>);

impl EventSender {
    fn send(&self, event: impl Into<AppEvent>) {
        // After a quit, nobody listens.
        let _ = self.0.send(event.into());
    }
}

/// Returns when the screen has closed. It must run in a `LocalSet`.
pub(super) async fn serve(
    layout: Layout,
    mut requests: UnboundedReceiver<WorkRequest>,
    events: Sender<AppEvent>,
) {
    let events = EventSender(events);
    let mut watcher = Watcher::new(layout.clone(), events.clone());
    let mut jobs: BTreeMap<_, (UnboundedSender<_>, LocalTask)> = BTreeMap::new();
    let mut chats: BTreeMap<_, (UnboundedSender<_>, LocalTask)> = BTreeMap::new();
    while let Some(request) = requests.recv().await {
        jobs.retain(|_, (_, task)| !task.is_finished());
        chats.retain(|_, (_, task)| !task.is_finished());
        match request {
            WorkRequest::Begin(job, flow) => {
                let (answers, given) = unbounded_channel();
                let layout = layout.clone();
                let changed = watcher.changed.clone();
                let asker = FormAsker::new(job, events.clone(), given);
                let work = async move {
                    flows::run(&flow, &layout, asker).await;
                    changed.send_replace(());
                };
                jobs.insert(job, (answers, spawn(work)));
            }
            WorkRequest::Answer(job, answer) => {
                if let Some((answers, _)) = jobs.get(&job) {
                    let _ = answers.send(answer);
                }
            }
            WorkRequest::Cancel(job) => {
                jobs.remove(&job);
                watcher.changed.send_replace(());
            }
            WorkRequest::Say(agent, text) => {
                let (texts, _) = chats.entry(agent.key).or_insert_with(|| {
                    let (texts, messages) = unbounded_channel();
                    (texts, spawn(chat::run(layout.clone(), agent, messages, events.clone())))
                });
                let _ = texts.send(text);
            }
            WorkRequest::Watch(watches) => watcher.watch(watches),
        }
    }
}
