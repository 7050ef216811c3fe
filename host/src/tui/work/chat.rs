//! One thread of the owner's DM with an agent.

use tokio::sync::mpsc::UnboundedReceiver;

use super::EventSender;
use crate::client::{Agent, Owner};
use crate::model::Result;
use crate::store::Layout;
use crate::tui::state::known::{ChatPost, DataUpdate};

/// It ends at a failure, and the next message begins a new thread.
pub(super) async fn run(
    layout: Layout,
    agent: Agent,
    messages: UnboundedReceiver<String>,
    events: EventSender,
) {
    if let Err(error) = converse(layout, &agent, messages, &events).await {
        events.send(DataUpdate::Post(agent.key, ChatPost::Failure(error), true));
    }
}

async fn converse(
    layout: Layout,
    agent: &Agent,
    mut messages: UnboundedReceiver<String>,
    events: &EventSender,
) -> Result<()> {
    let owner = Owner::open(layout)?;
    owner.will_wait(agent).await?;
    let mut thread = owner.open_thread(agent, None).await?;
    loop {
        tokio::select! {
            Some(text) = messages.recv() => thread.say(&text).await?,
            reply = thread.next() => {
                let reply = reply?;
                let post = ChatPost::Agent(reply.purpose, reply.text);
                events.send(DataUpdate::Post(agent.key, post, reply.settles));
            }
        }
    }
}
