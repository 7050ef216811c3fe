//! What this system was found to support.

use std::sync::LazyLock;

use super::confinement::{Confinement, SandboxSupport};
use super::os;

pub(super) static SUPPORT: LazyLock<SandboxSupport> = LazyLock::new(os::support);

/// The system is examined once for each process.
pub fn confinement() -> Confinement {
    SUPPORT.confinement.clone()
}

/// Whether the sandbox is on, but has to do without private namespaces.
pub fn lacks_namespaces() -> bool {
    SUPPORT.confinement.is_on() && !SUPPORT.namespaces
}
