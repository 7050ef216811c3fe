//! The address of a repository on a server.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{Error, Result};

/// An `https`, `http`, `ssh` or `git` URL, or the short form `user@host:path`. It holds no
/// credential, and names neither a local path nor a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GitUrl {
    scheme: String,
    host: String,
    /// None for the scheme's usual one.
    port: Option<u16>,
    /// The text before the path, with the `/` or `:` that ends it.
    server: String,
    path: String,
}

impl GitUrl {
    pub const LIMIT: usize = 2048;

    /// Whether Git would take `text` for a URL rather than a path.
    pub fn is_meant(text: &str) -> bool {
        text.split_once(':').is_some_and(|(before, _)| !before.contains('/'))
    }

    /// The URL of a submodule, which a repository may give relative to its own.
    pub fn of_submodule(parent: Option<&Self>, text: &str) -> Option<Self> {
        if !text.starts_with("./") && !text.starts_with("../") {
            return text.parse().ok();
        }
        let parent = parent?;
        let mut steps: Vec<_> = parent.path.split('/').collect();
        for step in text.split('/') {
            match step {
                "" | "." => {}
                ".." => drop(steps.pop()?),
                step => steps.push(step),
            }
        }
        format!("{}{}", parent.server, steps.join("/")).parse().ok()
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The repository's path on its server.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_http(&self) -> bool {
        self.scheme == "https" || self.scheme == "http"
    }

    /// Whether both name one repository, whether by HTTPS or by SSH.
    pub fn is_same_repository(&self, other: &Self) -> bool {
        let path = |url: &Self| url.path.trim_matches('/').trim_end_matches(".git").to_lowercase();
        self.host == other.host && path(self) == path(other)
    }

    /// A repository's own setting for a remote, less any password in it.
    pub fn of_remote(text: &str) -> Option<Self> {
        let mut url = Url::parse(text.trim()).ok().filter(|url| url.password().is_some());
        url.as_mut().map(|url| url.set_password(None)).transpose().ok()?;
        let text = url.as_ref().map_or(text, Url::as_str);
        text.parse().ok().filter(|_| Self::is_meant(text))
    }

    /// Whether whoever trusts `other` has trusted this one's server too.
    pub fn has_server_of(&self, other: &Self) -> bool {
        let is_encrypted = self.scheme == "https" || self.scheme == "ssh";
        let same_service = self.scheme == other.scheme && self.port == other.port;
        self.host == other.host && (same_service || (is_encrypted && self.port.is_none()))
    }

    /// Whether it is `https` on the usual port, to a host with a domain name.
    pub fn is_ordinary_https(&self) -> bool {
        let is_domain = matches!(url::Host::parse(&self.host), Ok(url::Host::Domain(_)));
        self.scheme == "https" && self.port.is_none() && is_domain && self.host.contains('.')
    }

    /// Where Git LFS looks for this repository's files when nothing says otherwise.
    pub fn lfs_endpoint(&self) -> String {
        match self.scheme.as_str() {
            "ssh" => self.to_string(),
            "git" => format!("https://{}/{}", self.host, self.lfs_path()),
            _ => format!("{}{}", self.server, self.lfs_path()),
        }
    }

    fn lfs_path(&self) -> String {
        format!("{}.git/info/lfs", self.path.trim_end_matches(".git"))
    }

    fn from_url(text: &str) -> Result<Self> {
        let mut url = Url::parse(text).map_err(|_| malformed())?;
        if url.password().is_some() || url.query().is_some() {
            return Err(Error::refused(
                "the URL has a password or a query, which would be stored and shown",
                "run the command with the bare URL, and keep the credential in Git's credential helper or use an SSH key",
            ));
        }
        match url.scheme() {
            // A token is often given as the user.
            "https" | "http" | "git" => url.set_username("").map_err(|()| malformed())?,
            "ssh" => {}
            _ => return Err(malformed()),
        }
        Ok(Self {
            scheme: url.scheme().into(),
            host: url.host_str().ok_or_else(malformed)?.to_lowercase(),
            port: url.port().filter(|port| (url.scheme(), *port) != ("ssh", 22)),
            server: format!("{}/", &url[..url::Position::BeforePath]),
            path: url.path().trim_matches('/').into(),
        })
    }

    fn from_short_form(text: &str) -> Result<Self> {
        let (server, path) = text.split_once(':').ok_or_else(malformed)?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "@._-".contains(c);
        // `ext::COMMAND` names a program, and `user:password@host:path` holds a credential.
        if !server.chars().all(is_plain) || path.contains(':') || path.starts_with('-') {
            return Err(malformed());
        }
        Ok(Self {
            scheme: "ssh".into(),
            host: server.rsplit('@').next().unwrap_or(server).to_lowercase(),
            port: None,
            server: format!("{server}:"),
            path: path.trim_end_matches('/').into(),
        })
    }
}

/// It does not quote the text, which may hold a credential.
fn malformed() -> Error {
    Error::invalid(
        "that is neither a folder nor a Git URL",
        format!(
            "run the command with a folder, or with a URL such as https://HOST/PATH or git@HOST:PATH of at most {} bytes",
            GitUrl::LIMIT
        ),
    )
}

impl FromStr for GitUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.len() > Self::LIMIT || text.starts_with('-') || text.contains(char::is_control) {
            return Err(malformed());
        }
        let url =
            if text.contains("://") { Self::from_url(text) } else { Self::from_short_form(text) }?;
        // It is stored as it is shown, which escapes can make longer, and must be readable then.
        let shown = url.to_string();
        let is_storable = shown.len() <= Self::LIMIT && !shown.ends_with(char::is_whitespace);
        if url.host.is_empty() || url.host.starts_with('-') || url.path.is_empty() || !is_storable {
            return Err(malformed());
        }
        Ok(url)
    }
}

impl Display for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.server, self.path)
    }
}

impl TryFrom<String> for GitUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<GitUrl> for String {
    fn from(url: GitUrl) -> Self {
        url.to_string()
    }
}
