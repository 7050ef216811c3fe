//! The file store: one owner-only file for each secret.
//!
//! A store that is made while systemd's credential `beehive-secrets` is present is
//! sealed for good: each file is encrypted with a key made from that credential.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nostr::nips::nip44::v2::{ConversationKey, decrypt_to_bytes, encrypt_to_bytes};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::{SecretId, VaultError, names};
use crate::model::{Context, Error, Result};
use crate::store::files::write_private;

/// The name of the systemd credential that seals the file store.
pub const CREDENTIAL: &str = "beehive-secrets";
/// The credential is hashed, not stretched, so it must be a random key and no password.
const SHORTEST_CREDENTIAL: usize = 32;
const FILE_LIMIT: u64 = 128 * 1024;
/// Marks a sealed store, and holds its own name encrypted, which tells a wrong key from damage.
const SEAL: &str = "sealed";

/// The secrets in one folder.
#[derive(Clone)]
pub(super) struct FileStore {
    folder: PathBuf,
    credential: Option<PathBuf>,
}

impl FileStore {
    pub(super) fn new(folder: PathBuf) -> Self {
        let credentials =
            std::env::var_os("CREDENTIALS_DIRECTORY").filter(|folder| !folder.is_empty());
        Self { folder, credential: credentials.map(|folder| Path::new(&folder).join(CREDENTIAL)) }
    }

    pub(super) fn health(&self) -> Result<()> {
        self.key().map(drop)
    }

    pub(super) fn read(&self, id: SecretId) -> Result<Option<SecretString>, VaultError> {
        let key = self.key()?;
        let Some(stored) = read_private(&self.folder.join(id.to_string()), 0o077)? else {
            return Ok(None);
        };
        let plain = match key {
            Some(key) => {
                decrypt_to_bytes(&key, &stored).map_err(|_| VaultError::Damaged(id))?.into()
            }
            None => stored,
        };
        Ok(Some(str::from_utf8(&plain).map_err(|_| VaultError::Damaged(id))?.into()))
    }

    pub(super) fn write(&self, id: SecretId, secret: &SecretString) -> Result<()> {
        let is_empty = !names(&self.folder)?
            .iter()
            .any(|name| name == SEAL || name.parse::<SecretId>().is_ok());
        if is_empty && let Some(key) = self.offered_key()? {
            self.write_file(SEAL, Some(key), SEAL)?;
        }
        self.write_file(&id.to_string(), self.key()?, secret.expose_secret())
    }

    fn write_file(&self, name: &str, key: Option<ConversationKey>, text: &str) -> Result<()> {
        let sealed = key
            .map(|key| encrypt_to_bytes(&key, text.as_bytes()))
            .transpose()
            .context("cannot encrypt a secret")?;
        write_private(&self.folder.join(name), sealed.as_deref().unwrap_or(text.as_bytes()))
    }

    /// None if the store is not sealed.
    fn key(&self) -> Result<Option<ConversationKey>> {
        let Some(seal) = read_private(&self.folder.join(SEAL), 0)? else { return Ok(None) };
        let locked = |why| {
            Error::locked(
                format!(
                    "the file store is encrypted, and the systemd credential `{CREDENTIAL}` {why}"
                ),
                format!(
                    "run the command with CREDENTIALS_DIRECTORY set to the folder that holds its `{CREDENTIAL}`"
                ),
            )
        };
        let key = self.offered_key()?.ok_or_else(|| locked("is not here"))?;
        decrypt_to_bytes(&key, &seal).map(|_| Some(key)).map_err(|_| locked("is not its key"))
    }

    fn offered_key(&self) -> Result<Option<ConversationKey>> {
        let Some(path) = &self.credential else { return Ok(None) };
        // systemd grants a credential by an ACL, whose mask shows as the group's bits.
        let Some(credential) = read_private(path, 0o007)? else { return Ok(None) };
        if credential.len() < SHORTEST_CREDENTIAL {
            return Err(Error::invalid(
                format!("{} is under {SHORTEST_CREDENTIAL} bytes", path.display()),
                format!("make it with `head -c {SHORTEST_CREDENTIAL} /dev/urandom`"),
            ));
        }
        Ok(Some(ConversationKey::new(Sha256::digest(&*credential).into())))
    }
}

/// The bytes of a file that has none of the `forbidden` mode bits.
fn read_private(path: &Path, forbidden: u32) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let name = path.display();
    let failed = format!("cannot read {name}");
    let file = match File::open(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        file => file.context(&failed)?,
    };
    let metadata = file.metadata().context(&failed)?;
    if metadata.permissions().mode() & forbidden != 0 {
        return Err(Error::refused(
            format!("{name} is a secret, but other users have access to it"),
            format!("run `chmod 600 {name}`"),
        ));
    }
    if metadata.len() > FILE_LIMIT {
        return Err(Error::system(format!("{name} is over {FILE_LIMIT} bytes")));
    }
    let mut bytes = Zeroizing::new(Vec::new());
    file.take(FILE_LIMIT).read_to_end(&mut bytes).context(&failed)?;
    Ok(Some(bytes))
}
