//! Nostr identities, and an owner's word that one is its agent.

use std::fmt::{self, Display};
use std::str::FromStr;

use nostr::secp256k1::{Message, schnorr::Signature};
use nostr::{Event, Keys, PublicKey, SECP256K1, Tag, TagKind, ToBech32};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Error, Result};

/// A public key. It is shown as npub, and read as npub or hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub PublicKey);

impl Key {
    pub fn of(keys: &Keys) -> Self {
        Self(keys.public_key())
    }

    pub fn hex(&self) -> String {
        self.0.to_hex()
    }

    /// Enough of the npub to tell keys apart by eye.
    pub fn short(&self) -> String {
        self.to_string()[..16].into()
    }
}

impl FromStr for Key {
    type Err = Error;

    /// The error never repeats the text, which may be a secret key.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let hint = "give the public key, as npub1… or 64 hex digits";
        if super::text::is_secret_key(&text) {
            return Err(Error::invalid("that is a secret key", hint));
        }
        let key = PublicKey::parse(&text).ok().filter(|key| key.xonly().is_ok());
        key.map(Self).ok_or_else(|| Error::invalid("that is not a public key", hint))
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(npub) = self.0.to_bech32();
        f.pad(&npub)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

super::serde_as_text!(Key);

/// NIP-OA: an owner's signature over another key. It is public.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestation {
    pub owner: Key,
    pub conditions: String,
    pub signature: String,
}

impl Attestation {
    pub fn new(owner: &Keys, subject: Key) -> Self {
        let signature = owner.sign_schnorr(&Self::message(subject, "")).to_string();
        Self { owner: Key::of(owner), conditions: String::new(), signature }
    }

    /// The attestation of `event`'s author, if it carries exactly one and that holds.
    pub fn on(event: &Event) -> Option<Self> {
        let mut tags = event.tags.iter().map(Tag::as_slice).filter(|tag| tag[0] == "auth");
        let attestation = Self::from_tag(tags.next()?)?;
        (tags.next().is_none() && attestation.holds_for(Key(event.pubkey))).then_some(attestation)
    }

    pub fn from_tag(tag: &[String]) -> Option<Self> {
        let [name, owner, conditions, signature] = tag else { return None };
        let owner = Key(PublicKey::from_hex(owner).ok()?);
        (name == "auth").then(|| Self {
            owner,
            conditions: conditions.clone(),
            signature: signature.clone(),
        })
    }

    pub fn tag(&self) -> Tag {
        Tag::custom(
            TagKind::custom("auth"),
            [self.owner.hex(), self.conditions.clone(), self.signature.clone()],
        )
    }

    pub fn holds_for(&self, subject: Key) -> bool {
        let (Ok(signature), Ok(owner)) =
            (self.signature.parse::<Signature>(), self.owner.0.xonly())
        else {
            return false;
        };
        let message = Self::message(subject, &self.conditions);
        subject != self.owner && SECP256K1.verify_schnorr(&signature, &message, &owner).is_ok()
    }

    fn message(subject: Key, conditions: &str) -> Message {
        Message::from_digest(
            Sha256::digest(format!("nostr:agent-auth:{}:{conditions}", subject.hex())).into(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_read_as_people_paste_them() {
        let key = Key::of(&Keys::generate());
        for text in [key.to_string(), key.hex().to_uppercase(), format!(" nostr:{key}\r\n")] {
            assert_eq!(text.parse(), Ok(key));
        }
    }

    #[test]
    fn a_secret_key_is_named_but_not_repeated() {
        let nsec = Keys::generate().secret_key().to_bech32().unwrap();
        assert_eq!(nsec.parse::<Key>().unwrap_err().message, "that is a secret key");
    }

    #[test]
    fn an_attestation_holds_only_for_its_subject() {
        let owner = Keys::generate();
        let agent = Key::of(&Keys::generate());
        let attestation = Attestation::new(&owner, agent);
        assert!(attestation.holds_for(agent));
        assert!(!attestation.holds_for(Key::of(&Keys::generate())));
        assert!(!Attestation::new(&owner, Key::of(&owner)).holds_for(Key::of(&owner)));
    }
}
