//! Checks that each of this host's agents can work.

use super::finding::Finding;
use crate::client::computer::ThisComputer;
use crate::keeper::{Launcher, Mark};
use crate::model::agent::status::{Listing, Query, State, Summary};
use crate::model::slot::Slot;
use crate::model::text::{line, list};
use crate::model::{Error, Result};
use crate::run::HostContext;
use crate::service::{Endpoint, ServiceRequest};

/// A finding for each agent that has one, and one for all the rest. It starts no service.
pub(super) async fn examine_agents(computer: &ThisComputer) -> Result<Vec<Finding>> {
    let mut slots = computer.store.slots()?;
    slots.retain(Slot::is_holder);
    if slots.is_empty() {
        return Ok(Vec::new());
    }
    let query = ServiceRequest::Query(Query::Agents { after: None });
    let listing: Option<Listing> = Endpoint::of(&computer.layout).call(&query).await?;
    let (layout, store) = (computer.layout.clone(), computer.store.clone());
    let context = HostContext::new(layout, store, Launcher::current(), Mark::random()).await?;
    let mut findings = Vec::new();
    for slot in &slots {
        let live = listing.iter().flat_map(|it| &it.agents).find(|it| it.key == slot.agent);
        findings.extend(examine_agent(&context, slot, live).await?);
    }
    let wanted: Vec<_> = slots.iter().filter(|it| it.run.is_some()).map(|it| &it.name).collect();
    if listing.is_none() && !wanted.is_empty() {
        let message =
            format!("nothing answers for {}: the service is stopped", line(&list(wanted), 200));
        let stopped = Error::unavailable(message, "run `beehive service start`");
        findings.push(Finding::of("agents", Err(stopped)));
    } else if findings.is_empty() {
        let detail = format!("{} started, {} stopped", wanted.len(), slots.len() - wanted.len());
        findings.push(Finding::of("agents", Ok(detail)));
    }
    Ok(findings)
}

/// `live` is what the service says of it.
async fn examine_agent(
    context: &HostContext,
    slot: &Slot,
    live: Option<&Summary>,
) -> Result<Option<Finding>> {
    let subject = format!("agent {}", slot.name);
    let troubled = live.and_then(Summary::trouble);
    let mut fault = troubled.map(|it| it.error.within(format_args!("it {}", it.kind.predicate())));
    if let Some(Summary { state: State::Offline, reason: Some(error), .. }) = live {
        fault = Some(error.clone().within("it is offline"));
    }
    // A hold begins only with the next mention, and is forgotten in a restart.
    if let (None, Some(run)) = (&fault, &slot.run) {
        fault = context.spent_budget(slot.agent, run).await?.map(|spent| spent.refusal());
    }
    if let Some(error) = fault.or(slot.ended.clone()) {
        return Ok(Some(Finding::of(subject, Err(error.about(&slot.name)))));
    }
    let next = context.catalog.current().resolve(&slot.name, slot.selection()).await.err();
    Ok(next
        .map(|error| error.about(&slot.name).within("its next start would fail"))
        .map(|error| Finding::warning(subject, error.message, error.hint)))
}
