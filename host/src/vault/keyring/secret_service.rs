//! The Secret Service, on the session's D-Bus.

use std::collections::HashMap;

pub(super) use secret_service::Error as Failure;
use secret_service::{EncryptionType, Item, SecretService};

use super::{SERVICE, absent, locked};
use crate::vault::VaultError;

pub(super) async fn probe() -> Result<(), Failure> {
    connect().await?.get_default_collection().await?.ensure_unlocked().await
}

pub(super) async fn read(account: &str) -> Result<Option<Vec<u8>>, Failure> {
    match find(&connect().await?, account).await?.first() {
        Some(item) => item.get_secret().await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn write(account: &str, secret: &[u8]) -> Result<(), Failure> {
    let service = connect().await?;
    // The entry may be in a collection that is no longer the default.
    if let Some(item) = find(&service, account).await?.first() {
        return item.set_secret(secret, "text/plain").await;
    }
    let collection = service.get_default_collection().await?;
    let label = format!("Beehive {account}");
    collection.create_item(&label, attributes(account), secret, true, "text/plain").await.map(drop)
}

pub(super) async fn remove(account: &str) -> Result<(), Failure> {
    for item in find(&connect().await?, account).await? {
        item.delete().await?;
    }
    Ok(())
}

pub(super) fn explain(failure: Failure) -> VaultError {
    match failure {
        Failure::Locked | Failure::Prompt => {
            locked("secret-tool search --unlock service beehive").into()
        }
        Failure::NoResult => absent("the Secret Service has no default collection"),
        other => absent(other),
    }
}

/// A connection for each call, so that none outlives a restart of the keyring.
async fn connect() -> Result<SecretService<'static>, Failure> {
    SecretService::connect(EncryptionType::Dh).await
}

async fn find<'a>(service: &'a SecretService<'_>, account: &str) -> Result<Vec<Item<'a>>, Failure> {
    let found = service.search_items(attributes(account)).await?;
    if !found.locked.is_empty() {
        return Err(Failure::Locked);
    }
    // A keyring need not show its items while it is locked.
    if found.unlocked.is_empty() {
        service.get_default_collection().await?.ensure_unlocked().await?;
    }
    Ok(found.unlocked)
}

fn attributes(account: &str) -> HashMap<&str, &str> {
    HashMap::from([("service", SERVICE), ("username", account)])
}
