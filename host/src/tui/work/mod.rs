//! Carries out the state's requests with the client. Every task ends when its handle is dropped.

mod chat;
mod flows;
mod prompt;
mod watch;

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

use self::prompt::Prompt;
use self::watch::Watcher;
use super::state::{Event, Request};
use crate::store::Layout;

type Task = AbortOnDropHandle<()>;

fn spawn(work: impl Future<Output = ()> + 'static) -> Task {
    AbortOnDropHandle::new(spawn_local(work))
}

/// The way to the screen.
#[derive(Clone)]
struct Outbox(Sender<Event>);

impl Outbox {
    fn send(&self, event: impl Into<Event>) {
        // After a quit, nobody listens.
        let _ = self.0.send(event.into());
    }
}

/// Returns when the screen has closed. It must run in a `LocalSet`.
pub async fn serve(
    layout: Layout,
    mut requests: UnboundedReceiver<Request>,
    events: Sender<Event>,
) {
    let outbox = Outbox(events);
    let mut watcher = Watcher::new(layout.clone(), outbox.clone());
    let mut jobs: BTreeMap<_, (UnboundedSender<_>, Task)> = BTreeMap::new();
    let mut chats: BTreeMap<_, (UnboundedSender<_>, Task)> = BTreeMap::new();
    while let Some(request) = requests.recv().await {
        jobs.retain(|_, (_, task)| !task.is_finished());
        chats.retain(|_, (_, task)| !task.is_finished());
        match request {
            Request::Begin(job, flow) => {
                let (answers, given) = unbounded_channel();
                let (layout, changed) = (layout.clone(), watcher.changed.clone());
                let prompt = Prompt::new(job, outbox.clone(), given);
                let work = async move {
                    flows::run(&flow, &layout, prompt).await;
                    changed.send_replace(());
                };
                jobs.insert(job, (answers, spawn(work)));
            }
            Request::Answer(job, answer) => {
                if let Some((answers, _)) = jobs.get(&job) {
                    let _ = answers.send(answer);
                }
            }
            Request::Cancel(job) => {
                jobs.remove(&job);
                watcher.changed.send_replace(());
            }
            Request::Say(agent, text) => {
                let (texts, _) = chats.entry(agent.key).or_insert_with(|| {
                    let (texts, said) = unbounded_channel();
                    (texts, spawn(chat::hold(layout.clone(), agent, said, outbox.clone())))
                });
                let _ = texts.send(text);
            }
            Request::Watch(watches) => watcher.watch(watches),
        }
    }
}
