//! One encrypted file with a state folder's identities, catalog and agents.

mod envelope;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use tempfile::TempDir;
use uuid::Uuid;

use super::ThisComputer;
use crate::contract::plugin_file;
use crate::model::catalog::plugin::Plugin;
use crate::model::{Context, Error, Name, Result, Secrets, Settings};
use crate::store::{Layout, Store, files};
use crate::vault::{SecretId, Vault};

/// Bytes in a backup, which is held in memory.
const SIZE_LIMIT: u64 = 1 << 30;
const SHORTEST_PASSPHRASE: usize = 10;

// The names in the archive, beside each plugin's digest.
const DATABASE: &str = "database";
const RELAY: &str = "relay";
const SECRETS: &str = "secrets/";

type Archive = BTreeMap<String, Zeroizing<Vec<u8>>>;

/// What a backup holds.
#[derive(Debug, Serialize)]
pub struct BackupSummary {
    pub file: PathBuf,
    pub host: Option<Name>,
    pub agents: Vec<Name>,
    pub secrets: usize,
}

impl ThisComputer {
    /// Fails as `backup` would, before anyone is asked for a passphrase.
    pub async fn can_back_up(&self, file: &Path) -> Result<()> {
        let file = std::path::absolute(file).context("cannot find the backup's folder")?;
        let (name, hint) = (file.display(), "run `beehive backup FILE` with another path");
        if !file.parent().is_some_and(Path::is_dir) {
            return Err(Error::not_found(format!("there is no folder for {name}"), hint));
        }
        if file.exists() && !is_backup(&file) {
            return Err(Error::conflict(format!("{name} exists, and is not a backup"), hint));
        }
        self.vault()?.health().await
    }

    /// Works while the service runs. An earlier backup at `file` is replaced, whole or not at all.
    pub async fn backup(&self, file: &Path, passphrase: &SecretString) -> Result<BackupSummary> {
        self.can_back_up(file).await?;
        if passphrase.expose_secret().chars().count() < SHORTEST_PASSPHRASE {
            return Err(Error::invalid(
                format!("the passphrase is under {SHORTEST_PASSPHRASE} characters"),
                "run `beehive backup FILE` again, and give a longer one at the prompt or on standard input",
            ));
        }
        self.store.check()?;
        let stage = stage(&self.layout)?;
        let (database, relay) = (stage.path().join(DATABASE), stage.path().join(RELAY));
        self.store.copy_to(&database)?;
        let mut sources = vec![(DATABASE.to_owned(), database.clone())];
        if self.layout.relay_database().exists() {
            copy_database(&self.layout.relay_database(), &relay)
                .context("cannot copy the relay's events")?;
            sources.push((RELAY.into(), relay));
        }
        let copy = Store::open(&database)?;
        let (settings, agents) = (copy.settings()?, agents(&copy)?);
        for Plugin { digest, .. } in copy.list()? {
            sources.push((digest.to_string(), plugin_file(&self.layout, &digest)));
        }
        drop(copy);
        let sizes = sources.iter().filter_map(|(_, path)| Some(path.metadata().ok()?.len()));
        if sizes.sum::<u64>() > SIZE_LIMIT {
            return Err(too_large(self.layout.root()));
        }
        let mut archive = Archive::new();
        for (name, path) in sources {
            archive.insert(name, read(&path)?.into());
        }
        // A secret is stored before its record, so every record in the copy has its own by now.
        let secrets = self.vault()?.export().await?;
        for (id, secret) in &secrets {
            archive.insert(
                format!("{SECRETS}{id}"),
                secret.expose_secret().as_bytes().to_vec().into(),
            );
        }
        let packed = pack(archive).context("cannot pack the backup")?;
        let sealed = envelope::seal(packed, passphrase)?;
        if sealed.len() as u64 > SIZE_LIMIT {
            return Err(too_large(file));
        }
        let file = std::path::absolute(file).context("cannot find the backup's folder")?;
        files::write_private(&file, &sealed)?;
        Ok(BackupSummary {
            file,
            host: settings.host.map(|host| host.name),
            agents,
            secrets: secrets.len(),
        })
    }

    /// Fails as `restore` would, before anyone is asked for a passphrase.
    pub fn can_restore(layout: &Layout, file: &Path) -> Result<()> {
        // SQLite would apply a journal that was left behind to the restored database.
        let databases = [layout.database(), layout.relay_database()];
        if databases.iter().any(|path| path.exists() || path.with_extension("db-wal").exists()) {
            return Err(Error::conflict(
                format!("{} is set up already", layout.root().display()),
                "run `beehive service stop` and move that folder aside, or set BEEHIVE_HOME to another",
            ));
        }
        if !is_backup(file) {
            let why = File::open(file)
                .map_or_else(|cause| cause.to_string(), |_| "it is not a backup".into());
            let message = format!("cannot restore {}: {why}", file.display());
            return Err(Error::invalid(message, "give a file that `beehive backup FILE` wrote"));
        }
        Ok(())
    }

