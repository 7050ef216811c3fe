//! Setting up a state folder, as a host or for an owner.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use nostr::Keys;
use uuid::Uuid;

use super::Client;
use crate::model::{
    Attestation, Context, Error, HostIdentity, Key, Name, RelayUrl, Result, Secrets, Settings,
};
use crate::store::{Layout, Store, files};
use crate::vault::Vault;

pub struct Setup {
    /// None: the computer's name.
    pub name: Option<Name>,
    /// None: the service runs an embedded relay.
    pub relay: Option<RelayUrl>,
    /// None: a new owner key is made and kept here.
    pub owner: Option<Key>,
    pub secrets: Secrets,
}

impl Client {
    /// Makes this computer a host. Where the owner has logged in, it is that owner's.
    pub async fn init(layout: Layout, setup: Setup) -> Result<Self> {
        let (host, name) = (Keys::generate(), setup.name.clone().map_or_else(computer_name, Ok)?);
        let identity = |owner: Option<&Keys>| {
            let attestation = owner.map(|owner| Attestation::new(owner, Key::of(&host)));
            Some(HostIdentity { name, key: Key::of(&host), attestation })
        };
        if layout.database().exists() {
            let client = Self::open(layout)?;
            let known = client.store.settings()?;
            let differs = setup.owner.is_some_and(|owner| owner != known.owner)
                || setup.relay.is_some_and(|relay| relay != known.relay);
            if known.host.is_some() || differs {
                return Err(Error::conflict(
                    format!("{} is set up already", client.layout.root().display()),
                    "run `beehive service status`, or set BEEHIVE_HOME to another folder",
                ));
            }
            let settings =
                Settings { host: identity(client.owner_keys().await.ok().as_ref()), ..known };
            client.vault()?.add_keys(&host, async || client.store.save_settings(&settings)).await?;
            return Ok(client);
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

    /// The database comes last, so a folder is set up only with its keys in place.
    pub(super) async fn create(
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
