//! What `init` or `login` decided for one state folder.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};
use uuid::Uuid;

use super::text::quoted;
use super::{Attestation, Error, Key, Name, Result};

/// Whose state folder this is, which relay it uses, and where its secrets are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Tells this folder's entries in the OS keyring from another folder's.
    pub id: Uuid,
    pub secrets: Secrets,
    pub owner: Key,
    pub relay: RelayUrl,
    /// The service runs the relay itself.
    pub embedded: bool,
    /// None on a computer where the owner has only logged in.
    pub host: Option<HostIdentity>,
}

/// The name and public key under which this computer is a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostIdentity {
    pub name: Name,
    pub key: Key,
    /// Admits the host to a members-only relay.
    pub attestation: Option<Attestation>,
}

impl HostIdentity {
    /// What the owner runs to list this host.
    pub fn pairing_command(&self, relay: &RelayUrl) -> String {
        format!("beehive host add {} {} --relay {}", self.name, self.key, relay.as_argument())
    }
}

/// Where secrets are kept.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Secrets {
    /// The macOS Keychain, or the Secret Service on Linux.
    Keyring,
    /// Owner-only files in the state folder.
    File,
}

/// `wss://`, or `ws://` on loopback. The host name stays as it was given,
/// because Buzz picks the community by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelayUrl(Url);

impl RelayUrl {
    const LIMIT: usize = 2048;

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// As it is typed in a shell.
    pub fn as_argument(&self) -> String {
        let text = self.to_string();
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ":/.-_".contains(c));
        if is_plain { text } else { format!("'{}'", text.replace('\'', "%27")) }
    }

    /// Where the same relay answers plain requests.
    pub fn http(&self) -> String {
        self.to_string().replacen("ws", "http", 1)
    }
}

impl FromStr for RelayUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::invalid(
                format!("the relay's URL {why}"),
                "give it as `wss://HOST`, or as `ws://127.0.0.1:PORT`",
            )
        };
        let too_long = || invalid(&format!("is over {} bytes", Self::LIMIT));
        if text.len() > Self::LIMIT {
            return Err(too_long());
        }
        let mut url = Url::parse(text.trim())
            .map_err(|_| invalid(&format!("{} is malformed", quoted(text))))?;
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().or(url.fragment()).is_some()
        {
            return Err(invalid("has a user, a query or a fragment"));
        }
        let loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        // Buzz's own CLI takes the relay as an HTTP URL, so people have it in that form.
        let scheme = match url.scheme() {
            "wss" | "https" => "wss",
            "ws" | "http" if loopback => "ws",
            "ws" | "http" => return Err(invalid("is not encrypted, which only loopback may be")),
            _ => return Err(invalid(&format!("{} is not a WebSocket URL", quoted(text)))),
        };
        url.set_scheme(scheme).map_err(|()| invalid("has no host"))?;
        // It is stored as it is shown, with escapes and no closing slash, and must read back the same.
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Some(Self(url)).filter(|url| url.to_string().len() <= Self::LIMIT).ok_or_else(too_long)
    }
}

impl Display for RelayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_str().trim_end_matches('/'))
    }
}

super::serde_as_text!(RelayUrl);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closing_slash_names_the_same_relay() {
        let read = |text: &str| text.parse::<RelayUrl>().unwrap();
        assert_eq!(read("wss://buzz.example/team/"), read("wss://buzz.example/team"));
        assert_eq!(read("wss://buzz.example//"), read("wss://buzz.example"));
    }

    #[test]
    fn only_loopback_may_be_plain() {
        let read = |text: &str| text.parse::<RelayUrl>().map(|url| url.to_string()).ok();
        assert_eq!(read(" WS://localhost:3000/ ").as_deref(), Some("ws://localhost:3000"));
        assert_eq!(read("https://buzz.example").as_deref(), Some("wss://buzz.example"));
        for bad in [
            "ws://buzz.example",
            "ws://127.0.0.1.example",
            "wss://a:b@buzz.example",
            "buzz.example",
        ] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
