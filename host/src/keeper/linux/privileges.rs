//! What a confined process gives up besides files.

use nix::errno::Errno;
use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// Refuses what neither Landlock nor namespaces cover. It kills a program of another architecture.
pub(super) fn filter(namespaces: bool) -> Result<BpfProgram, BackendError> {
    let is = |argument, value| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
    };
    let given =
        |argument| SeccompCondition::new(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0);
    let mark = libc::RLIMIT_LOCKS as u64;
    let mut limits = vec![SeccompRule::new(vec![is(1, mark)?, given(2)?])?];
    if !namespaces {
        // Another process may be the host.
        limits.push(SeccompRule::new(vec![given(0)?, given(2)?])?);
    }
    // A sign-in shares the operator's terminal, and these two type into it.
    let typing = [libc::TIOCSTI, libc::TIOCLINUX]
        .map(|request| SeccompRule::new(vec![is(1, request as _)?]));
    let typing = typing.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut refused = vec![
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        (libc::SYS_ioctl, typing.clone()),
        (libc::SYS_prlimit64, limits),
        (libc::SYS_setrlimit, vec![SeccompRule::new(vec![is(0, mark)?])?]),
    ];
    if cfg!(target_arch = "x86_64") {
        // The x32 calls pass for this architecture's, under other numbers.
        const X32: i64 = 1 << 30;
        const X32_IOCTL: i64 = 514;
        let twins = refused.clone().into_iter().chain([(X32_IOCTL, typing)]);
        refused.extend(twins.map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refused.into_iter().collect(), SeccompAction::Allow, refuse, machine)?
        .try_into()
}

/// Clears every capability. The filter sets `no_new_privs`, so exec gives none back, even to root.
#[allow(unsafe_code)]
pub(super) fn drop_privileges(filter: &BpfProgram) -> std::io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layouts of this version's header and of its two sets of three masks.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    seccompiler::apply_filter(filter).map_err(std::io::Error::other)
}
