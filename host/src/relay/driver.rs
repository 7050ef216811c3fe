//! The one task behind a link: it connects, carries frames, and connects again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use nostr::{ClientMessage, JsonUtil, RelayMessage};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::dial::{Caller, DialError, Socket};
use super::quota::OwnerQuota;
use super::requests::{LinkCommand, Requests};
use super::{Fence, LinkState, deadline};
use crate::model::Result;
use crate::task;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Shorter than a request waits for a connection, so that it always sees an attempt.
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
/// A refusal lasts until a person acts.
const SLOWEST_RETRY_WHEN_REFUSED: Duration = Duration::from_secs(30);
/// A connection that lasted this long was a success, and the next try is quick again.
const SETTLED: Duration = Duration::from_secs(2);

struct LinkDriver {
    caller: Arc<Caller>,
    commands: mpsc::UnboundedReceiver<LinkCommand>,
    requests: Requests,
    state: watch::Sender<LinkState>,
}

/// Ends when the last sender of `commands` is dropped, or `fence` says no.
pub(super) async fn run(
    caller: Arc<Caller>,
    fence: Option<Fence>,
    commands: mpsc::UnboundedReceiver<LinkCommand>,
    state: watch::Sender<LinkState>,
) {
    let quota = caller.attestation.as_ref().map(|it| OwnerQuota::shared(&caller.url, it.owner));
    let requests = Requests::new(fence, quota.unwrap_or_default(), Instant::now());
    let mut driver = LinkDriver { caller, commands, requests, state };
    // A panic ends the connection like any other failure, and the requests are sent again.
    while let Err(panic) = task::catch(driver.stay_connected()).await {
        let error = panic.in_task("the link to the relay");
        tracing::error!("{error}");
        driver.state.send_replace(LinkState::Down(error));
        sleep(SETTLED).await;
    }
}

impl LinkDriver {
    async fn stay_connected(&mut self) {
        let caller = self.caller.clone();
        let mut delay = FIRST_RETRY;
        // Boxed, so that an idle link does not hold the handshake's memory.
        while let Some(attempt) = self.offline(Box::pin(caller.dial())).await {
            let (error, slowest) = match attempt {
                Err(DialError::TurnedAway(error)) => (error, SLOWEST_RETRY_WHEN_REFUSED),
                Err(DialError::Failed(error)) => (error, SLOWEST_RETRY),
                Ok(mut connection) => {
                    let began = Instant::now();
                    self.requests.connected(connection.metered, began);
                    let Err(error) = self.converse(&mut connection.socket).await else {
                        return hang_up(&mut connection.socket).await;
                    };
                    if began.elapsed() >= SETTLED {
                        delay = FIRST_RETRY;
                    }
                    (error, SLOWEST_RETRY)
                }
            };
            delay = delay.min(slowest);
            if !matches!(&*self.state.borrow(), LinkState::Down(known) if *known == error) {
                tracing::warn!(key = %caller.keys.public_key(), "{error}");
                self.state.send_replace(LinkState::Down(error));
            }
            if self.requests.fenced_off() {
                return;
            }
            if self.offline(sleep(delay.mul_f64(rand::random_range(0.5..1.0)))).await.is_none() {
                return;
            }
            delay *= 2;
        }
    }

    /// Takes commands until `task` is done. None: the link was dropped.
    async fn offline<T>(&mut self, task: impl Future<Output = T>) -> Option<T> {
        tokio::pin!(task);
        self.requests.forget_abandoned();
        loop {
            tokio::select! {
                done = &mut task => return Some(done),
                command = self.commands.recv() => self.requests.obey(command?, Instant::now()),
            }
        }
    }

    /// Carries frames until the connection fails, or the link is dropped.
    async fn converse(&mut self, socket: &mut Socket) -> Result<()> {
        let caller = self.caller.clone();
        let (mut quiet_until, mut pinged) = (Instant::now() + deadline::SILENCE, false);
        loop {
            if self.requests.past_fence() && *self.state.borrow() != LinkState::Connected {
                self.state.send_replace(LinkState::Connected);
            }
            while let Some(frame) = self.requests.next_frame(Instant::now()) {
                caller.send(socket, Message::text(frame)).await?;
            }
            let wake = self
                .requests
                .wake(Instant::now())
                .map_or(quiet_until, |wake| wake.min(quiet_until));
            tokio::select! {
                // What has arrived counts before any deadline, however late this task runs.
                biased;
                command = self.commands.recv() => match command {
                    Some(command) => self.requests.obey(command, Instant::now()),
                    None => return Ok(()),
                },
                read = socket.next() => {
                    (quiet_until, pinged) = (Instant::now() + deadline::SILENCE, false);
                    // Buzz leaves Nagle's algorithm on, so its next frame would wait 40 ms for a delayed ACK.
                    // A ping gets its ACK with the pong.
                    #[cfg(target_os = "linux")]
                    if !matches!(read, Some(Ok(Message::Ping(_)))) {
                        let _ = socket.get_ref().get_ref().set_quickack(true);
                    }
                    match caller.text(read)?.and_then(|text| RelayMessage::from_json(text.as_str()).ok()) {
                        Some(RelayMessage::Auth { challenge }) => {
                            let proof = ClientMessage::auth(caller.proof(&challenge)?);
                            caller.send(socket, Message::text(proof.as_json())).await?;
                        }
                        Some(message) => self.requests.hear(message, Instant::now(), &caller)?,
                        None => {}
                    }
                }
                () = sleep_until(wake) => {
                    let (now, limit) = (Instant::now(), deadline::ANSWER);
                    self.requests.check_fence(now, &caller)?;
                    if self.requests.overdue(now) {
                        return Err(caller.unavailable(format_args!("left a request unanswered for {limit:?}")));
                    } else if now >= quiet_until && pinged {
                        return Err(caller.unavailable(format_args!("left a ping unanswered for {limit:?}")));
                    } else if now >= quiet_until {
                        caller.send(socket, Message::Ping(Default::default())).await?;
                        (quiet_until, pinged) = (now + limit, true);
                    }
                }
            }
        }
    }
}

/// Closing with frames unread would reset the socket, and the relay could lose the last ones sent.
async fn hang_up(socket: &mut Socket) {
    let closing = async {
        if socket.close(None).await.is_ok() {
            while let Some(Ok(_)) = socket.next().await {}
        }
    };
    let _ = timeout(SETTLED, closing).await;
}
