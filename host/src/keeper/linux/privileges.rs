//! What a confined process gives up besides files.

use nix::errno::Errno;
use nix::libc;

/// Clears every capability. Landlock has set `no_new_privs`, so exec gives none back, even to root.
#[allow(unsafe_code)]
pub fn renounce() -> std::io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the arrays have the layouts of this version's header and of its two sets of three masks.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    Ok(())
}
