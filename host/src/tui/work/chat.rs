//! One thread of the owner's DM with an agent.

use tokio::sync::mpsc::UnboundedReceiver;

use super::Outbox;
use crate::client::{Agent, Owner};
use crate::model::Result;
use crate::store::Layout;
use crate::tui::state::world::{News, Post};

/// It ends at a failure, and the next message begins a new thread.
pub async fn hold(layout: Layout, agent: Agent, said: UnboundedReceiver<String>, outbox: Outbox) {
    if let Err(error) = converse(layout, &agent, said, &outbox).await {
        outbox.send(News::Post(agent.key, Post::Failure(error), true));
    }
}

async fn converse(
    layout: Layout,
    agent: &Agent,
    mut said: UnboundedReceiver<String>,
    outbox: &Outbox,
) -> Result<()> {
    let owner = Owner::open(layout)?;
    owner.will_wait(agent).await?;
    let mut thread = owner.open_thread(agent, None).await?;
    loop {
        tokio::select! {
            Some(text) = said.recv() => thread.say(&text).await?,
            reply = thread.next() => {
                let reply = reply?;
                let post = Post::Agent(reply.purpose, reply.text);
                outbox.send(News::Post(agent.key, post, reply.settles));
            }
        }
    }
}
