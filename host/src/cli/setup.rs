//! `beehive init`, `login`, `logout` and `export-key`.

use std::io::{IsTerminal, stderr, stdout};

use secrecy::ExposeSecret;
use serde_json::json;

use super::Terminal;
use super::terminal::fields;
use crate::cli::values::one_of;
use crate::client::{InitOptions, KeyringState, Owner, ThisComputer};
use crate::model::{Name, RelayUrl, Result, Secrets};
use crate::store::Layout;

/// The arguments of `beehive init`.
#[derive(clap::Args)]
#[command(after_help = "On a terminal it offers to go on to a first agent and its first answer.")]
pub(super) struct InitArgs {
    /// The host's name [default: the computer's]
    #[arg(long)]
    name: Option<Name>,
    /// The Buzz relay, such as wss://buzz.example [default: an embedded one, for this computer alone]
    #[arg(long, value_name = "URL")]
    relay: Option<RelayUrl>,
    /// The owner's public key, as npub or hex [default: a new key, kept here]
    #[arg(long, value_name = "KEY")]
    owner: Option<String>,
    #[command(flatten)]
    secrets: SecretStoreArgs,
}

/// The arguments of `beehive login`.
#[derive(clap::Args)]
#[command(after_help = super::KEY_INPUT)]
pub(super) struct LoginArgs {
    /// The relay, on a computer that is not set up yet
    #[arg(long, value_name = "URL")]
    relay: Option<RelayUrl>,
    #[command(flatten)]
    secrets: SecretStoreArgs,
}

/// The arguments of `beehive logout`.
#[derive(clap::Args)]
pub(super) struct LogoutArgs {
    /// Agree, even if this is the key's only copy
    #[arg(long)]
    yes: bool,
}

/// The arguments of `beehive export-key`.
#[derive(clap::Args)]
pub(super) struct ExportKeyArgs {
    /// An agent whose key `agent add` made [default: the owner]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

#[derive(clap::Args)]
struct SecretStoreArgs {
    /// Where secrets are kept [default: keyring]
    #[arg(long, ignore_case = true, value_parser = one_of::<Secrets>())]
    secrets: Option<Secrets>,
}

impl SecretStoreArgs {
    /// The file store is offered where there is no keyring, and never used without the operator's consent.
    async fn choose(self, layout: &Layout, terminal: &Terminal) -> Result<Secrets> {
        if self.secrets.is_some() || ThisComputer::is_set_up(layout) {
            return Ok(self.secrets.unwrap_or(Secrets::Keyring));
        }
        match ThisComputer::keyring_state().await {
            KeyringState::Usable => Ok(Secrets::Keyring),
            KeyringState::Missing(error) => {
                let question =
                    format!("{}. Keep secrets in owner-only files instead?", error.message);
                terminal.confirm(&question, "--secrets file").map(|()| Secrets::File)
            }
            KeyringState::Unusable(error) => Err(error),
        }
    }
}

impl InitArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        // Parsed here because clap would repeat a secret key given by mistake.
        let owner = self.owner.as_deref().map(str::parse).transpose()?;
        let secrets = self.secrets.choose(&layout, terminal).await?;
        let computer = ThisComputer::init(
            layout,
            InitOptions { name: self.name, relay: self.relay, owner, secrets },
        )
        .await?;
        let settings = computer.settings()?;
        let is_owner = computer.is_logged_in().await?;
        let host = computer.host_identity()?;
        let pairing = (!is_owner).then(|| host.pairing_command(&settings.relay));
        let next = match &pairing {
            Some(command) => format!(
                "Next: run `beehive service start` here, and this on the owner's computer:\n\n  {command}"
            ),
            None => "Next: run `beehive provider add NAME --kind KIND`, `beehive harness list` or `beehive apply FILE`."
                .into(),
        };
        let relay =
            format!("{}{}", settings.relay, if settings.embedded { " (embedded)" } else { "" });
        let text = fields([
            ("host", format!("{} {}", host.name, host.key)),
            ("owner", settings.owner.to_string()),
            ("relay", relay),
            ("secrets", settings.secrets.to_string()),
            ("state folder", computer.layout().root().display().to_string()),
        ]);
        let value = json!({
            "name": host.name, "key": host.key, "owner": settings.owner, "relay": settings.relay,
            "embedded": settings.embedded, "secrets": settings.secrets, "pairing": pairing,
        });
        let is_watched =
            terminal.is_interactive() && stdout().is_terminal() && stderr().is_terminal();
        if !is_owner || !is_watched || terminal.json {
            return terminal.show(&value, || format!("{text}\n{next}"));
        }
        terminal.show(&value, || text)?;
        if !super::first_agent::offer(computer, terminal).await? {
            terminal.note(next);
        }
        Ok(())
    }
}

impl LoginArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let secrets = self.secrets.choose(&layout, terminal).await?;
        let computer = ThisComputer::login(
            layout,
            &terminal.secret("The owner's secret key")?,
            self.relay,
            secrets,
        )
        .await?;
        let settings = computer.settings()?;
        let value = json!({ "owner": settings.owner, "relay": settings.relay });
        terminal.show(&value, || {
            format!(
                "Logged in as {} on {}. Next: run `beehive agent list`.",
                settings.owner, settings.relay
            )
        })
    }
}

impl LogoutArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let computer = ThisComputer::open(layout)?;
        if !self.yes && computer.has_only_copy_of_owner_key().await? {
            let question = "This may be the only copy of the owner's key (`beehive export-key` prints it). Delete it?";
            terminal.confirm(question, "--yes")?;
        }
        computer.logout().await?;
        terminal.show(&json!({ "logged_in": false }), || {
            "The owner's key is no longer on this computer. Agents run on.".into()
        })
    }
}

impl ExportKeyArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let computer = ThisComputer::open(layout)?;
        let nsec = match self.agent {
            Some(agent) => {
                let owner = Owner::new(computer);
                owner.export_agent_key(&owner.find_agent(&agent).await?).await?
            }
            None => computer.export_owner_key().await?,
        };
        terminal.note("Whoever has this secret key can act under its name.");
        terminal.show(&json!({ "nsec": nsec.expose_secret() }), || nsec.expose_secret().into())
    }
}
