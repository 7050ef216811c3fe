//! Set-up, the owner's and agents' keys, and the service.

use super::workspace;
use crate::client::{InitOptions, KeyringState, PublishedProfile, ThisComputer};
use crate::model::agent::drain::DrainProgress;
use crate::model::{RelayUrl, Secrets};
use crate::service::Drained;
use crate::store::Layout;
use crate::tui::state::form::FormChoice;
use crate::tui::work::asker::{FlowHalt, FlowResult, FormAsker, with_warnings};

const OWNER_KEY: &str =
    "The owner's secret key, as nsec1… or hex. It stays in this computer's secret store.";

pub(super) async fn set_up(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    // Where the owner has signed in, all but the name is settled.
    let is_new = !ThisComputer::is_set_up(layout);
    let roles = [
        (FormChoice::new("host", "it runs agents"), true),
        (FormChoice::new("console", "the owner only steers other hosts from it"), false),
    ];
    let welcome = "Beehive keeps coding agents running as members of a Buzz workspace. What is this computer for?";
    if is_new && !asker.choose("This computer", welcome, roles).await? {
        let relay = asker.text("Relay", "The workspace's relay, as wss://HOST.", "").await?;
        check_relay(&relay, asker).await?;
        let secrets = secrets(asker).await?;
        let key = asker.secret("Owner's key", OWNER_KEY).await?;
        ThisComputer::login(layout.clone(), &key, Some(relay), secrets).await?;
        return Ok("Signed in. Press 2 for your agents.".into());
    }
    let name = asker.optional("Name", "Leave it empty for the computer's own name.").await?;
    let mut setup = InitOptions { name, relay: None, owner: None, secrets: Secrets::Keyring };
    if is_new {
        let help = "The public key of whoever steers the agents, as npub1… or hex. Leave it empty to make a new key, which is kept here.";
        setup.owner = asker.optional("Owner", help).await?;
        let help = "The Buzz workspace's relay, as wss://HOST. Leave it empty for a small one on this computer.";
        setup.relay = asker.optional("Relay", help).await?;
        if let Some(relay) = &setup.relay {
            check_relay(relay, asker).await?;
        }
        setup.secrets = secrets(asker).await?;
    }
    asker.busy("Setting up");
    ThisComputer::init(layout.clone(), setup).await?;
    let added = workspace::add_first(ThisComputer::open(layout.clone())?, asker).await;
    Ok(format!("This computer is now a host. {added}").trim_end().into())
}

/// Catches a mistyped address before a folder is set up with it.
async fn check_relay(url: &RelayUrl, asker: &mut FormAsker) -> FlowResult<()> {
    asker.busy("Asking the relay");
    let Err(error) = ThisComputer::check_relay(url).await else { return Ok(()) };
    let help = format!("It did not answer: {}. Shift-Tab goes back.", error.message);
    asker.confirm("Use it anyway?", &help).await
}

/// Offers only the stores that work here.
async fn secrets(asker: &mut FormAsker) -> FlowResult<Secrets> {
    asker.busy("Looking for a keyring");
    let mut stores =
        vec![(Secrets::Keyring, "the system's own"), (Secrets::File, "owner-only files")];
    let mut help = "Where keys are kept.".to_owned();
    if let KeyringState::Missing(error) | KeyringState::Unusable(error) =
        ThisComputer::keyring_state().await
    {
        stores.remove(0);
        help += &format!(" The keyring is not offered, since {}.", error.message);
    }
    let options = stores.into_iter().map(|(store, note)| (FormChoice::new(store, note), store));
    asker.choose("Secret store", &help, options).await
}

pub(super) async fn sign_in(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let secrets = ThisComputer::open(layout.clone())?.settings()?.secrets;
    let key = asker.secret("Owner's key", OWNER_KEY).await?;
    ThisComputer::login(layout.clone(), &key, None, secrets).await?;
    Ok("Signed in.".into())
}

pub(super) async fn start(computer: &ThisComputer, asker: &mut FormAsker) -> FlowResult<String> {
    asker.detach("Starting the service");
    let started = computer.ensure_service().await?;
    Ok(if started { "Started the service." } else { "The service was running already." }.into())
}

pub(super) async fn stop(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let help = "Every agent of this host stops, and resumes when the service starts again.";
    let options = [
        (FormChoice::new("no", ""), None),
        (FormChoice::new("yes", "once running turns have ended"), Some(true)),
        (FormChoice::new("now", "running turns are cut off"), Some(false)),
    ];
    let waits =
        asker.choose("Stop the service?", help, options).await?.ok_or(FlowHalt::Declined)?;
    asker.detach("Stopping the service");
    let drained = ThisComputer::end_service(layout, waits, None, progress(asker)).await?;
    Ok(drained.map_or("The service was not running.".into(), |it| after("Stopped", it)))
}

pub(super) async fn restart(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let help = "Running turns end first, and mentions wait meanwhile.";
    asker.confirm("Restart the service?", help).await?;
    asker.detach("Restarting the service");
    let drained = ThisComputer::restart_service(layout, None, progress(asker)).await?;
    Ok(drained.map_or("Started the service.".into(), |it| after("Restarted", it)))
}

fn progress(asker: &FormAsker) -> impl FnMut(&DrainProgress) + use<> {
    let report = asker.busy_reporter();
    move |progress| report(progress.headline())
}

fn after(done: &str, drained: Drained) -> String {
    let late = drained.interrupted.into_iter();
    let warnings = late.map(|agent| format!("the time ran out while {} was at work", agent.name));
    with_warnings(format!("{done} the service."), warnings)
}

pub(super) async fn register(computer: &ThisComputer, asker: &mut FormAsker) -> FlowResult<String> {
    let help = "An existing agent's secret key, as nsec1… or hex. Stop any other program that runs it, or both will answer.\n\nA new agent needs none: press n on Agents.";
    let secret = asker.secret("Agent's key", help).await?;
    asker.busy("Looking for its profile");
    let registration = computer.register(&secret).await?;
    let profile = match registration.profile {
        PublishedProfile::Found { name, about } => format!("It is {name}. {about}"),
        PublishedProfile::None => "The relay has no profile of it.".into(),
        PublishedProfile::Unreachable(error) => {
            format!("Its profile is unknown: {}.", error.message)
        }
    };
    Ok(format!("Registered {}. {profile}", registration.key.short()))
}
