//! Setting a state folder up from a backup, whole or not at all.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use tempfile::TempDir;
use uuid::Uuid;

use super::BackupSummary;
use super::archive::{self, BackupSecrets, Part};
use super::encryption::{self, Envelope};
use super::error::BackupError;
use crate::client::computer::ThisComputer;
use crate::contract::plugin_file;
use crate::model::catalog::plugin::Plugin;
use crate::model::{Context, Error, Result, Secrets, Settings};
use crate::store::{Layout, Store, files};
use crate::vault::Vault;

impl ThisComputer {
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
        Envelope::of(file).map(drop).map_err(|failure| cannot_restore(file, failure))
    }

    /// Sets up a state folder with every agent stopped. `secrets` replaces the backup's choice of store.
    pub async fn restore(
        layout: &Layout,
        file: &Path,
        passphrase: &SecretString,
        secrets: Option<Secrets>,
    ) -> Result<BackupSummary> {
        Self::can_restore(layout, file)?;
        let mut new_paths = NewPaths::default();
        let restored = restore(layout, file, passphrase, secrets, &mut new_paths).await;
        if restored.is_err() {
            new_paths.remove();
        } else if let Ok(computer) = Self::open(layout.clone()) {
            // For a backup of format 1. If this fails, the next command tries again.
            let _ = computer.move_definition_values().await;
        }
        restored
    }
}

async fn restore(
    layout: &Layout,
    file: &Path,
    passphrase: &SecretString,
    chosen_store: Option<Secrets>,
    new_paths: &mut NewPaths,
) -> Result<BackupSummary> {
    let contents = encryption::decrypt(file, passphrase).map_err(|it| cannot_restore(file, it))?;
    // Files are staged in the state folder, so that putting each in place is a rename.
    new_paths.make_folder(&layout.temporary())?;
    let stage = TempDir::new_in(layout.temporary()).context("cannot make a temporary folder")?;
    let secrets = archive::unpack(contents, stage.path()).map_err(|it| cannot_restore(file, it))?;
    let staged = |part: Part| {
        let path = Some(part.within(stage.path())).filter(|path| path.exists());
        path.ok_or_else(|| cannot_restore(file, BackupError::NotABackup))
    };

    let database = staged(Part::Database)?;
    let store = Store::open(&database)?;
    let settings = adopt(&store, chosen_store)?;
    let summary = BackupSummary::new(file.into(), &store, secrets.len())?;
    let mut moves = Vec::new();
    for Plugin { digest, .. } in store.list()? {
        let path = plugin_file(layout, &digest);
        moves.push((staged(Part::Plugin(digest))?, path));
    }
    moves.extend(staged(Part::Relay).ok().map(|relay| (relay, layout.relay_database())));
    // Last, since a folder with a database counts as set up.
    moves.push((database, layout.database()));
    // Closing it moves its journal into the one file.
    drop(store);

    let vault = Vault::open(layout, &settings);
    vault.health().await.map_err(|error| match settings.secrets {
        Secrets::Keyring => {
            error.with_hint("unlock the keyring, or run `beehive restore FILE --secrets file`")
        }
        Secrets::File => error,
    })?;
    let had = vault.list()?;
    new_paths.note_tree(&layout.secrets());
    if let Err(error) = install(layout, &vault, &secrets, &moves, new_paths).await {
        for (id, _) in secrets.iter().filter(|(id, _)| !had.contains(id)) {
            // The first fault is the one to report.
            let _ = vault.remove(*id).await;
        }
        return Err(error);
    }
    Ok(summary)
}

/// Makes a backup's database that of a new folder, and returns the new settings.
fn adopt(store: &Store, chosen_store: Option<Secrets>) -> Result<Settings> {
    store.check()?;
    store.stop_every_slot()?;
    // The original may still be on this computer, and keeps its processes and its keyring entries.
    store.forget_fact("mark")?;
    let old = store.settings()?;
    let settings =
        Settings { id: Uuid::new_v4(), secrets: chosen_store.unwrap_or(old.secrets), ..old };
    store.save_settings(&settings).map(|()| settings)
}

/// Stores the secrets, and then renames each staged file in order.
async fn install(
    layout: &Layout,
    vault: &Vault,
    secrets: &BackupSecrets,
    moves: &[(PathBuf, PathBuf)],
    new_paths: &mut NewPaths,
) -> Result<()> {
    std::fs::set_permissions(layout.root(), PermissionsExt::from_mode(0o700))
        .context("cannot make the state folder private")?;
    for (id, secret) in secrets {
        vault.write(*id, secret).await?;
    }
    for (from, to) in moves {
        let folder = to.parent().unwrap_or(to);
        new_paths.make_folder(folder)?;
        new_paths.note_tree(to);
        std::fs::rename(from, to).context(format_args!("cannot write {}", to.display()))?;
        files::sync(folder)?;
    }
    Ok(())
}

fn cannot_restore(file: &Path, failure: impl Into<Error>) -> Error {
    failure.into().within(format_args!("cannot restore {}", file.display()))
}

/// The paths that did not exist before a restore, so that a failed one can remove them.
#[derive(Default)]
struct NewPaths {
    /// Files, and folders that only the restore writes in.
    trees: Vec<PathBuf>,
    /// Innermost first. Others may have written in these since, so only an empty one is removed.
    folders: Vec<PathBuf>,
}

impl NewPaths {
    fn make_folder(&mut self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|path| !path.exists()).map(PathBuf::from);
        self.folders.splice(..0, missing);
        files::private_folder(folder)
    }

    fn note_tree(&mut self, path: &Path) {
        if path.symlink_metadata().is_err() {
            self.trees.push(path.into());
        }
    }

    /// Its own failures are passed over, since the restore's is the one to report.
    fn remove(self) {
        for path in self.trees {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
        for folder in self.folders {
            let _ = std::fs::remove_dir(folder);
        }
    }
}
