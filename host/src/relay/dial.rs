//! Opens one socket to the relay and signs in on it (NIP-42).

use std::fmt::Display;

use futures_util::{SinkExt, StreamExt};
use nostr::{ClientMessage, Event, EventBuilder, JsonUtil, Keys, Kind, RelayMessage};
use reqwest::header::{DATE, HeaderMap, WWW_AUTHENTICATE};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::client::Response;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};

use super::{AUTH_WINDOW, UNMETERED_HEADER, deadline};
use crate::model::buzz::message::tag;
use crate::model::text::line;
use crate::model::{Attestation, Context, Error, Key, RelayUrl, Result};
use crate::outgoing;
use crate::store::now;

/// The bytes in one frame from the relay. Later Buzz relays take events of 512 KiB.
const RECEIVE_LIMIT: usize = 1 << 20;

pub(super) type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Who connects, and where to.
pub(super) struct Caller {
    pub url: RelayUrl,
    pub keys: Keys,
    pub attestation: Option<Attestation>,
}

/// A socket on which the relay has accepted the key.
pub(super) struct SignedInSocket {
    pub socket: Socket,
    /// The relay may have rate limits.
    pub metered: bool,
}

/// Why there is no signed-in socket.
#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    /// The relay will not admit the key until a person changes something.
    #[error(transparent)]
    TurnedAway(Error),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Caller {
    /// A socket on which the relay has accepted this key.
    pub(super) async fn dial(&self) -> Result<SignedInSocket, DialError> {
        let limit = deadline::ANSWER;
        let late = |step| move |_| self.unavailable(format_args!("{step} within {limit:?}"));
        // The default buffers take 256 KiB, and a host has a thousand sockets.
        let config = WebSocketConfig::default().read_buffer_size(2048).write_buffer_size(0);
        let config =
            config.max_message_size(Some(RECEIVE_LIMIT)).max_frame_size(Some(RECEIVE_LIMIT));
        let opened = timeout(limit, self.open(config)).await.map_err(late("did not answer"))?;
        let (mut socket, response) = opened?;
        let signing_in = self.sign_in(&mut socket, clock_offset(response.headers()));
        timeout(limit, signing_in).await.map_err(late("did not ask for and check this key"))??;
        Ok(SignedInSocket { socket, metered: !response.headers().contains_key(UNMETERED_HEADER) })
    }

    async fn open(&self, config: WebSocketConfig) -> Result<(Socket, Response), DialError> {
        let url = self.url.url();
        let opened = if url.scheme() == "ws" {
            tokio_tungstenite::connect_async_with_config(url.as_str(), Some(config), true).await
        } else {
            let tls = Some(Connector::Rustls(outgoing::tls()?));
            let host = url.host_str().unwrap_or_default();
            let stream = outgoing::connect(host, url.port().unwrap_or(443)).await;
            let stream = stream.map_err(|it| {
                self.unavailable(format_args!("cannot be reached: {}", it.message))
            })?;
            tokio_tungstenite::client_async_tls_with_config(url.as_str(), stream, Some(config), tls)
                .await
        };
        opened.map_err(|cause| match cause {
            tungstenite::Error::Http(response) if wants_federated_sign_in(&response) => {
                DialError::TurnedAway(Error::refused(
                    format!(
                        "the relay at {} wants a federated sign-in (NIP-FI), which Beehive cannot give",
                        self.url
                    ),
                    "ask its admin for a relay that takes Nostr keys alone",
                ))
            }
            cause => self.unreachable(&cause).into(),
        })
    }

    async fn sign_in(
        &self,
        socket: &mut Socket,
        clock_offset: Option<i64>,
    ) -> Result<(), DialError> {
        let mut proofs = Vec::new();
        loop {
            let Some(text) = self.text(socket.next().await)? else { continue };
            match RelayMessage::from_json(text.as_str()) {
                Ok(RelayMessage::Auth { challenge }) => {
                    let proof = self.proof(&challenge)?;
                    proofs.push(proof.id);
                    self.send(socket, Message::text(ClientMessage::auth(proof).as_json())).await?;
                }
                Ok(RelayMessage::Ok { event_id, status, message })
                    if proofs.contains(&event_id) =>
                {
                    return if status {
                        Ok(())
                    } else {
                        Err(self.turned_away(&message, clock_offset))
                    };
                }
                _ => {}
            }
        }
    }

    pub(super) fn proof(&self, challenge: &str) -> Result<Event> {
        let tags = [tag("relay", [&self.url]), tag("challenge", [challenge])];
        self.sign(EventBuilder::new(Kind::Authentication, "").tags(tags))
    }

    pub(super) fn sign(&self, draft: EventBuilder) -> Result<Event> {
        let attested = draft.tag_maybe(self.attestation.as_ref().map(Attestation::tag));
        attested.sign_with_keys(&self.keys).context("cannot sign")
    }

    pub(super) async fn send(&self, socket: &mut Socket, message: Message) -> Result<()> {
        let sent = timeout(deadline::ANSWER, socket.send(message)).await;
        sent.map_err(|_| self.unavailable("stopped reading"))?.map_err(|cause| self.lost(&cause))
    }

    /// The text of what the socket gave, if it has any, or why the socket ended.
    pub(super) fn text(
        &self,
        read: Option<tungstenite::Result<Message>>,
    ) -> Result<Option<tungstenite::Utf8Bytes>> {
        match read {
            Some(Ok(Message::Text(text))) => Ok(Some(text)),
            Some(Ok(Message::Close(_))) | None => Err(self.unavailable("closed the connection")),
            Some(Ok(_)) => Ok(None),
            Some(Err(cause)) => Err(self.lost(&cause)),
        }
    }

    /// `what` reads like "closed the connection".
    pub(super) fn unavailable(&self, what: impl Display) -> Error {
        unavailable(&self.url, what)
    }

    fn lost(&self, cause: &tungstenite::Error) -> Error {
        self.unavailable(format_args!("dropped the connection: {cause}"))
    }

    fn unreachable(&self, cause: &tungstenite::Error) -> Error {
        let error = self.unavailable(format_args!("cannot be reached: {cause}"));
        let tungstenite::Error::Io(cause) = cause else { return error };
        match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => error.with_hint(
                "check the URL; for a private authority, set SSL_CERT_FILE to its certificate",
            ),
            _ => error,
        }
    }

    /// Buzz gives one reason for a wrong clock and a wrong URL, so the clock is judged here.
    fn turned_away(&self, reason: &str, clock_offset: Option<i64>) -> DialError {
        let refused =
            |message: String, hint: &str| DialError::TurnedAway(Error::refused(message, hint));
        let url = &self.url;
        let key = Key::of(&self.keys);
        let reason = line(reason, 200);
        if reason.starts_with("restricted:") || reason.starts_with("blocked:") {
            let admit = format!("add {key} as a member of the workspace");
            let hint = match &self.attestation {
                None => format!("ask the relay's admin to {admit}"),
                Some(Attestation { owner, .. }) => format!(
                    "ask the relay's admin to make its owner {owner} a member and set BUZZ_ALLOW_NIP_OA_AUTH=true, \
                     or to {admit}"
                ),
            };
            return refused(format!("the relay at {url} does not admit {key} ({reason})"), &hint);
        }
        match clock_offset {
            Some(offset) if offset.unsigned_abs() >= AUTH_WINDOW => refused(
                format!(
                    "this computer's clock is {} s {} the relay's, which allows {AUTH_WINDOW} s",
                    offset.unsigned_abs(),
                    if offset > 0 { "behind" } else { "ahead of" }
                ),
                "set the clock (on Linux, run `timedatectl set-ntp true`)",
            ),
            _ if reason.starts_with("error:") || reason.starts_with("rate-limited:") => {
                self.unavailable(format_args!("could not check this key ({reason})")).into()
            }
            _ => refused(
                format!("the relay at {url} refused the sign-in ({reason})"),
                "check with its admin that this is exactly the relay's own URL, then run `beehive doctor`",
            ),
        }
    }
}

/// This is all that Buzz says to a caller without a token from the workspace's identity provider.
fn wants_federated_sign_in(response: &Response) -> bool {
    response.status() == 401
        && response.headers().get(WWW_AUTHENTICATE).is_some_and(|scheme| scheme == "Nostr")
}

pub(super) fn unavailable(url: &RelayUrl, what: impl Display) -> Error {
    let message = format!("the relay at {url} {}", line(&what.to_string(), 300));
    Error::unavailable(message, "check that it is running, then run `beehive doctor`")
}

/// The clock of whoever sent `headers` just now, minus this computer's.
pub(super) fn clock_offset(headers: &HeaderMap) -> Option<i64> {
    let theirs =
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(headers.get(DATE)?).ok()?;
    theirs.as_second().checked_sub_unsigned(now())
}
