//! What is seldom done to a host.

use secrecy::ExposeSecret;

use super::{host, team};
use crate::client::{Finding, OldRelay, Operator, Owner, Severity, examine};
use crate::model::RelayUrl;
use crate::model::metrics_address::MetricsAddress;
use crate::store::Layout;
use crate::tui::state::form::FormChoice;
use crate::tui::work::asker::{FlowResult, FormAsker, with_warnings};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Task {
    Restart,
    Doctor,
    Export,
    Metrics,
    Invite,
    Relay,
}

pub(super) async fn choose(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let options = [
        (Task::Restart, "the service, once turns have ended"),
        (Task::Doctor, "look for what cannot work"),
        (Task::Export, "write a team file"),
        (Task::Metrics, "serve them for Prometheus"),
        (Task::Invite, "make a key with which a CI job can ask"),
        (Task::Relay, "go to another, with agents and channels"),
    ];
    let options = options.map(|(task, note)| (FormChoice::new(task, note), task));
    match asker.choose("Task", "", options).await? {
        Task::Restart => host::restart(layout, asker).await,
        Task::Doctor => Ok(doctor(layout, asker).await),
        Task::Export => team::export(layout, asker).await,
        Task::Metrics => metrics(&Operator::open(layout.clone())?, asker).await,
        Task::Invite => invite(&Owner::open(layout.clone())?, asker).await,
        Task::Relay => relay(&Owner::open(layout.clone())?, asker).await,
    }
}

async fn doctor(layout: &Layout, asker: &mut FormAsker) -> String {
    asker.busy("Checking");
    let mut findings = examine(layout.clone()).await;
    findings.sort_by_key(|finding| finding.verdict != Severity::Fault);
    asker.show("Findings", &findings.iter().map(Finding::lines).collect::<String>()).await;
    match findings.iter().filter(|finding| finding.verdict == Severity::Fault).count() {
        0 => "The doctor found no fault.".into(),
        count => format!("The doctor found faults: {count}."),
    }
}

async fn metrics(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let now = operator.metrics().await?;
    let options =
        [("on", true), ("off", false)].map(|(it, is_on)| (FormChoice::new(it, ""), is_on));
    let mut listen: Option<MetricsAddress> = None;
    if asker.choose("Metrics", &now.in_words(), options).await? {
        let help = "A port on loopback, or an IP address and a port.";
        listen =
            Some(asker.text("Address", help, &now.listen.unwrap_or_default().to_string()).await?);
    }
    Ok(operator.set_metrics(listen).await?.in_words())
}

async fn invite(owner: &Owner, asker: &mut FormAsker) -> FlowResult<String> {
    asker.busy("Looking for channels");
    let channels = owner.channels().await?.into_iter().map(|it| it.channel).filter(|it| !it.dm);
    let channels =
        channels.map(|it| (FormChoice::new(format!("#{}", it.name), ""), vec![it.id.to_string()]));
    let options = [(FormChoice::new("none", "it asks by DM, or in open channels"), vec![])];
    let help = "A channel to put the new key in.";
    let wanted = asker.choose("Channel", help, options.into_iter().chain(channels)).await?;
    asker.busy("Making a key");
    let invitation = owner.invite(&wanted).await?;
    let text = format!("{}\n\n{}", invitation.secret.expose_secret(), invitation.advice());
    asker.show("Secret key", &text).await;
    Ok(format!("Invited {}.", invitation.key))
}

async fn relay(owner: &Owner, asker: &mut FormAsker) -> FlowResult<String> {
    let url: RelayUrl = asker.text("Relay", "The new relay, as wss://HOST.", "").await?;
    let options = [
        (FormChoice::new("copy", "channels, memory and profiles go along"), OldRelay::Copy),
        (FormChoice::new("skip", "for an old relay that is gone"), OldRelay::Skip),
    ];
    let old = asker.choose("The old relay", "Its messages stay there.", options).await?;
    asker
        .confirm("Change the relay?", "The service restarts, once running turns have ended.")
        .await?;
    asker.busy(format!("Going to {url}"));
    let change = owner.set_relay(url, old).await?;
    asker.show("Done", &with_warnings(change.in_words(), &change.warnings)).await;
    Ok(format!("This computer is on {}.", change.to))
}
