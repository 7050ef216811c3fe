//! The file store, and the order of writes. The real keyring is tested with the real programs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use beehive::model::{Error, Key, Result};
use beehive::provider::loopback::Loopback;
use beehive::vault::{SecretId, Vault};
use nostr::Keys;

use super::KEY;
use crate::assert_has;
use crate::support::Computer;

async fn vault() -> (Computer, Vault) {
    let computer = Computer::new().await;
    let vault = computer.vault();
    (computer, vault)
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

#[tokio::test]
async fn a_key_is_readable_before_its_record_is_committed() {
    let ((_computer, vault), keys) = (vault().await, Keys::generate());
    let commit = async || {
        assert_eq!(vault.interrupted().unwrap(), [], "a write in progress is not interrupted");
        Ok(vault.keys(Key::of(&keys)).await?)
    };
    assert_eq!(vault.add_keys(&keys, commit).await.unwrap(), keys);
    assert_eq!(vault.interrupted().unwrap(), []);
    vault.remove_keys(Key::of(&keys)).await.unwrap();
    assert!(matches!(
        vault.keys(Key::of(&keys)).await,
        Err(beehive::vault::VaultError::Missing(_))
    ));
}

#[tokio::test]
async fn a_refused_record_takes_back_only_a_new_key() {
    let ((computer, vault), new) = (vault().await, Keys::generate());
    let (before, owner) = (
        vault.list().unwrap(),
        vault.keys(computer.store().settings().unwrap().owner).await.unwrap(),
    );
    for keys in [&new, &owner] {
        vault
            .add_keys(keys, async || Result::<()>::Err(Error::conflict("taken", "rename")))
            .await
            .unwrap_err();
        assert_eq!((vault.list().unwrap(), vault.interrupted().unwrap()), (before.clone(), vec![]));
    }
}

#[tokio::test]
async fn a_write_that_was_cut_off_or_left_in_doubt_is_listed_and_kept() {
    let ((_computer, vault), cut_off, in_doubt) =
        (vault().await, Keys::generate(), Keys::generate());
    let reached = tokio::sync::Notify::new();
    let never = async || {
        reached.notify_one();
        std::future::pending::<Result<()>>().await
    };
    tokio::select! {
        _ = vault.add_keys(&cut_off, never) => unreachable!(),
        () = reached.notified() => {}
    }
    vault
        .add_keys(&in_doubt, async || Result::<()>::Err(Error::unavailable("no receipt", "wait")))
        .await
        .unwrap_err();
    for keys in [cut_off, in_doubt] {
        let id = SecretId::Identity(Key::of(&keys));
        assert!(vault.interrupted().unwrap().contains(&id));
        vault.settle(id, || Ok(true)).await.unwrap();
        assert_eq!(vault.keys(Key::of(&keys)).await.unwrap(), keys);
    }
    assert_eq!(vault.interrupted().unwrap(), []);
}

#[tokio::test]
async fn a_secret_is_owner_only_and_refused_once_it_is_not() {
    let (computer, vault) = vault().await;
    let owner = computer.store().settings().unwrap().owner;
    let (folder, file) =
        (computer.layout().secrets(), computer.layout().secrets().join(owner.to_string()));
    assert_eq!(
        [&folder, &file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    set_mode(&file, 0o644);
    assert_has!(vault.keys(owner).await.unwrap_err(), "other users", "chmod 600");
    set_mode(&file, 0o600);
    std::fs::write(&file, Keys::generate().secret_key().to_secret_hex()).unwrap();
    assert_has!(vault.keys(owner).await.unwrap_err(), "damaged");
}

#[tokio::test]
async fn a_systemd_credential_seals_the_file_store() {
    let (mut computer, provider) = (Computer::blank(), Loopback::start(KEY).await.unwrap());
    let credential = computer.write("credentials/beehive-secrets", "short");
    computer.env.push(("CREDENTIALS_DIRECTORY", computer.path("credentials").into()));
    assert_has!(computer.fails(&["init", "--secrets", "file"]).await, "under 32 bytes");
    computer.write("credentials/beehive-secrets", [7; 32]);
    computer.ok(&["init", "--secrets", "file"]).await;
    let add = ["provider", "add", "p", "--kind", "openai", "--url", &provider.url()];
    computer.run(&add, KEY).await.ok();
    let models = ["provider", "models", "p"];
    computer.ok(&models).await;
    let files = || {
        computer
            .layout()
            .secrets()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap())
    };
    assert_eq!(files().count(), 4, "the seal, and the secrets of owner, host and provider");
    assert!(files().all(|bytes| String::from_utf8(bytes).is_err()), "none is text");

    set_mode(&credential, 0o444);
    assert_has!(computer.fails(&models).await, "other users");
    computer.write("credentials/beehive-secrets", [8; 32]);
    assert_has!(computer.fails(&models).await, "is not its key");
    std::fs::remove_file(credential).unwrap();
    assert_has!(
        computer.run(&["--json", "provider", "set-key", "p"], KEY).await.stdout,
        "\"locked\"",
        "is not here"
    );
    assert_eq!(files().count(), 4);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_keyring_init_names_the_file_store_and_makes_no_key() {
    let mut computer = Computer::blank();
    computer.env.push((
        "DBUS_SESSION_BUS_ADDRESS",
        format!("unix:path={}", computer.path("no-bus").display()).into(),
    ));
    assert_has!(computer.fails(&["init"]).await, "no keyring", "--secrets file");
    assert!(!computer.layout().database().exists() && !computer.layout().secrets().exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_keyring_that_never_answers_does_not_block_for_ever() {
    let mut computer = Computer::blank();
    let _silent = std::os::unix::net::UnixListener::bind(computer.path("bus")).unwrap();
    let address = format!("unix:path={}", computer.path("bus").display());
    computer.env.push(("DBUS_SESSION_BUS_ADDRESS", address.into()));
    assert_has!(computer.fails(&["init"]).await, "gave no answer");
}
