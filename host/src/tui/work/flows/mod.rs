//! The flows: questions, and then calls of the client. Each returns what to tell the user.

mod agent;
mod conversation;
mod forge;
mod host;
mod more;
mod plugin;
mod provider;
mod runtime;
mod schedule;
mod team;
mod workspace;

use super::asker::{FlowHalt, FlowResult, FormAsker};
use crate::client::{Operator, Owner, ThisComputer};
use crate::store::Layout;
use crate::tui::state::{Flow, JobUpdate};

/// A failure goes back to the last question, so that no typing is lost.
pub(super) async fn run(flow: &Flow, layout: &Layout, mut asker: FormAsker) {
    let outcome = loop {
        match Box::pin(attempt(flow, layout, &mut asker)).await {
            Ok(text) => break Ok(text),
            Err(FlowHalt::Back) if asker.rewind(None) => {}
            Err(FlowHalt::Failed(error)) if asker.rewind(Some(error.clone())) => {}
            Err(FlowHalt::Failed(error)) => break Err(error),
            Err(FlowHalt::Back | FlowHalt::Declined) => break Ok("Nothing was changed.".into()),
        }
    };
    asker.tell(JobUpdate::End(outcome));
}

async fn attempt(flow: &Flow, layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let computer = || ThisComputer::open(layout.clone());
    let operator = || computer().map(Operator::new);
    let owner = || computer().map(Owner::new);
    match flow {
        Flow::SetUp => host::set_up(layout, asker).await,
        Flow::SignIn => host::sign_in(layout, asker).await,
        Flow::StartService => host::start(&computer()?, asker).await,
        Flow::StopService => host::stop(layout, asker).await,
        Flow::Register => host::register(&computer()?, asker).await,
        Flow::Apply => team::apply(layout, asker).await,
        Flow::More => more::choose(layout, asker).await,
        Flow::AddProvider => provider::add(&operator()?, asker).await,
        Flow::ReplaceKey(name) => provider::replace_key(&operator()?, name, asker).await,
        Flow::RemoveProvider(name) => provider::remove(&operator()?, name, asker).await,
        Flow::AddRuntime => runtime::add(&operator()?, asker).await,
        Flow::RetireRuntime(name) => runtime::retire(&operator()?, name, asker).await,
        Flow::AddWorkspace => workspace::add(&operator()?, asker).await,
        Flow::AddForge => forge::add(&operator()?, asker).await,
        Flow::RemoveConversation(row) => conversation::remove(&owner()?, row, asker).await,
        Flow::Create => agent::create(&owner()?, asker).await,
        Flow::Agent(agent, verb) => agent::command(&owner()?, agent, *verb, asker).await,
        Flow::Retry(id) => agent::retry(&owner()?, *id, asker).await,
        Flow::InstallPlugin => plugin::install(&operator()?, asker).await,
        Flow::RemovePlugin(name) => plugin::remove(&operator()?, name, asker).await,
    }
}
