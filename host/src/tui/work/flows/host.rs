//! Set-up, the owner's and agents' keys, and the service.

use crate::client::{InitOptions, KeyringState, PublishedProfile, ThisComputer};
use crate::model::{RelayUrl, Secrets};
use crate::store::Layout;
use crate::tui::state::form::Choice;
use crate::tui::work::prompt::{Asked, Prompt};

const OWNER_KEY: &str =
    "The owner's secret key, as nsec1… or hex. It stays in this computer's secret store.";

pub async fn set_up(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    // Where the owner has signed in, all but the name is settled.
    let is_new = !ThisComputer::is_set_up(layout);
    let roles = [
        (Choice::new("host", "it runs agents"), true),
        (Choice::new("console", "the owner only steers other hosts from it"), false),
    ];
    let welcome = "Beehive keeps coding agents running as members of a Buzz workspace. What is this computer for?";
    if is_new && !prompt.choose("This computer", welcome, roles).await? {
        let relay = prompt.text("Relay", "The workspace's relay, as wss://HOST.", "").await?;
        check_relay(&relay, prompt).await?;
        let secrets = secrets(prompt).await?;
        let key = prompt.secret("Owner's key", OWNER_KEY).await?;
        ThisComputer::login(layout.clone(), &key, Some(relay), secrets).await?;
        return Ok("Signed in. Press 2 for your agents.".into());
    }
    let name = prompt.optional("Name", "Leave it empty for the computer's own name.").await?;
    let mut setup = InitOptions { name, relay: None, owner: None, secrets: Secrets::Keyring };
    if is_new {
        let help = "The public key of whoever steers the agents, as npub1… or hex. Leave it empty to make a new key, which is kept here.";
        setup.owner = prompt.optional("Owner", help).await?;
        let help = "The Buzz workspace's relay, as wss://HOST. Leave it empty for a small one on this computer.";
        setup.relay = prompt.optional("Relay", help).await?;
        if let Some(relay) = &setup.relay {
            check_relay(relay, prompt).await?;
        }
        setup.secrets = secrets(prompt).await?;
    }
    prompt.busy("Setting up");
    ThisComputer::init(layout.clone(), setup).await?;
    Ok("This computer is now a host.".into())
}

/// A folder keeps its relay for good, so a slip of the finger must show now.
async fn check_relay(url: &RelayUrl, prompt: &mut Prompt) -> Asked<()> {
    prompt.busy("Asking the relay");
    let Err(error) = ThisComputer::check_relay(url).await else { return Ok(()) };
    let help = format!("It cannot be changed later, and {}. Shift-Tab goes back.", error.message);
    prompt.confirm("Use it anyway?", &help).await
}

/// The file store is never the first choice, so it is never taken unasked.
async fn secrets(prompt: &mut Prompt) -> Asked<Secrets> {
    prompt.busy("Looking for a keyring");
    let keyring = ThisComputer::keyring_state().await;
    let state = match &keyring {
        KeyringState::Usable => "the system's own",
        KeyringState::Missing(error) | KeyringState::Unusable(error) => &error.message,
    };
    let notes = [(Secrets::Keyring, state), (Secrets::File, "owner-only files")];
    let options = notes.map(|(store, note)| (Choice::new(store, note), store));
    match (prompt.choose("Secret store", "Where keys are kept.", options).await?, keyring) {
        (Secrets::Keyring, KeyringState::Missing(error)) => {
            Err(error.with_hint("choose `file`, or run this in your desktop session").into())
        }
        (Secrets::Keyring, KeyringState::Unusable(error)) => Err(error.into()),
        (store, _) => Ok(store),
    }
}

pub async fn sign_in(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    let secrets = ThisComputer::open(layout.clone())?.settings()?.secrets;
    let key = prompt.secret("Owner's key", OWNER_KEY).await?;
    ThisComputer::login(layout.clone(), &key, None, secrets).await?;
    Ok("Signed in.".into())
}

pub async fn start(computer: &ThisComputer, prompt: &mut Prompt) -> Asked<String> {
    prompt.detach("Starting the service");
    let started = computer.ensure_service().await?;
    Ok(if started { "Started the service." } else { "The service was running already." }.into())
}

pub async fn stop(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    let help = "Every agent of this host stops, and resumes when the service starts again.";
    prompt.confirm("Stop the service?", help).await?;
    prompt.detach("Stopping the service");
    let stopped = ThisComputer::stop_service(layout).await?;
    Ok(if stopped { "Stopped the service." } else { "The service was not running." }.into())
}

pub async fn register(computer: &ThisComputer, prompt: &mut Prompt) -> Asked<String> {
    let help = "An existing agent's secret key, as nsec1… or hex. Stop any other program that runs it, or both will answer.\n\nA new agent needs none: press n on Agents.";
    let secret = prompt.secret("Agent's key", help).await?;
    prompt.busy("Looking for its profile");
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
