//! A backup's encryption: the `age` format, with a passphrase.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Write};
use std::iter::once;
use std::path::Path;

use age::stream::StreamWriter;
use age::{DecryptError, Decryptor, Encryptor, scrypt};
use secrecy::{ExposeSecret, SecretString};
use unicode_normalization::UnicodeNormalization;

use super::error::BackupError;
use super::format_1;
use crate::model::{Context, Digest, Error, Result};

/// Characters in the shortest passphrase.
const SHORTEST_PASSPHRASE: usize = 10;
/// scrypt's cost is two to this power, in KiB: 256 MiB. The `age` program uses the same.
const WORK_FACTOR: u8 = 18;
/// A file names its own work factor, and is believed before it is authenticated. This is 1 GiB.
const WORK_FACTOR_LIMIT: u8 = 20;
/// With a passphrase, `age`'s header has about 150 bytes. Its own parser takes any number.
const HEADER_LIMIT: u64 = 1024;
const AGE_NAME: &[u8] = b"age-encryption.org/";

/// How a file that may be a backup is encrypted.
pub(super) enum Envelope {
    /// By `age` with a passphrase, as any other program's file may be too. The digest is of its
    /// first bytes, which are random, and so tells one such file from another.
    Age(Digest),
    Format1,
}

impl Envelope {
    /// Reads only the start of the file.
    pub(super) fn of(path: &Path) -> Result<Self, BackupError> {
        if !path.metadata()?.is_file() {
            return Err(BackupError::NotABackup);
        }
        let mut start = Vec::new();
        File::open(path)?.take(HEADER_LIMIT).read_to_end(&mut start)?;
        match start.strip_prefix(format_1::NAME) {
            Some(rest) if rest.starts_with(format_1::FORMAT) => Ok(Self::Format1),
            Some(_) => Err(BackupError::UnknownFormat),
            None if !start.starts_with(AGE_NAME) => Err(BackupError::NotABackup),
            None => match Decryptor::new_buffered(start.as_slice())?.is_scrypt() {
                true => Ok(Self::Age(Digest::of(&start))),
                false => Err(BackupError::NotABackup),
            },
        }
    }
}

pub(super) fn check_passphrase(passphrase: &SecretString) -> Result<()> {
    if passphrase.expose_secret().nfc().count() >= SHORTEST_PASSPHRASE {
        return Ok(());
    }
    Err(Error::invalid(
        format!("the passphrase is under {SHORTEST_PASSPHRASE} characters"),
        "run `beehive backup FILE` again, and give a longer one at the prompt or on standard input",
    ))
}

/// Encrypts what is written to it into `output`. It must be finished.
pub(super) fn encrypt<W: Write>(output: W, passphrase: &SecretString) -> Result<StreamWriter<W>> {
    let mut recipient = scrypt::Recipient::new(composed(passphrase));
    recipient.set_work_factor(WORK_FACTOR);
    let encryptor = Encryptor::with_recipients(once(&recipient as &dyn age::Recipient));
    encryptor.context("cannot encrypt")?.wrap_output(output).context("cannot write")
}

/// The archive in a backup. Damage shows only as it is read, so it must be read to its end.
pub(super) fn decrypt(
    path: &Path,
    passphrase: &SecretString,
) -> Result<Box<dyn Read>, BackupError> {
    let passphrases = spellings(passphrase);
    if let Envelope::Format1 = Envelope::of(path)? {
        return Ok(Box::new(Cursor::new(format_1::decrypt(path, &passphrases)?)));
    }
    for passphrase in passphrases {
        let mut identity = scrypt::Identity::new(passphrase);
        identity.set_max_work_factor(WORK_FACTOR_LIMIT);
        let decryptor = Decryptor::new_buffered(BufReader::new(File::open(path)?))?;
        match decryptor.decrypt(once(&identity as &dyn age::Identity)) {
            Err(DecryptError::DecryptionFailed) => {}
            archive => return Ok(Box::new(archive?)),
        }
    }
    Err(BackupError::WrongPassphrase)
}

/// Keyboards differ on whether `é` is one character or two. A new backup takes it as one.
fn composed(passphrase: &SecretString) -> SecretString {
    String::from_iter(passphrase.expose_secret().nfc()).into()
}

/// The spellings to try, since Beehive 0.1.0 and the `age` program use a passphrase as it was typed.
fn spellings(passphrase: &SecretString) -> Vec<SecretString> {
    let decomposed = String::from_iter(passphrase.expose_secret().nfd()).into();
    let mut spellings = vec![composed(passphrase), passphrase.clone(), decomposed];
    spellings.dedup_by(|a, b| a.expose_secret() == b.expose_secret());
    spellings
}

impl From<DecryptError> for BackupError {
    fn from(failure: DecryptError) -> Self {
        match failure {
            DecryptError::ExcessiveWork { required, .. } => {
                Self::TooCostly { found: required, limit: WORK_FACTOR_LIMIT }
            }
            DecryptError::UnknownFormat => Self::UnknownFormat,
            DecryptError::Io(cause) => cause.into(),
            _ => Self::Damaged,
        }
    }
}
