//! One worker's token, and what became of its requests.

use std::sync::{Arc, Mutex};

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Admission, Shared, locked};
use crate::model::{Digest, Error};

/// Dropping it revokes the token and aborts its requests.
pub struct TokenGuard {
    token: SecretString,
    seat: Arc<Seat>,
    shared: Arc<Shared>,
}

/// All but `requests` is of the request that was last to get an answer or to end.
/// It is recorded before the harness can see that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TurnRecord {
    /// Model requests, also those that were refused.
    pub requests: u32,
    /// The provider's, so none if the request did not get there.
    pub status: Option<u16>,
    pub fault: Option<Fault>,
    pub effort: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    WrongModel {
        requested: String,
    },
    /// The credential is missing or rejected, or its store is locked.
    NeedsSignIn(Error),
    /// With the seconds to wait, if the provider said.
    OutOfQuota {
        retry_after: Option<u64>,
    },
    BudgetSpent,
    /// The status is 502 for an unreachable provider and a broken stream. For an error
    /// inside a stream it is the one that the error stands for.
    Provider {
        status: u16,
        message: String,
    },
}

pub(super) struct Seat {
    pub admission: Admission,
    pub revoked: CancellationToken,
    pub activity: watch::Sender<()>,
    /// The number of the turn, and its report.
    turn: Mutex<(u64, TurnRecord)>,
}

/// One request's right to write in the report of the turn that it began in.
pub(super) struct Entry {
    pub seat: Arc<Seat>,
    pub status: Option<u16>,
    pub effort: Option<String>,
    turn: u64,
}

impl TokenGuard {
    pub(super) fn new(shared: Arc<Shared>, admission: Admission) -> Self {
        let token =
            SecretString::from(format!("beehive-{}", hex::encode(rand::random::<[u8; 32]>())));
        let (revoked, activity) = (CancellationToken::new(), watch::Sender::new(()));
        let seat = Arc::new(Seat { admission, revoked, activity, turn: Mutex::default() });
        locked(&shared.seats).insert(Digest::of(token.expose_secret()), seat.clone());
        Self { token, seat, shared }
    }

    pub fn token(&self) -> &SecretString {
        &self.token
    }

    /// Clears the report. Requests that are still open no longer write to it.
    pub fn begin_turn(&self) {
        let mut turn = locked(&self.seat.turn);
        *turn = (turn.0 + 1, TurnRecord::default());
    }

    pub fn report(&self) -> TurnRecord {
        locked(&self.seat.turn).1.clone()
    }

    /// Changes with each model request and each piece of an answer.
    pub fn activity(&self) -> watch::Receiver<()> {
        self.seat.activity.subscribe()
    }
}

impl Drop for TokenGuard {
    fn drop(&mut self) {
        locked(&self.shared.seats).remove(&Digest::of(self.token.expose_secret()));
        self.seat.revoked.cancel();
    }
}

impl Seat {
    /// Whether the provider failed this turn's last request, so that the next is the harness's own retry.
    pub fn is_retrying(&self) -> bool {
        matches!(locked(&self.turn).1.fault, Some(Fault::Provider { .. }))
    }
}

impl Entry {
    pub fn begin(seat: Arc<Seat>) -> Self {
        let turn = {
            let (turn, report) = &mut *locked(&seat.turn);
            report.requests = report.requests.saturating_add(1);
            *turn
        };
        seat.activity.send_replace(());
        Self { seat, status: None, effort: None, turn }
    }

    pub fn record(&self, fault: Option<Fault>) {
        let (turn, report) = &mut *locked(&self.seat.turn);
        if *turn == self.turn {
            *report = TurnRecord {
                requests: report.requests,
                status: self.status,
                fault,
                effort: self.effort.clone(),
            };
        }
    }
}

impl Fault {
    pub(super) fn of_status(status: u16, message: String, retry_after: Option<u64>) -> Self {
        match status {
            402 | 429 => Self::OutOfQuota { retry_after },
            _ => Self::Provider { status, message },
        }
    }
}
