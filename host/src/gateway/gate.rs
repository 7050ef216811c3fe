//! Keeps a model's tool calls from a harness until the host has recorded that the turn uses tools.
//!
//! A harness that need not ask runs a tool as soon as it reads the call, and tells the host
//! only then. A host that died in between would run the turn, and the tool, again.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A turn's side of the gate. If it is dropped unopened, no tool call of the turn ever passes.
pub struct ToolGate {
    reached: CancellationToken,
    is_open: watch::Sender<bool>,
}

/// A request's side of the gate.
#[derive(Clone)]
pub(super) struct GateWaiter {
    reached: CancellationToken,
    is_open: watch::Receiver<bool>,
}

impl ToolGate {
    pub(super) fn closed() -> (Self, GateWaiter) {
        let reached = CancellationToken::new();
        let (sender, receiver) = watch::channel(false);
        let waiter = GateWaiter { reached: reached.clone(), is_open: receiver };
        (Self { reached, is_open: sender }, waiter)
    }

    /// Resolves once a tool call has come to the gate.
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    pub fn open(&self) {
        self.is_open.send_replace(true);
    }
}

impl GateWaiter {
    /// Waits until the gate is open. False if it never will be.
    pub(super) async fn pass(&mut self) -> bool {
        self.reached.cancel();
        self.is_open.wait_for(|is_open| *is_open).await.is_ok()
    }
}
