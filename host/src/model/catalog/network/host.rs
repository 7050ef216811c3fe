//! Names and addresses on a network. Each has one spelling, which is safe in a header, a
//! terminal and a post.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use url::{Host, Url};

use super::address::NonPublic;
use crate::model::text::quoted;
use crate::model::{Error, Result, serde_as_text};

/// Bytes in a name, as DNS limits it.
const NAME_LIMIT: usize = 253;
/// Endings that only a private network's own resolver knows.
const PRIVATE_ENDINGS: [&str; 6] =
    [".local", ".localdomain", ".internal", ".lan", ".corp", ".home.arpa"];

/// A name in lower-case ASCII, or an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NetworkHost(Host);

/// What a program asks to be connected to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub host: NetworkHost,
    pub port: u16,
}

/// `HOST[:PORT]`: one port of a host, or all of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostRule {
    pub host: NetworkHost,
    pub port: Option<u16>,
}

impl NetworkHost {
    /// None for a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// Why it is not public, if that shows without resolving it.
    pub fn non_public(&self) -> Option<NonPublic> {
        let Host::Domain(name) = &self.0 else { return NonPublic::of(self.address()?, &[]) };
        if name == "localhost" || name.ends_with(".localhost") {
            return Some(NonPublic::Loopback);
        }
        let is_private =
            !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
        is_private.then_some(NonPublic::Private)
    }

    pub fn is_loopback(&self) -> bool {
        self.non_public() == Some(NonPublic::Loopback)
    }
}

impl FromStr for NetworkHost {
    type Err = Error;

    /// As a URL's host is read, so `0x7f.1` is the address that it stands for.
    fn from_str(text: &str) -> Result<Self> {
        let is_label = |label: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            !label.is_empty() && !label.starts_with('-') && label.chars().all(allowed)
        };
        match Host::parse(text.strip_suffix('.').unwrap_or(text)) {
            Ok(Host::Domain(name)) if name.len() > NAME_LIMIT || !name.split('.').all(is_label) => {
                Err(not_a_host(text))
            }
            parsed => parsed.map(Self).map_err(|_| not_a_host(text)),
        }
    }
}

impl Destination {
    /// None unless `url` is one of HTTP or HTTPS.
    pub fn of_url(url: &Url) -> Option<Self> {
        let port = url.port_or_known_default().filter(|port| *port != 0)?;
        let host = url.host_str()?.parse().ok()?;
        matches!(url.scheme(), "http" | "https").then_some(Self { host, port })
    }
}

impl HostRule {
    pub fn covers(&self, destination: &Destination) -> bool {
        self.host == destination.host && self.port.is_none_or(|port| port == destination.port)
    }
}

impl From<Destination> for HostRule {
    fn from(Destination { host, port }: Destination) -> Self {
        Self { host, port: Some(port) }
    }
}

impl FromStr for HostRule {
    type Err = Error;

    /// It also takes a URL, of which only the host and a written port count.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().trim_matches(['"', '\'', '`', '<', '>', '(', ')']);
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(Self { host: NetworkHost(Host::Ipv6(address)), port: None });
        }
        let after_scheme = text.split_once("://").map(|(_, rest)| rest);
        // A scheme that has no default port, so that none is left out.
        let url = Url::parse(&format!("any://{}", after_scheme.unwrap_or(text))).ok();
        let read = |url: Url| {
            let host: NetworkHost = url.host_str()?.parse().ok()?;
            let is_range =
                after_scheme.is_none() && host.address().is_some() && url.path().len() > 1;
            let is_bad = is_range || url.port() == Some(0) || text.contains(char::is_whitespace);
            (!is_bad).then(|| Self { host, port: url.port() })
        };
        url.and_then(read).ok_or_else(|| not_a_host(text))
    }
}

fn not_a_host(text: &str) -> Error {
    // What stands before an `@` may be a password.
    let shown = if text.contains('@') { "that".into() } else { quoted(text) };
    Error::invalid(
        format!("{shown} is not a host"),
        "give one name or address, with no wildcard or range, such as `example.com` or `localhost:5432`",
    )
}

impl Display for NetworkHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

serde_as_text!(HostRule);
