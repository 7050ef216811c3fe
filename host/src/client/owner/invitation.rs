//! Keys for scripts and CI jobs, which ask agents without the owner's key.

use nostr::Keys;
use secrecy::SecretString;

use super::Owner;
use crate::client::computer::nsec;
use crate::model::{Error, Key, RelayUrl, Result};
use crate::relay::{self, channels};

/// A new key, of which Beehive keeps no copy. It may ask no agent until one lists it.
pub struct Invitation {
    pub key: Key,
    pub secret: SecretString,
    pub relay: RelayUrl,
    /// Set if the relay admits only members, and did not let the owner add one.
    pub not_admitted: Option<Error>,
}

impl Owner {
    /// Makes a key a member of the relay and of these channels. It gets no attestation, with
    /// which it would pass for an agent of the owner's, and so ask with the owner's rights.
    pub async fn invite(&self, wanted_channels: &[String]) -> Result<Invitation> {
        let link = self.owner_link().await?;
        let mut found = Vec::new();
        for wanted in wanted_channels {
            let channel = channels::find(&link, wanted).await?;
            if channel.dm {
                let hint = "run the command without `--channel`: the key opens its own DMs";
                return Err(Error::refused("nobody can be added to a DM", hint));
            }
            found.push(channel.id);
        }
        let keys = Keys::generate();
        let key = Key::of(&keys);
        let is_closed = relay::describe(link.url()).await?.members_only;
        for channel in found {
            channels::add(&link, channel, key).await?;
        }
        let mut not_admitted = None;
        if is_closed && let Err(error) = channels::admit(&link, key).await {
            let hint = format!("ask the relay's admin to add {key} as a member of the workspace");
            not_admitted = Some(error.within("the relay has not admitted the key").with_hint(hint));
        }
        Ok(Invitation { key, secret: nsec(&keys), relay: link.url().clone(), not_admitted })
    }
}

impl Invitation {
    /// What to do with the secret key, once that has been shown.
    pub fn advice(&self) -> String {
        let Self { key, relay, not_admitted, .. } = self;
        let warning =
            not_admitted.as_ref().map(|it| format!("Warning: {it}.\n")).unwrap_or_default();
        format!(
            "That is the only copy of the secret key of {key}. Give it to the job as BEEHIVE_KEY, with BEEHIVE_RELAY={relay}.\n\
             {warning}Next: run `beehive agent save NAME --respond-to {key}`, with any keys that are listed already, then `beehive agent restart NAME`."
        )
    }
}
