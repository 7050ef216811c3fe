//! Setting up a state folder, as a host or for an owner.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use nostr::Keys;
use secrecy::SecretString;
use uuid::Uuid;

use super::ThisComputer;
use super::owner_key::{COPIED, parse_secret_key};
use crate::model::{
    Attestation, Context, Error, HostIdentity, Key, Name, RelayUrl, Result, Secrets, Settings,
};
use crate::service::host_of;
use crate::store::{Layout, Store, files};
use crate::vault::{Vault, VaultError};

/// What the operator chooses when making this computer a host.
pub struct InitOptions {
    /// None: the computer's name.
    pub name: Option<Name>,
    /// None: the service runs an embedded relay.
    pub relay: Option<RelayUrl>,
    /// None: a new owner key is made and kept here.
    pub owner: Option<Key>,
    pub secrets: Secrets,
}

/// Whether a new state folder could keep its secrets in the OS keyring.
pub enum KeyringState {
    Usable,
    /// This session has no keyring, so the file store is the way on.
    Missing(Error),
    /// There is one, but it is locked or failing.
    Unusable(Error),
}

impl ThisComputer {
    pub async fn keyring_state() -> KeyringState {
        match Vault::probe_keyring().await {
            Ok(()) => KeyringState::Usable,
            Err(VaultError::NoKeyring(error)) => KeyringState::Missing(error),
            Err(error) => KeyringState::Unusable(error.into()),
        }
    }

    /// Fails unless a relay answers at `url`.
    pub async fn check_relay(url: &RelayUrl) -> Result<()> {
        crate::relay::describe(url).await?;
        Ok(())
    }

    /// Makes this computer a host. Where the owner has logged in, it is that owner's.
    pub async fn init(layout: Layout, setup: InitOptions) -> Result<Self> {
        let host = Keys::generate();
        let name = setup.name.clone().map_or_else(computer_name, Ok)?;
        let identity = |owner: Option<&Keys>| {
            let attestation = owner.map(|owner| Attestation::new(owner, Key::of(&host)));
            Some(HostIdentity { name, key: Key::of(&host), attestation })
        };
        if Self::is_set_up(&layout) {
            let computer = Self::open(layout)?;
            let known = computer.store.settings()?;
            let differs = setup.owner.is_some_and(|owner| owner != known.owner)
                || setup.relay.is_some_and(|relay| relay != known.relay);
            if known.host.is_some() || differs {
                return Err(Error::conflict(
                    format!("{} is set up already", computer.layout.root().display()),
                    "run `beehive service status`, or set BEEHIVE_HOME to another folder",
                ));
            }
            let settings =
                Settings { host: identity(computer.owner_keys().await.ok().as_ref()), ..known };
            computer
                .vault()?
                .add_keys(&host, async || computer.store.save_settings(&settings))
                .await?;
            return Ok(computer);
        }
        let new_owner = Keys::generate();
        let made_owner = setup.owner.is_none().then_some(&new_owner);
        let settings = Settings {
            id: Uuid::new_v4(),
            secrets: setup.secrets,
            owner: setup.owner.unwrap_or(Key::of(&new_owner)),
            embedded: setup.relay.is_none(),
            relay: setup.relay.map_or_else(embedded_relay, Ok)?,
            host: identity(made_owner),
        };
        Self::create(layout, &settings, &host, made_owner).await
    }

    /// Stores the owner's key. `relay` and `secrets` matter where nothing is set up yet.
    pub async fn login(
        layout: Layout,
        secret: &SecretString,
        relay: Option<RelayUrl>,
        secrets: Secrets,
    ) -> Result<Self> {
        let keys = parse_secret_key(secret)?;
        let owner = Key::of(&keys);
        let computer = if Self::is_set_up(&layout) {
            let computer = Self::open(layout)?;
            let mut settings = computer.store.settings()?;
            if settings.owner != owner || relay.is_some_and(|relay| relay != settings.relay) {
                let message =
                    format!("this folder belongs to {} on {}", settings.owner, settings.relay);
                return Err(Error::conflict(
                    message,
                    "give that owner's key, or set BEEHIVE_HOME to another folder",
                ));
            }
            if let Some(HostIdentity { key, attestation, .. }) = &mut settings.host {
                attestation.get_or_insert_with(|| Attestation::new(&keys, *key));
            }
            computer
                .vault()?
                .add_keys(&keys, async || computer.store.save_settings(&settings))
                .await?;
            computer
        } else {
            let relay = relay.ok_or_else(|| {
                Error::invalid("no relay is known here yet", "run `beehive login --relay URL`")
            })?;
            let settings =
                Settings { id: Uuid::new_v4(), secrets, owner, relay, embedded: false, host: None };
            Self::create(layout, &settings, &keys, None).await?
        };
        computer.store.set_fact(COPIED, &true).map(|()| computer)
    }

    /// Stores the owner's attestation of this host, which a running service takes at its next start.
    pub fn attest(&self, signature: &str) -> Result<()> {
        let mut settings = self.store.settings()?;
        let mut host = host_of(&settings)?;
        let attestation = Attestation {
            owner: settings.owner,
            conditions: String::new(),
            signature: signature.trim().to_ascii_lowercase(),
        };
        if !attestation.holds_for(host.key) {
            let hint = "run `beehive host pairing`, and its command on the owner's computer";
            return Err(Error::invalid("that is not the owner's attestation of this host", hint));
        }
        host.attestation = Some(attestation);
        settings.host = Some(host);
        self.store.save_settings(&settings)
    }

    /// Makes a new state folder. The database comes last, so a folder is set up only with its keys in place.
    async fn create(
        layout: Layout,
        settings: &Settings,
        keys: &Keys,
        more: Option<&Keys>,
    ) -> Result<Self> {
        if settings.secrets == Secrets::Keyring {
            Vault::probe_keyring().await?;
        }
        files::private_folder(layout.root())?;
        std::fs::set_permissions(layout.root(), PermissionsExt::from_mode(0o700))
            .context("cannot make the state folder private")?;
        let layout = Layout::at(layout.root())?;
        let vault = Vault::open(&layout, settings);
        let create = async || Store::create(&layout.database(), settings);
        let store = match more {
            None => vault.add_keys(keys, create).await?,
            Some(more) => vault.add_keys(more, async || vault.add_keys(keys, create).await).await?,
        };
        Ok(Self::new(layout, store))
    }
}

/// A free port below the range that the system gives to outgoing connections,
/// so that it is still free after a restart.
fn embedded_relay() -> Result<RelayUrl> {
    let free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let port = std::iter::repeat_with(|| rand::random_range(10_000..30_000)).take(100).find(free);
    let port = port.ok_or_else(|| {
        Error::unavailable("no loopback port is free", "run `beehive init --relay URL`")
    })?;
    format!("ws://127.0.0.1:{port}").parse()
}

fn computer_name() -> Result<Name> {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().split('.').next().unwrap_or_default().parse().or_else(|_| "host".parse())
}
