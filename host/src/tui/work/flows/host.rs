//! Set-up, the owner's and agents' keys, and the service.

use crate::client::Client;
use crate::client::identity::Published;
use crate::client::setup::Setup;
use crate::model::{RelayUrl, Secrets};
use crate::relay;
use crate::store::Layout;
use crate::tui::state::form::Choice;
use crate::tui::work::prompt::{Asked, Prompt};
use crate::vault::{Vault, VaultError};

const OWNER_KEY: &str =
    "The owner's secret key, as nsec1… or hex. It stays in this computer's secret store.";

pub async fn set_up(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    // Where the owner has signed in, all but the name is settled.
    let is_new = !layout.database().exists();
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
        Client::login(layout.clone(), &key, Some(relay), secrets).await?;
        return Ok("Signed in. Press 2 for your agents.".into());
    }
    let name = prompt.optional("Name", "Leave it empty for the computer's own name.").await?;
    let mut setup = Setup { name, relay: None, owner: None, secrets: Secrets::Keyring };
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
    Client::init(layout.clone(), setup).await?;
    Ok("This computer is now a host.".into())
}

/// A folder keeps its relay for good, so a slip of the finger must show now.
async fn check_relay(url: &RelayUrl, prompt: &mut Prompt) -> Asked<()> {
    prompt.busy("Asking the relay");
    let Err(error) = relay::describe(url).await else { return Ok(()) };
    let help = format!("It cannot be changed later, and {}. Shift-Tab goes back.", error.message);
    prompt.confirm("Use it anyway?", &help).await
}

/// The file store is never the first choice, so it is never taken unasked.
async fn secrets(prompt: &mut Prompt) -> Asked<Secrets> {
    prompt.busy("Looking for a keyring");
    let keyring = Vault::probe_keyring().await;
    let fault = keyring.clone().map_err(crate::model::Error::from);
    let state = fault.as_ref().map_or_else(|error| error.message.as_str(), |()| "the system's own");
    let notes = [(Secrets::Keyring, state), (Secrets::File, "owner-only files")];
    let options = notes.map(|(store, note)| (Choice::new(store, note), store));
    match (prompt.choose("Secret store", "Where keys are kept.", options).await?, keyring) {
        (Secrets::Keyring, Err(VaultError::NoKeyring(error))) => {
            Err(error.with_hint("choose `file`, or run this in your desktop session").into())
        }
        (Secrets::Keyring, Err(error)) => Err(crate::model::Error::from(error).into()),
        (store, _) => Ok(store),
    }
}

pub async fn sign_in(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    let secrets = Client::open(layout.clone())?.store.settings()?.secrets;
    let key = prompt.secret("Owner's key", OWNER_KEY).await?;
    Client::login(layout.clone(), &key, None, secrets).await?;
    Ok("Signed in.".into())
}

pub async fn start(client: &Client, prompt: &mut Prompt) -> Asked<String> {
    prompt.detach("Starting the service");
    let started = client.ensure_service().await?;
    Ok(if started { "Started the service." } else { "The service was running already." }.into())
}

pub async fn stop(layout: &Layout, prompt: &mut Prompt) -> Asked<String> {
    let help = "Every agent of this host stops, and resumes when the service starts again.";
    prompt.confirm("Stop the service?", help).await?;
    prompt.detach("Stopping the service");
    let stopped = Client::stop_service(layout).await?;
    Ok(if stopped { "Stopped the service." } else { "The service was not running." }.into())
}

pub async fn register(client: &Client, prompt: &mut Prompt) -> Asked<String> {
    let help = "An existing agent's secret key, as nsec1… or hex. Stop any other program that runs it, or both will answer.\n\nA new agent needs none: press n on Agents.";
    let secret = prompt.secret("Agent's key", help).await?;
    prompt.busy("Looking for its profile");
    let registration = client.register(&secret).await?;
    let profile = match registration.profile {
        Published::Found { name, about } => format!("It is {name}. {about}"),
        Published::None => "The relay has no profile of it.".into(),
        Published::Unreachable(error) => format!("Its profile is unknown: {}.", error.message),
    };
    Ok(format!("Registered {}. {profile}", registration.key.short()))
}