    /// Sets up a state folder with every agent stopped. `secrets` replaces the backup's choice of store.
    pub async fn restore(
        layout: &Layout,
        file: &Path,
        passphrase: &SecretString,
        secrets: Option<Secrets>,
    ) -> Result<BackupSummary> {
        Self::can_restore(layout, file)?;
        let archive =
            unpack(&envelope::open(&read(file)?, passphrase)?).context("the backup is damaged")?;
        let entry = |name: &str| {
            archive.get(name).ok_or("a part is missing").context("the backup is damaged")
        };
        let stage = stage(layout)?;
        std::fs::set_permissions(layout.root(), PermissionsExt::from_mode(0o700))
            .context("cannot make the state folder private")?;
        let database = stage.path().join(DATABASE);
        files::write_private(&database, entry(DATABASE)?)?;
        let store = Store::open(&database)?;
        store.check()?;
        store.stop_every_slot()?;
        // The original may still be on this computer, and keeps its processes and its keyring entries.
        store.forget_fact("mark")?;
        let old = store.settings()?;
        let settings =
            Settings { id: Uuid::new_v4(), secrets: secrets.unwrap_or(old.secrets), ..old };
        store.save_settings(&settings)?;
        let (plugins, agents) = (store.list::<Plugin>()?, agents(&store)?);
        // Closing it moves its journal into the one file.
        drop(store);

        let vault = Vault::open(layout, &settings);
        vault.health().await.map_err(|error| match settings.secrets {
            Secrets::Keyring => {
                error.with_hint("unlock the keyring, or run `beehive restore FILE --secrets file`")
            }
            Secrets::File => error,
        })?;
        let secret = |(name, bytes): (&String, &Zeroizing<Vec<u8>>)| {
            Some((name.strip_prefix(SECRETS)?.parse().ok()?, str::from_utf8(bytes).ok()?.into()))
        };
        let secrets: Vec<(SecretId, SecretString)> = archive.iter().filter_map(secret).collect();
        let install = async {
            for (id, secret) in &secrets {
                vault.write(*id, secret).await?;
            }
            for Plugin { digest, .. } in plugins {
                files::write_private(&plugin_file(layout, &digest), entry(&digest.to_string())?)?;
            }
            if let Some(events) = archive.get(RELAY) {
                files::write_private(&layout.relay_database(), events)?;
            }
            // Last, since a folder with a database counts as set up.
            std::fs::rename(&database, layout.database())
                .context("cannot put the database in place")
        };
        if let Err(error) = install.await {
            // The first fault is the one to report.
            let _ = std::fs::remove_file(layout.relay_database());
            for (id, _) in &secrets {
                let _ = vault.remove(*id).await;
            }
            return Err(error);
        }
        files::sync(layout.root())?;
        Ok(BackupSummary {
            file: file.into(),
            host: settings.host.map(|host| host.name),
            agents,
            secrets: secrets.len(),
        })
    }
}

fn agents(store: &Store) -> Result<Vec<Name>> {
    Ok(store.slots()?.into_iter().map(|slot| slot.name).collect())
}

fn stage(layout: &Layout) -> Result<TempDir> {
    files::private_folder(&layout.temporary())?;
    TempDir::new_in(layout.temporary()).context("cannot make a temporary folder")
}

fn copy_database(from: &Path, to: &Path) -> rusqlite::Result<()> {
    rusqlite::Connection::open(from)?.execute("VACUUM INTO ?", [to.to_string_lossy()]).map(drop)
}

fn is_backup(file: &Path) -> bool {
    let mut start = [0; envelope::NAME.len()];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == envelope::NAME
}

fn read(file: &Path) -> Result<Vec<u8>> {
    if file.metadata().is_ok_and(|about| about.len() > SIZE_LIMIT) {
        return Err(too_large(file));
    }
    std::fs::read(file).context(format_args!("cannot read {}", file.display()))
}

fn too_large(file: &Path) -> Error {
    let message =
        format!("{} is over the {SIZE_LIMIT} bytes that a backup may have", file.display());
    Error::invalid(message, "run `beehive service stop`, and copy the state folder instead")
}

fn pack(archive: Archive) -> std::io::Result<Zeroizing<Vec<u8>>> {
    let mut packed = tar::Builder::new(Vec::new());
    for (name, bytes) in archive {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        packed.append_data(&mut header, name, bytes.as_slice())?;
    }
    packed.into_inner().map(Zeroizing::new)
}

/// No name in it is ever used as a path.
fn unpack(packed: &[u8]) -> std::io::Result<Archive> {
    let mut archive = Archive::new();
    for entry in tar::Archive::new(packed).entries()? {
        let (mut entry, mut bytes) = (entry?, Zeroizing::new(Vec::new()));
        entry.read_to_end(&mut bytes)?;
        archive.insert(String::from_utf8_lossy(&entry.path_bytes()).into(), bytes);
    }
    Ok(archive)
}
