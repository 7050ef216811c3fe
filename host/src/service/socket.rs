//! One request on the local socket. Each side proves that it can read the
//! service's secret, with an HMAC over both nonces; the secret is never sent.

use std::path::Path;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::Sha256;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::ending::DrainRequest;
use crate::model::agent::status::Query;
use crate::model::authority::command::Command;
use crate::model::authority::signed::Signed;
use crate::model::{Context, Error, Result};

const FRAME_LIMIT: usize = 32 << 20;
/// The service greets only once it has started, which may include waiting for a keyring.
const GREETING: Duration = Duration::from_secs(30);
const SIZE: usize = 32;

/// The random bytes that a service writes beside its socket.
pub(super) type SocketSecret = [u8; SIZE];

/// What a command asks of the service on its own computer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceRequest {
    Status,
    Stop,
    /// Answered by `Drained`, when no process is left.
    Drain(DrainRequest),
    /// The socket gives no authority over a slot: the command must be the owner's.
    Command(Signed<Command>),
    Query(Query),
}

/// A connection on which each frame proves that its sender can read the secret.
pub(super) struct VerifiedStream {
    frames: Framed<UnixStream, LengthDelimitedCodec>,
    /// Keyed with the secret, and fed both nonces.
    mac: Hmac<Sha256>,
}

/// None if the other side hung up, as a service does that is just ending.
pub(super) async fn greet(
    stream: UnixStream,
    secret_file: &Path,
) -> Result<Option<VerifiedStream>> {
    let mut frames = framed(stream);
    let ours = rand::random::<[u8; SIZE]>();
    let exchange = async {
        frames.send(ours.as_slice()).await.ok()?;
        frames.next().await
    };
    let theirs =
        match timeout(GREETING, exchange).await.map_err(|_| state_unknown("does not answer"))? {
            Some(Err(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                return Err(unverified());
            }
            Some(Ok(theirs)) => theirs,
            _ => return Ok(None),
        };
    let secret = std::fs::read(secret_file).map_err(|_| unverified())?;
    let mut session = VerifiedStream::new(frames, &secret, &ours, &theirs);
    timeout(GREETING, session.receive("greeting")).await.ok().flatten().ok_or_else(unverified)?;
    Ok(Some(session))
}

pub(super) async fn serve<F: Future<Output = Result<Value>>>(
    stream: UnixStream,
    secret: SocketSecret,
    handle: impl FnOnce(ServiceRequest) -> F,
) {
    let opening = async {
        let mut frames = framed(stream);
        let ours = rand::random::<[u8; SIZE]>();
        let theirs = frames.next().await?.ok().filter(|nonce| nonce.len() == SIZE)?;
        frames.send(ours.as_slice()).await.ok()?;
        let mut session = VerifiedStream::new(frames, &secret, &theirs, &ours);
        session.send("greeting", &[]).await?;
        Some((session.receive("request").await?, session))
    };
    let Ok(Some((request, mut session))) = timeout(GREETING, opening).await else { return };
    let answer = match serde_json::from_slice(&request) {
        Ok(request @ ServiceRequest::Drain(_)) => tokio::select! {
            answer = handle(request) => answer,
            // Nothing follows a request but the end of the connection.
            _ = session.frames.next() => return,
        },
        Ok(request) => handle(request).await,
        Err(_) => Err(state_unknown("is of another version")),
    };
    if let Ok(answer) = serde_json::to_vec(&answer) {
        session.send("answer", &answer).await;
    }
}

impl VerifiedStream {
    fn new(
        frames: Framed<UnixStream, LengthDelimitedCodec>,
        secret: &[u8],
        client: &[u8],
        server: &[u8],
    ) -> Self {
        let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes any key");
        Self { frames, mac: mac.chain_update(client).chain_update(server) }
    }

    pub(super) async fn ask(mut self, request: &ServiceRequest) -> Result<Value> {
        self.send("request", &serde_json::to_vec(request).context("cannot encode the request")?)
            .await;
        let answer = self
            .receive("answer")
            .await
            .ok_or_else(|| state_unknown("ended before it answered"))?;
        serde_json::from_slice(&answer).map_err(|_| state_unknown("is of another version"))?
    }

    async fn send(&mut self, role: &str, body: &[u8]) -> Option<()> {
        let proof = self.mac.clone().chain_update(role).chain_update(body).finalize().into_bytes();
        self.frames.send([&proof, body].concat().as_slice()).await.ok()
    }

    async fn receive(&mut self, role: &str) -> Option<Vec<u8>> {
        let frame = self.frames.next().await?.ok()?;
        let (proof, body) = frame.split_at_checked(SIZE)?;
        self.mac
            .clone()
            .chain_update(role)
            .chain_update(body)
            .verify_slice(proof)
            .ok()
            .map(|()| body.into())
    }
}

fn framed(stream: UnixStream) -> Framed<UnixStream, LengthDelimitedCodec> {
    LengthDelimitedCodec::builder().max_frame_length(FRAME_LIMIT).new_framed(stream)
}

fn unverified() -> Error {
    state_unknown("fails verification")
}

pub(super) fn state_unknown(how: &str) -> Error {
    let hint = "run `beehive service status` again; if it stays so, end the process that holds `run/service.sock` in the state folder";
    Error::unavailable(format!("the service's state is unknown: it {how}"), hint)
}
