//! Published profiles: versioned instructions that the owner keeps on the relay.
//! Publishing one applies nothing.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Owner;
use crate::model::agent::selection::PROFILE_LIMIT;
use crate::model::authority::directory::ProfilePart;
use crate::model::text::{prefix_escaped_within, quoted};
use crate::model::{Digest, Error, Name, Result, Seconds};
use crate::store::now;

/// One published version of a profile.
#[derive(Clone, Debug, Serialize)]
pub struct ProfileRevision {
    pub name: Name,
    pub number: u64,
    pub digest: Digest,
    pub at: Seconds,
    pub text: String,
}

impl Owner {
    /// Every whole revision, by name and then oldest first.
    pub async fn profiles(&self) -> Result<Vec<ProfileRevision>> {
        let mut parts = self.records::<ProfilePart>().await?;
        parts.sort_by_key(|part| part.part);
        let mut revisions = BTreeMap::new();
        for ProfilePart { name, number, digest, at, text, .. } in parts {
            let key = (name.clone(), number, digest.clone());
            revisions
                .entry(key)
                .or_insert(ProfileRevision { name, number, digest, at, text: String::new() })
                .text += &text;
        }
        Ok(revisions
            .into_values()
            .filter(|revision| Digest::of(&revision.text) == revision.digest)
            .collect())
    }

    /// The revisions of `NAME`, up to the one that `NAME@NUMBER` or `NAME@DIGEST` picks. Never empty.
    pub async fn profile_history(&self, wanted: &str) -> Result<Vec<ProfileRevision>> {
        let (name, pick) = wanted
            .split_once('@')
            .map_or((wanted, None), |(name, pick)| (name, Some(pick.trim().to_ascii_lowercase())));
        let name: Name = name.parse()?;
        let mut history = self.profiles().await?;
        history.retain(|revision| revision.name == name);
        let is_picked = |revision: &ProfileRevision| {
            pick.as_ref().is_none_or(|pick| {
                *pick == revision.number.to_string()
                    || (pick.len() >= 6 && revision.digest.as_str().starts_with(pick))
            })
        };
        let missing = || {
            Error::not_found(
                format!("there is no profile {}", quoted(wanted)),
                "run `beehive profile list`",
            )
        };
        history.truncate(history.iter().rposition(is_picked).ok_or_else(missing)? + 1);
        Ok(history)
    }

    pub async fn profile(&self, wanted: &str) -> Result<ProfileRevision> {
        let mut history = self.profile_history(wanted).await?;
        Ok(history.swap_remove(history.len() - 1))
    }

    /// None for a profile that has never been published.
    pub async fn latest_revision(&self, name: &Name) -> Result<Option<ProfileRevision>> {
        Ok(self.profiles().await?.into_iter().rfind(|revision| revision.name == *name))
    }

    /// The same text as the latest revision's makes no new one.
    pub async fn publish_profile(&self, name: Name, text: &str) -> Result<ProfileRevision> {
        let text = text.trim();
        if !(1..=PROFILE_LIMIT).contains(&text.len()) {
            return Err(Error::invalid(
                format!("a profile is from 1 to {PROFILE_LIMIT} bytes"),
                "change the text and publish it again",
            ));
        }
        let digest = Digest::of(text);
        let latest = self.latest_revision(&name).await?;
        let number = match latest {
            Some(latest) if latest.digest == digest => return Ok(latest),
            latest => latest.map_or(1, |latest| latest.number + 1),
        };
        let at = now();
        let mut rest = text;
        for part in 0.. {
            let piece = prefix_escaped_within(rest, ProfilePart::LIMIT);
            self.publish_record(&ProfilePart {
                name: name.clone(),
                number,
                digest: digest.clone(),
                at,
                part,
                text: piece.into(),
            })
            .await?;
            rest = &rest[piece.len()..];
            if rest.is_empty() {
                break;
            }
        }
        Ok(ProfileRevision { name, number, digest, at, text: text.into() })
    }
}
