//! The loopback ports at which a sandboxed program reaches its host.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::model::{Context, Error, Result};

/// Ports of one sandbox. Their listeners travel in one message, which Linux limits to 253.
pub const PORT_LIMIT: usize = 200;

/// A TCP port on a sandboxed program's 127.0.0.1, which the host serves.
///
/// With namespaces the keeper binds it in the program's own network. Without them the
/// program shares the host's loopback, and Landlock lets it connect to no other port.
#[derive(Clone, Debug)]
pub struct Port {
    number: u16,
    /// The same port on the host's loopback, if it was bound for this program.
    reserved: Option<Arc<TcpListener>>,
    handover: mpsc::Sender<TcpListener>,
}

/// The listener of a [`Port`], which is there once the program has started.
#[derive(Debug)]
pub struct PendingListener(mpsc::Receiver<TcpListener>);

impl Port {
    /// A free port, whose number can go into the program's environment.
    pub fn any() -> Result<(Self, PendingListener)> {
        let failed = "cannot open a loopback port";
        let reserved = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(failed)?;
        let (port, pending) = Self::at(reserved.local_addr().context(failed)?.port());
        Ok((Self { reserved: Some(reserved.into()), ..port }, pending))
    }

    /// The port of a server on the host's loopback. A program that shares that loopback
    /// connects to the server itself, and then there is no listener.
    pub fn at(number: u16) -> (Self, PendingListener) {
        let (handover, pending) = mpsc::channel(1);
        (Self { number, reserved: None, handover }, PendingListener(pending))
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

impl PendingListener {
    /// None if the program never started, or if there is nothing to serve.
    pub async fn listener(mut self) -> Option<tokio::net::TcpListener> {
        let listener = self.0.recv().await?;
        listener
            .set_nonblocking(true)
            .and_then(|()| tokio::net::TcpListener::from_std(listener))
            .inspect_err(|error| tracing::error!("cannot serve a sandbox's port: {error}"))
            .ok()
    }
}

/// The ports of one launch, each number once.
pub(super) struct LaunchPorts(Vec<Port>);

impl LaunchPorts {
    /// Of two ports with one number, the first is served.
    pub(super) fn new(mut ports: Vec<Port>) -> Result<Self> {
        ports.sort_by_key(Port::number);
        ports.dedup_by_key(|port| port.number);
        if ports.len() > PORT_LIMIT {
            return Err(Error::invalid(
                format!("a sandbox has at most {PORT_LIMIT} ports, not {}", ports.len()),
                "run `beehive network list`, and remove some",
            ));
        }
        Ok(Self(ports))
    }

    pub(super) fn numbers(&self) -> Vec<u16> {
        self.0.iter().map(Port::number).collect()
    }

    /// Hands over the listeners that the keeper bound, in the order of [`numbers`](Self::numbers).
    /// If it bound none, the program shares the host's loopback.
    pub(super) fn hand_over(self, bound: Vec<TcpListener>) -> io::Result<()> {
        let mut bound = bound.into_iter();
        for Port { reserved, handover, .. } in self.0 {
            let listener = match bound.next() {
                Some(listener) => Some(listener),
                None => reserved.map(|reserved| reserved.try_clone()).transpose()?,
            };
            // If nobody waits for it, the port is closed.
            let _ = listener.map(|listener| handover.try_send(listener));
        }
        Ok(())
    }
}
