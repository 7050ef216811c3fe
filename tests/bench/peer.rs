//! Buzz's own `buzz-acp`. It needs HTTP routes that only a real Buzz relay has.

use std::path::PathBuf;
use std::process::Stdio;

use beehive::model::{Attestation, Key, RelayUrl};
use beehive::relay::{Link, channels};
use nostr::Keys;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use uuid::Uuid;

use crate::figures::Process;
use crate::harness;
use crate::support::{Member, soon};

pub struct Buzz {
    pub url: RelayUrl,
    pub admin: Member,
}

/// One of Buzz's programs, if their folder is named.
pub fn program(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("BUZZ_TEST_BIN")?).join(name))
}

impl Buzz {
    pub fn named() -> Option<Self> {
        program("buzz-acp")?;
        let setting = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
        let url = setting("BUZZ_TEST_RELAY").parse().unwrap();
        let admin = Member::new(&url, Keys::parse(&setting("BUZZ_TEST_ADMIN")).unwrap());
        Some(Self { url, admin })
    }
}

/// One `buzz-acp` with its default settings, until this is dropped. Its harness ends with its input.
pub struct Peer {
    pub key: Key,
    child: Child,
}

impl Peer {
    /// Returns when it listens in `channel`.
    pub async fn start(owner: &Link, channel: Uuid, port: u16) -> Self {
        let keys = Keys::generate();
        let key = Key::of(&keys);
        let attestation = Attestation::new(owner.keys(), Key::of(&keys));
        let tag = serde_json::json!(attestation.tag().as_slice()).to_string();
        Link::open(owner.url().clone(), keys.clone(), Some(attestation)).ready().await.unwrap();
        channels::add(owner, channel, key).await.unwrap();
        let mut child = Command::new(program("buzz-acp").unwrap())
            .env_clear()
            .env("BUZZ_RELAY_URL", owner.url().to_string())
            .env("BUZZ_PRIVATE_KEY", keys.secret_key().to_secret_hex())
            .env("BUZZ_AUTH_TAG", tag)
            .env("BUZZ_ACP_AGENT_COMMAND", std::env::current_exe().unwrap())
            .env("BUZZ_ACP_AGENT_ARGS", format!("{},{port}", harness::ARGUMENT))
            .current_dir(env!("CARGO_TARGET_TMPDIR"))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stdout.take().unwrap());
        soon("buzz-acp's subscription", async {
            let mut lines = String::new();
            while !lines.contains("subscribed to channel") {
                assert!(log.read_line(&mut lines).await.unwrap() > 0, "it ended:\n{lines}");
            }
        })
        .await;
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Self { key, child }
    }

    pub fn process(&self) -> Process {
        Process(self.child.id().unwrap())
    }
}
