//! The Landlock rules of a view.

use std::fs::File;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use nix::libc;

use super::view::{FileView, PathAccess, open};
use crate::model::{Context, Result};

/// The rights of this version are handled, as far as the kernel has them.
const NEWEST: ABI = ABI::V9;
const FAILED: &str = "cannot build the sandbox";

/// The kernel's Landlock version, or 0. The library tells it only after confining its caller.
#[allow(unsafe_code)]
pub(super) fn abi() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes a null pointer, and makes nothing.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }
        .try_into()
        .unwrap_or(0)
}

/// With `namespaces`, the root must be the private one already. With `limited_ports`, the
/// program connects to no other TCP port and sends no UDP. Landlock cannot tell hosts apart.
pub(super) fn build(
    view: &FileView,
    namespaces: bool,
    limited_ports: Option<&[u16]>,
) -> Result<RulesetCreated> {
    let mut handled = Ruleset::default().handle_access(AccessFs::from_all(NEWEST));
    if limited_ports.is_some() {
        let sending = AccessNet::ConnectTcp | AccessNet::ConnectSendUdp;
        handled = handled.and_then(|rules| rules.handle_access(sending));
    }
    let mut rules =
        handled.and_then(|rules| rules.scope(Scope::from_all(NEWEST))?.create()).context(FAILED)?;
    for port in limited_ports.unwrap_or_default() {
        rules = rules.add_rule(NetPort::new(*port, AccessNet::ConnectTcp)).context(FAILED)?;
    }
    for grant in &view.grants {
        if grant.access == PathAccess::Read && !namespaces {
            allow_around(&mut rules, view, &grant.path, &grant.file)?;
        } else {
            allow(&mut rules, &grant.file, rights(grant.access))?;
        }
    }
    let mut own = vec![("/proc", AccessFs::ReadFile | AccessFs::ReadDir)];
    if namespaces {
        // These are the sandbox's own, so no other terminal or shared memory is in them.
        own.extend([("/", AccessFs::ReadDir.into()), ("/dev/pts", rights(PathAccess::Device))]);
        own.extend(["/dev/shm", "/tmp"].map(|path| (path, rights(PathAccess::Write))));
    }
    for (path, rights) in own {
        allow(
            &mut rules,
            &open(Path::new(path)).context(format_args!("{FAILED}: {path}"))?,
            rights,
        )?;
    }
    Ok(rules)
}

fn rights(access: PathAccess) -> BitFlags<AccessFs> {
    match access {
        PathAccess::Read => AccessFs::from_read(NEWEST),
        // Sockets that the sandbox makes itself need no right.
        PathAccess::Write => {
            AccessFs::from_all(NEWEST)
                & !(AccessFs::ResolveUnix
                    | AccessFs::MakeChar
                    | AccessFs::MakeBlock
                    | AccessFs::IoctlDev)
        }
        PathAccess::Socket => AccessFs::ResolveUnix.into(),
        PathAccess::Device => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
    }
}

fn allow(rules: &mut RulesetCreated, file: &File, rights: BitFlags<AccessFs>) -> Result<()> {
    rules.add_rule(PathBeneath::new(file, rights)).map(drop).context(FAILED)
}

/// Landlock has no exceptions, so a folder that holds something hidden is allowed entry by entry.
fn allow_around(
    rules: &mut RulesetCreated,
    view: &FileView,
    path: &Path,
    file: &File,
) -> Result<()> {
    let mut hidden = view.state.iter().chain(&view.private);
    if hidden.clone().any(|hidden| hidden == path) {
        return Ok(());
    }
    if !hidden.any(|hidden| hidden.starts_with(path)) {
        return allow(rules, file, rights(PathAccess::Read));
    }
    if !view.state.iter().any(|state| state.starts_with(path)) {
        allow(rules, file, AccessFs::ReadDir.into())?;
    }
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        // A link fails to open, and needs no rule.
        if let Ok(file) = open(&entry.path()) {
            allow_around(rules, view, &entry.path(), &file)?;
        }
    }
    Ok(())
}
