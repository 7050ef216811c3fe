//! The tar archive inside a backup's encryption, which is the same in every format.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};

use super::error::BackupError;
use crate::model::{Context, Digest, Error, Result};
use crate::vault::SecretId;

/// Bytes of secrets. A restore holds them in memory until the whole backup has proven sound.
const SECRETS_LIMIT: u64 = 64 << 20;
/// What each secret counts for besides its own bytes, so that their number is bounded too.
const SECRET_OVERHEAD: u64 = 512;
const SECRET_PREFIX: &str = "secrets/";

/// The secrets of a backup, which are never written as files.
pub(super) type BackupSecrets = Vec<(SecretId, SecretString)>;

/// A file in the archive. It displays as its name there, which is safe as a file's name too.
pub(super) enum Part {
    Database,
    /// The embedded relay's database.
    Relay,
    Plugin(Digest),
}

impl Part {
    fn named(name: &str) -> Option<Self> {
        match name {
            "database" => Some(Self::Database),
            "relay" => Some(Self::Relay),
            digest => digest.parse().ok().map(Self::Plugin),
        }
    }

    /// Where it is while it is staged in `folder`.
    pub(super) fn within(&self, folder: &Path) -> PathBuf {
        folder.join(self.to_string())
    }
}

impl Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Database => f.pad("database"),
            Self::Relay => f.pad("relay"),
            Self::Plugin(digest) => digest.fmt(f),
        }
    }
}

/// Streams each of `files` to `output`, and then the secrets.
pub(super) fn pack(
    output: impl Write,
    files: &[(Part, PathBuf)],
    secrets: &BackupSecrets,
) -> Result<()> {
    let mut archive = tar::Builder::new(output);
    let mut append = |name: String, size: u64, contents: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        archive.append_data(&mut header, name, contents)
    };
    for (part, path) in files {
        let unreadable = format!("cannot read {}", path.display());
        let mut file = File::open(path).context(&unreadable)?;
        let size = file.metadata().context(&unreadable)?.len();
        append(part.to_string(), size, &mut file).context("cannot write")?;
    }
    let mut room = SECRETS_LIMIT;
    for (id, secret) in secrets {
        let mut bytes = secret.expose_secret().as_bytes();
        let size = bytes.len() as u64;
        room = room_after(room, size).map_err(|failure| {
            let hint = "run `beehive service stop`, and copy the state folder instead";
            Error::from(failure).with_hint(hint)
        })?;
        append(format!("{SECRET_PREFIX}{id}"), size, &mut bytes).context("cannot write")?;
    }
    archive.finish().context("cannot write")
}

/// Writes each [`Part`] into `folder`, and returns the secrets. It succeeds only if `input` is
/// sound to its very end. Other names are passed over, and no name is used as a path.
pub(super) fn unpack(input: impl Read, folder: &Path) -> Result<BackupSecrets> {
    let mut archive = tar::Archive::new(input);
    let mut secrets = Vec::new();
    let mut room = SECRETS_LIMIT;
    // Unless it is raw, tar reads an extended header of any size into memory.
    for entry in archive.entries().map_err(BackupError::from)?.raw(true) {
        let mut entry = entry.map_err(BackupError::from)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if let Some(part) = Part::named(&name) {
            write_file(&mut entry, &part.within(folder))?;
        } else if let Some(id) = name.strip_prefix(SECRET_PREFIX).and_then(|id| id.parse().ok()) {
            room = room_after(room, entry.size())?;
            let mut bytes = Zeroizing::new(vec![0; entry.size() as usize]);
            entry.read_exact(&mut bytes).map_err(BackupError::from)?;
            secrets.push((id, str::from_utf8(&bytes).map_err(|_| BackupError::Damaged)?.into()));
        }
    }
    // Tar stops at its own end mark, but only the last chunk of the encryption proves that nothing was cut.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(BackupError::from)?;
    Ok(secrets)
}

/// Whether `input` begins as [`pack`] begins an archive.
pub(super) fn is_archive(input: impl Read) -> bool {
    let mut archive = tar::Archive::new(input);
    let first = archive.entries().ok().and_then(|entries| entries.raw(true).next()?.ok());
    first.is_some_and(|first| *first.path_bytes() == *Part::Database.to_string().as_bytes())
}

fn room_after(room: u64, secret_size: u64) -> Result<u64, BackupError> {
    let too_large = BackupError::TooLarge { what: "its secrets are", limit: SECRETS_LIMIT };
    room.checked_sub(secret_size.saturating_add(SECRET_OVERHEAD)).ok_or(too_large)
}

/// Copies by hand, since a damaged backup and a full disk need different advice.
fn write_file(contents: &mut impl Read, path: &Path) -> Result<()> {
    let failed = format!("cannot write {}", path.display());
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
        .context(&failed)?;
    let mut chunk = vec![0; 64 * 1024];
    loop {
        match contents.read(&mut chunk).map_err(BackupError::from)? {
            0 => return file.sync_all().context(&failed),
            length => file.write_all(&chunk[..length]).context(&failed)?,
        }
    }
}
