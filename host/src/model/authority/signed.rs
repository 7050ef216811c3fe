//! A value with its author's signature, which holds whoever carries it.

use std::ops::Deref;

use nostr::secp256k1::{Message, schnorr::Signature};
use nostr::{Keys, SECP256K1};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

use crate::model::Key;

/// Something that can be signed. The purpose is part of what is signed, so a
/// signature never passes for another kind of thing, or for a Nostr event.
pub trait Statement: Serialize + DeserializeOwned {
    const PURPOSE: &'static str;
}

/// The signature covers `text` as it was written, so no canonical form is needed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Signed<T> {
    #[serde(skip)]
    value: Box<T>,
    text: String,
    signature: String,
}

impl<T: Statement> Signed<T> {
    pub fn new(value: T, keys: &Keys) -> Self {
        let text = serde_json::to_string(&value).expect("statements have only string keys");
        let signature = keys.sign_schnorr(&Self::message(&text)).to_string();
        Self { value: Box::new(value), text, signature }
    }

    pub fn is_by(&self, author: Key) -> bool {
        let (Ok(signature), Ok(author)) = (self.signature.parse::<Signature>(), author.0.xonly())
        else {
            return false;
        };
        SECP256K1.verify_schnorr(&signature, &Self::message(&self.text), &author).is_ok()
    }

    fn message(text: &str) -> Message {
        Message::from_digest(Sha256::digest(format!("beehive:{}:1:{text}", T::PURPOSE)).into())
    }

    /// For simulations, which run too many schedules to sign.
    #[cfg(test)]
    pub fn pretend(value: T) -> Self {
        Self { value: Box::new(value), text: String::new(), signature: String::new() }
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Statement> Deserialize<'de> for Signed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Carried {
            text: String,
            signature: String,
        }
        let Carried { text, signature } = Carried::deserialize(from)?;
        Ok(Self { value: serde_json::from_str(&text).map_err(D::Error::custom)?, text, signature })
    }
}
