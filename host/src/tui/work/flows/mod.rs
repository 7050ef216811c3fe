//! The flows: questions, and then calls of the client. Each returns what to tell the user.

mod agent;
mod host;
mod plugin;
mod provider;
mod runtime;

use super::prompt::{Asked, Halt, Prompt};
use crate::client::{Operator, Owner, ThisComputer};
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
    let computer = || ThisComputer::open(layout.clone());
    let operator = || computer().map(Operator::new);
    let owner = || computer().map(Owner::new);
    match flow {
        Flow::SetUp => host::set_up(layout, prompt).await,
        Flow::SignIn => host::sign_in(layout, prompt).await,
        Flow::StartService => host::start(&computer()?, prompt).await,
        Flow::StopService => host::stop(layout, prompt).await,
        Flow::Register => host::register(&computer()?, prompt).await,
        Flow::AddProvider => provider::add(&operator()?, prompt).await,
        Flow::ReplaceKey(name) => provider::replace_key(&operator()?, name, prompt).await,
        Flow::RemoveProvider(name) => provider::remove(&operator()?, name, prompt).await,
        Flow::AddRuntime => runtime::add(&operator()?, prompt).await,
        Flow::RetireRuntime(name) => runtime::retire(&operator()?, name, prompt).await,
        Flow::Create => agent::create(&owner()?, prompt).await,
        Flow::Steer(agent, verb) => agent::steer(&owner()?, agent, *verb, prompt).await,
        Flow::Retry(id) => agent::retry(&owner()?, *id, prompt).await,
        Flow::InstallPlugin => plugin::install(&operator()?, prompt).await,
        Flow::RemovePlugin(name) => plugin::remove(&operator()?, name, prompt).await,
    }
}
