//! A network of a sandbox's own: its loopback, and the listeners that the host serves there.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recv,
    recvmsg, sendmsg, socket,
};
use tokio::io::Interest;

use crate::keeper::PORT_LIMIT;
use crate::model::{Context, Result};

/// The byte that carries the listeners, ahead of the keeper's first report.
const CARRIER: [u8; 1] = [0];

/// Moves the keeper to a network that has only a loopback, binds `ports` there, and sends the
/// listeners to the host. A socket stays in the network in which it was made.
pub(super) fn enter(ports: &[u16], host: &UnixStream) -> Result<()> {
    separate().context("cannot give the sandbox a network of its own")?;
    if ports.is_empty() {
        return Ok(());
    }
    let bind = |port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, *port))
            .context(format_args!("cannot open the port {port} in the sandbox"))
    };
    let listeners = ports.iter().map(bind).collect::<Result<Vec<_>>>()?;
    let descriptors: Vec<_> = listeners.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&descriptors)];
    sendmsg::<()>(host.as_raw_fd(), &[IoSlice::new(&CARRIER)], &rights, MsgFlags::empty(), None)
        .map(drop)
        .context("cannot hand the sandbox's ports to the host")
}

/// It allocates nothing, so a forked child may call it.
#[allow(unsafe_code)]
pub(super) fn separate() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    // A new network's loopback is down.
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: the structure holds only numbers and a pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: the socket is open, and this call reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
}

/// The host's side of [`enter`]. It gives none if the keeper begins with a report.
#[allow(unsafe_code)]
pub(crate) async fn receive_listeners(
    keeper: &tokio::net::UnixStream,
) -> io::Result<Vec<TcpListener>> {
    let receive = || {
        let mut byte = [!CARRIER[0]];
        recv(keeper.as_raw_fd(), &mut byte, MsgFlags::MSG_PEEK)?;
        if byte != CARRIER {
            return Ok(Vec::new());
        }
        let mut space = nix::cmsg_space!([RawFd; PORT_LIMIT]);
        let mut data = [IoSliceMut::new(&mut byte)];
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let message = recvmsg::<()>(keeper.as_raw_fd(), &mut data, Some(&mut space), flags)?;
        let descriptors = message.cmsgs()?.flat_map(|part| match part {
            ControlMessageOwned::ScmRights(descriptors) => descriptors,
            _ => Vec::new(),
        });
        // SAFETY: the kernel has just opened each for this process, and nothing else owns it.
        Ok(descriptors.map(|number| unsafe { TcpListener::from_raw_fd(number) }).collect())
    };
    keeper.async_io(Interest::READABLE, receive).await
}
