//! Reads the backups of Beehive 0.1.0: a heading, a salt, a nonce and a tag, then the archive
//! under XChaCha20-Poly1305 with a key from Argon2id. One tag covers it all, so it cannot be streamed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::{AeadInOut, KeyInit, XChaCha20Poly1305};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};

use super::error::BackupError;

/// The first line is `NAME` and `FORMAT`, which fixes the cipher and its costs.
pub(super) const NAME: &[u8] = b"beehive backup ";
pub(super) const FORMAT: &[u8] = b"1\n";
/// No larger one was ever written.
const SIZE_LIMIT: u64 = 1 << 30;
/// 64 MiB, three passes, four lanes.
const COSTS: Params = match Params::new(64 * 1024, 3, 4, None) {
    Ok(costs) => costs,
    Err(_) => panic!("these are RFC 9106's costs"),
};

/// The archive in `path`, if one of `passphrases` opens it.
pub(super) fn decrypt(
    path: &Path,
    passphrases: &[SecretString],
) -> Result<Zeroizing<Vec<u8>>, BackupError> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(BackupError::TooLarge { what: "it is", limit: SIZE_LIMIT });
    }
    let mut heading = [0; NAME.len() + FORMAT.len()];
    let mut salt = [0; 16];
    let mut nonce = [0; 24];
    let mut tag = [0; 16];
    for part in [&mut heading[..], &mut salt, &mut nonce, &mut tag] {
        file.read_exact(part)?;
    }
    let mut archive = Zeroizing::new(Vec::new());
    file.take(SIZE_LIMIT).read_to_end(&mut archive)?;
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, COSTS);
    let mut key = Zeroizing::new([0; 32]);
    // The tag is checked first, so a wrong key leaves the bytes as they are.
    let opens = |passphrase: &SecretString| {
        argon2.hash_password_into(passphrase.expose_secret().as_bytes(), &salt, &mut *key).is_ok()
            && XChaCha20Poly1305::new((&*key).into())
                .decrypt_inout_detached(
                    &nonce.into(),
                    FORMAT,
                    archive.as_mut_slice().into(),
                    &tag.into(),
                )
                .is_ok()
    };
    if passphrases.iter().any(opens) { Ok(archive) } else { Err(BackupError::WrongPassphrase) }
}
