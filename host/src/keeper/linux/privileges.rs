//! What a confined process gives up besides files.

use nix::errno::Errno;
use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// Refuses what neither Landlock nor namespaces cover. It kills a program of another architecture.
/// `limited_ports` says that only Landlock keeps the program from the host's network.
pub(super) fn filter(namespaces: bool, limited_ports: bool) -> Result<BpfProgram, BackendError> {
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
    // A virtual machine's sockets to its hypervisor belong to no network namespace.
    let mut sockets = vec![SeccompRule::new(vec![is(0, libc::AF_VSOCK as u64)?])?];
    if limited_ports {
        // These speak TCP to a server, and Landlock does not take them for TCP.
        const AF_SMC: u64 = 43;
        const IPPROTO_SMC: u64 = 256;
        for (argument, value) in [(0, AF_SMC), (2, IPPROTO_SMC), (2, libc::IPPROTO_MPTCP as u64)] {
            sockets.push(SeccompRule::new(vec![is(argument, value)?])?);
        }
    }
    let mut refused = vec![
        (libc::SYS_socket, sockets),
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        (libc::SYS_ioctl, typing.clone()),
        (libc::SYS_prlimit64, limits),
        (libc::SYS_setrlimit, vec![SeccompRule::new(vec![is(0, mark)?])?]),
    ];
    // The x32 calls whose numbers are not those of their 64-bit twins.
    const X32_IOCTL: i64 = 514;
    const X32_SENDMSG: i64 = 518;
    const X32_SENDMMSG: i64 = 538;
    let mut renumbered = vec![(X32_IOCTL, typing)];
    if limited_ports {
        // TCP Fast Open connects while it sends, which Landlock does not see.
        let fast_open = |argument| {
            let flag = libc::MSG_FASTOPEN as u64;
            let has_flag = SeccompCmpOp::MaskedEq(flag);
            let set = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, has_flag, flag)?;
            SeccompRule::new(vec![set]).map(|rule| vec![rule])
        };
        refused.extend([
            (libc::SYS_sendto, fast_open(3)?),
            (libc::SYS_sendmsg, fast_open(2)?),
            (libc::SYS_sendmmsg, fast_open(3)?),
            // What goes through a ring passes no filter.
            (libc::SYS_io_uring_setup, Vec::new()),
        ]);
        renumbered.extend([(X32_SENDMSG, fast_open(2)?), (X32_SENDMMSG, fast_open(3)?)]);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 calls pass for this architecture's, under other numbers.
        const X32: i64 = 1 << 30;
        let twins = refused.clone().into_iter().chain(renumbered);
        refused.extend(twins.map(|(call, rules)| (call | X32, rules)));
    }
    refusing(refused, libc::EPERM)
}

/// Makes a program write what it would otherwise reserve in one call, faster than the keeper
/// watches the disk. It gets the error of a file system that cannot reserve, which libc handles.
pub(super) fn reservation_filter() -> Result<BpfProgram, BackendError> {
    const LARGEST: u64 = 4 << 20;
    // With this flag the call frees space.
    let freeing = SeccompCmpOp::MaskedEq(libc::FALLOC_FL_PUNCH_HOLE as u64);
    let large = SeccompRule::new(vec![
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, freeing, 0)?,
        SeccompCondition::new(3, SeccompCmpArgLen::Qword, SeccompCmpOp::Gt, LARGEST)?,
    ])?;
    refusing(vec![(libc::SYS_fallocate, vec![large])], libc::EOPNOTSUPP)
}

fn refusing(refused: Vec<(i64, Vec<SeccompRule>)>, error: i32) -> Result<BpfProgram, BackendError> {
    let refuse = SeccompAction::Errno(error as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refused.into_iter().collect(), SeccompAction::Allow, refuse, machine)?
        .try_into()
}

/// Clears every capability. A filter sets `no_new_privs`, so exec gives none back, even to root.
#[allow(unsafe_code)]
pub(super) fn drop_privileges(filters: &[BpfProgram]) -> std::io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layouts of this version's header and of its two sets of three masks.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    filters
        .iter()
        .try_for_each(|filter| seccompiler::apply_filter(filter))
        .map_err(std::io::Error::other)
}
