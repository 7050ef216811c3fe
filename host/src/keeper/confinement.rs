//! How much of the sandbox this system can enforce.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::Layout;

/// How much of the sandbox holds on this system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "level", content = "reason")]
pub enum Confinement {
    Full,
    /// Files cannot be read or written, but the reason names what stays open.
    Partial(String),
    None(String),
}

impl Confinement {
    /// Tools may default to `allow`.
    pub fn holds_fully(&self) -> bool {
        *self == Self::Full
    }

    /// A harness's own sandbox cannot nest in this one.
    pub fn is_on(&self) -> bool {
        !matches!(self, Self::None(_))
    }
}

impl Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("full"),
            Self::Partial(reason) => write!(f, "partial: {reason}"),
            Self::None(reason) => write!(f, "none: {reason}"),
        }
    }
}

/// Which parts of the sandbox this system has.
pub(super) struct SandboxSupport {
    pub confinement: Confinement,
    pub namespaces: bool,
}

/// Whether an operator's `path` holds the state folder or lies in it, by its
/// name or through links. Neither has to exist.
pub fn exposes(path: &Path, layout: &Layout) -> bool {
    let resolve = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let real =
            |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
        path.ancestors().find_map(real).unwrap_or(path)
    };
    let path = resolve(path);
    let state = resolve(layout.root());
    path.starts_with(&state) || state.starts_with(&path)
}
