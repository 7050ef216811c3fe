//! The flows: questions, and then calls of the client. Each returns what to tell the user.

mod agent;
mod host;
mod plugin;
mod provider;
mod runtime;

use super::prompt::{Asked, Halt, Prompt};
use crate::client::Client;
use crate::store::Layout;
use crate::tui::state::{Flow, Step};

/// A failure goes back to the last question, so that no typing is lost.
pub async fn run(flow: &Flow, layout: &Layout, mut prompt: Prompt) {
    let outcome = loop {
        match Box::pin(attempt(flow, layout, &mut prompt)).await {
            Ok(text) => break Ok(text),
            Err(Halt::Back) if prompt.rewind(None) => {}
            Err(Halt::Failed(error)) if prompt.rewind(Some(error.clone())) => {}
            Err(Halt::Failed(error)) => break Err(error),
            Err(Halt::Back | Halt::Declined) => break Ok("Nothing was changed.".into()),
        }
    };
    prompt.tell(Step::End(outcome));
}

async fn attempt(flow: &Flow, layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    let client = || Client::open(layout.clone());
    match flow {
        Flow::SetUp => host::set_up(layout, prompt).await,
        Flow::SignIn => host::sign_in(layout, prompt).await,
        Flow::StartService => host::start(&client()?, prompt).await,
        Flow::StopService => host::stop(layout, prompt).await,
        Flow::Register => host::register(&client()?, prompt).await,
        Flow::AddProvider => provider::add(&client()?, prompt).await,
        Flow::ReplaceKey(name) => provider::replace_key(&client()?, name, prompt).await,
        Flow::RemoveProvider(name) => provider::remove(&client()?, name, prompt).await,
        Flow::AddRuntime => runtime::add(&client()?, prompt).await,
        Flow::RetireRuntime(name) => runtime::retire(&client()?, name, prompt).await,
        Flow::Create => agent::create(&client()?, prompt).await,
        Flow::Steer(agent, verb) => agent::steer(&client()?, agent, *verb, prompt).await,
        Flow::Retry(id) => agent::retry(&client()?, *id, prompt).await,
        Flow::InstallPlugin => plugin::install(&client()?, prompt).await,
        Flow::RemovePlugin(name) => plugin::remove(&client()?, name, prompt).await,
    }
}
