//! Writing a backup.

use std::path::{Path, PathBuf};

use secrecy::SecretString;
use tempfile::{NamedTempFile, TempDir};

use super::BackupSummary;
use super::archive::{self, BackupSecrets, Part};
use super::encryption::{self, Envelope};
use crate::client::computer::ThisComputer;
use crate::contract::plugin_file;
use crate::model::catalog::plugin::Plugin;
use crate::model::{Context, Digest, Error, Result};
use crate::store::{Store, files};

/// The fact that lists this folder's latest backups, each by its [`Envelope::Age`] digest.
const WRITTEN: &str = "backups-written";
const WRITTEN_LIMIT: usize = 100;
const ANOTHER_PATH: &str = "run `beehive backup FILE` with another path";

impl ThisComputer {
    /// Fails as `backup` would, before anyone is asked for a passphrase.
    pub async fn can_back_up(&self, file: &Path) -> Result<()> {
        let file = absolute(file)?;
        if !file.parent().is_some_and(Path::is_dir) {
            let message = format!("there is no folder for {}", file.display());
            return Err(Error::not_found(message, ANOTHER_PATH));
        }
        if file.exists() && Envelope::of(&file).is_err() {
            let message = format!("{} exists, and is not a backup", file.display());
            return Err(Error::conflict(message, ANOTHER_PATH));
        }
        self.vault()?.health().await
    }

    /// Works while the service runs. An earlier backup at `file` is replaced, whole or not at all.
    pub async fn backup(&self, file: &Path, passphrase: &SecretString) -> Result<BackupSummary> {
        self.can_back_up(file).await?;
        encryption::check_passphrase(passphrase)?;
        let file = absolute(file)?;
        self.check_replacing(&file, passphrase)?;
        self.store.check()?;

        files::private_folder(&self.layout.temporary())?;
        let stage =
            TempDir::new_in(self.layout.temporary()).context("cannot make a temporary folder")?;
        let database = Part::Database.within(stage.path());
        self.store.copy_to(&database)?;
        let mut parts = vec![(Part::Database, database.clone())];
        if self.layout.relay_database().exists() {
            let relay = Part::Relay.within(stage.path());
            copy_database(&self.layout.relay_database(), &relay)
                .context("cannot copy the relay's events")?;
            parts.push((Part::Relay, relay));
        }
        // A secret is stored before its record, so every record in the copy has its own by now.
        let secrets = self.vault()?.export().await?;
        let copy = Store::open(&database)?;
        let summary = BackupSummary::new(file.clone(), &copy, secrets.len())?;
        for Plugin { digest, .. } in copy.list()? {
            let path = plugin_file(&self.layout, &digest);
            parts.push((Part::Plugin(digest), path));
        }
        // Closing it moves its journal into the one file.
        drop(copy);

        write(&file, &parts, &secrets, passphrase)
            .map_err(|error| error.within(format_args!("cannot save {}", file.display())))?;
        // The backup is whole without this, and its passphrase also lets it be replaced.
        let _ = self.remember_backup(&file);
        Ok(summary)
    }

    /// Any program's `age` file looks like a backup from outside. So one is replaced only if
    /// this folder wrote it, or if the new passphrase opens it and shows a backup.
    fn check_replacing(&self, file: &Path, passphrase: &SecretString) -> Result<()> {
        let Ok(Envelope::Age(digest)) = Envelope::of(file) else { return Ok(()) };
        if self.backups_written()?.contains(&digest)
            || encryption::decrypt(file, passphrase).is_ok_and(archive::is_archive)
        {
            return Ok(());
        }
        Err(Error::conflict(
            format!(
                "{} exists, and is not a backup of this folder or with this passphrase",
                file.display()
            ),
            format!("delete it, or {ANOTHER_PATH}"),
        ))
    }

    fn backups_written(&self) -> Result<Vec<Digest>> {
        Ok(self.store.fact(WRITTEN)?.unwrap_or_default())
    }

    fn remember_backup(&self, file: &Path) -> Result<()> {
        let Envelope::Age(digest) = Envelope::of(file)? else { return Ok(()) };
        let mut written = self.backups_written()?;
        written.insert(0, digest);
        written.truncate(WRITTEN_LIMIT);
        self.store.set_fact(WRITTEN, &written)
    }
}

/// Only encrypted bytes are written, to an owner-only file that takes its name once it is whole.
fn write(
    file: &Path,
    parts: &[(Part, PathBuf)],
    secrets: &BackupSecrets,
    passphrase: &SecretString,
) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    let staged = NamedTempFile::new_in(folder).context("cannot write")?;
    let mut encrypted = encryption::encrypt(staged.as_file(), passphrase)?;
    archive::pack(&mut encrypted, parts, secrets)?;
    encrypted.finish().and_then(|written| written.sync_all()).context("cannot write")?;
    staged.persist(file).map_err(std::io::Error::from).context("cannot write")?;
    files::sync(folder)
}

fn absolute(file: &Path) -> Result<PathBuf> {
    std::path::absolute(file).context("cannot find the backup's folder")
}

fn copy_database(from: &Path, to: &Path) -> rusqlite::Result<()> {
    rusqlite::Connection::open(from)?.execute("VACUUM INTO ?", [to.to_string_lossy()]).map(drop)
}
