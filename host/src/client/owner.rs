//! The owner's key on this computer, its link, and its records on the relay.

use nostr::{Keys, ToBech32};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Client;
use crate::model::authority::directory::{Record, superseding};
use crate::model::{
    Attestation, Error, ErrorKind, HostIdentity, Key, RelayUrl, Result, Secrets, Settings,
};
use crate::relay::Link;
use crate::store::{Layout, now};

/// Set once the owner's key is known to exist elsewhere too.
const COPIED: &str = "owner-key-copied";

impl Client {
    /// Stores the owner's key. `relay` and `secrets` matter where nothing is set up yet.
    pub async fn login(
        layout: Layout,
        secret: &SecretString,
        relay: Option<RelayUrl>,
        secrets: Secrets,
    ) -> Result<Self> {
        let keys = parse_secret_key(secret)?;
        let owner = Key::of(&keys);
        let client = if layout.database().exists() {
            let client = Self::open(layout)?;
            let mut settings = client.store.settings()?;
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
            client.vault()?.add_keys(&keys, async || client.store.save_settings(&settings)).await?;
            client
        } else {
            let relay = relay.ok_or_else(|| {
                Error::invalid("no relay is known here yet", "run `beehive login --relay URL`")
            })?;
            let settings =
                Settings { id: Uuid::new_v4(), secrets, owner, relay, embedded: false, host: None };
            Self::create(layout, &settings, &keys, None).await?
        };
        client.store.set_fact(COPIED, &true).map(|()| client)
    }

    /// Whether `init` made the owner's key, and it has never left this computer.
    pub async fn has_only_copy_of_owner_key(&self) -> Result<bool> {
        Ok(self.is_logged_in().await? && self.store.fact::<bool>(COPIED)?.is_none())
    }

    pub async fn logout(&self) -> Result<()> {
        self.vault()?.remove_keys(self.store.settings()?.owner).await
    }

    /// The nsec, for `login` on another computer or for Buzz.
    pub async fn export_owner_key(&self) -> Result<SecretString> {
        let keys = self.owner_keys().await?;
        self.store.set_fact(COPIED, &true).map(|()| nsec(&keys))
    }

    pub async fn is_logged_in(&self) -> Result<bool> {
        match self.owner_keys().await {
            Err(error) if error.kind == ErrorKind::NeedsSignIn => Ok(false),
            keys => keys.map(|_| true),
        }
    }

    pub async fn owner_keys(&self) -> Result<Keys> {
        self.vault()?.keys(self.store.settings()?.owner).await.map_err(|error| match error {
            crate::vault::VaultError::Missing(_) => {
                let hint = "run this command on the owner's computer, or run `beehive login` here";
                Error::needs_sign_in("the owner's key is not on this computer", hint)
            }
            _ => error.into(),
        })
    }

    /// A connected link as the owner. An embedded relay is started if need be.
    pub async fn owner_link(&self) -> Result<Link> {
        let link = self
            .link
            .get_or_try_init(|| async { self.open_link(self.owner_keys().await?, None).await })
            .await?;
        link.ready().await.map(|()| link.clone())
    }

    pub(super) async fn open_link(
        &self,
        keys: Keys,
        attestation: Option<Attestation>,
    ) -> Result<Link> {
        let settings = self.store.settings()?;
        if settings.embedded {
            self.ensure_service().await?;
        }
        Ok(Link::open(settings.relay, keys, attestation))
    }

    pub(super) async fn records<R: Record>(&self) -> Result<Vec<R>> {
        let link = self.owner_link().await?;
        Ok(link
            .query_all(R::all(link.key()))
            .await?
            .iter()
            .filter_map(|event| R::read(event, link.keys()))
            .collect())
    }

    pub(super) async fn record<R: Record>(&self, id: &str) -> Result<Option<R>> {
        let link = self.owner_link().await?;
        Ok(link
            .query(R::one(link.key(), id))
            .await?
            .last()
            .and_then(|event| R::read(event, link.keys())))
    }

    pub(super) async fn keep<R: Record>(&self, record: &R) -> Result<()> {
        let link = self.owner_link().await?;
        let old = link.query(R::one(link.key(), &record.id())).await?;
        link.publish(&link.sign(superseding(record.write(link.keys())?, old.last(), now()))?)
            .await?;
        Ok(())
    }
}

pub(super) fn parse_secret_key(secret: &SecretString) -> Result<Keys> {
    let text = SecretString::from(secret.expose_secret().trim().to_ascii_lowercase());
    let text = text.expose_secret().trim_start_matches("nostr:");
    let what =
        if text.starts_with("npub1") { "that is a public key" } else { "that is not a secret key" };
    Keys::parse(text)
        .map_err(|_| Error::invalid(what, "give the secret key, as nsec1… or 64 hex digits"))
}

pub(super) fn nsec(keys: &Keys) -> SecretString {
    let Ok(nsec) = keys.secret_key().to_bech32();
    nsec.into()
}
