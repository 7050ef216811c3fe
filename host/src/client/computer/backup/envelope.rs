//! A backup's encryption: a heading, a salt, a nonce and a tag, then the
//! contents under XChaCha20-Poly1305 with a key from Argon2id.

use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::{AeadInPlace, KeyInit, XChaCha20Poly1305};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};

use crate::model::{Context, Error, Result};

/// The first line is `NAME` and `FORMAT`, which fixes the cipher and its costs.
pub const NAME: &[u8] = b"beehive backup ";
const FORMAT: &[u8] = b"1\n";
/// RFC 9106's choice where memory is short: 64 MiB, three passes, four lanes.
const COSTS: (u32, u32, u32) = (64 * 1024, 3, 4);

pub fn seal(mut contents: Zeroizing<Vec<u8>>, passphrase: &SecretString) -> Result<Vec<u8>> {
    let (salt, nonce): ([u8; 16], [u8; 24]) = rand::random();
    let sealed =
        cipher(passphrase, &salt)?.encrypt_in_place_detached(&nonce.into(), FORMAT, &mut contents);
    let tag = sealed.map_err(|cause| cause.to_string()).context("cannot encrypt the backup")?;
    Ok([NAME, FORMAT, &salt, &nonce, &tag, &contents].concat())
}

pub fn open(backup: &[u8], passphrase: &SecretString) -> Result<Zeroizing<Vec<u8>>> {
    let sealed = backup.strip_prefix(NAME).and_then(|rest| rest.strip_prefix(FORMAT));
    let sealed = sealed.ok_or_else(|| {
        Error::invalid(
            "the backup is of a newer Beehive, or was changed as if it were text",
            "install the Beehive that made it, or copy it again byte for byte",
        )
    })?;
    let wrong = || {
        let hint =
            "run `beehive restore FILE` again, with the passphrase that the backup was given";
        Error::refused("the passphrase is wrong, or the backup is damaged", hint)
    };
    let (salt, rest) = sealed.split_first_chunk::<16>().ok_or_else(wrong)?;
    let (nonce, rest) = rest.split_first_chunk::<24>().ok_or_else(wrong)?;
    let (tag, rest) = rest.split_first_chunk::<16>().ok_or_else(wrong)?;
    let mut contents = Zeroizing::new(rest.to_vec());
    let opened = cipher(passphrase, salt)?.decrypt_in_place_detached(
        nonce.into(),
        FORMAT,
        &mut contents,
        tag.into(),
    );
    opened.map(|()| contents).map_err(|_| wrong())
}

fn cipher(passphrase: &SecretString, salt: &[u8]) -> Result<XChaCha20Poly1305> {
    let mut key = Zeroizing::new([0; 32]);
    let derived = Params::new(COSTS.0, COSTS.1, COSTS.2, None).and_then(|costs| {
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, costs);
        argon2.hash_password_into(passphrase.expose_secret().as_bytes(), salt, &mut *key)
    });
    derived
        .map(|()| XChaCha20Poly1305::new((&*key).into()))
        .map_err(|cause| cause.to_string())
        .context("cannot use the passphrase")
}
