//! Buzz's own `buzz-acp`. It needs HTTP routes that only a real Buzz relay has.

use std::path::PathBuf;
use std::process::Stdio;

use beehive::model::buzz::message::{self, kind};
use beehive::model::{Attestation, Key, RelayUrl};
use beehive::relay::{Link, channels};
use nostr::Keys;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use uuid::Uuid;

use crate::figures::Process;
use crate::harness;
use crate::real::Program;
use crate::support::processes::{descendants, end};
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

/// A program and all that it starts, until this is dropped.
pub struct ProcessTree(pub Child);

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let Some(pid) = self.0.id() else { return };
        descendants(pid).into_iter().chain([pid]).for_each(end);
    }
}

/// One `buzz-acp` with its default settings, until this is dropped.
pub struct Peer {
    pub key: Key,
    processes: ProcessTree,
    _harness: Option<Program>,
}

impl Peer {
    /// Returns when it listens in `channels`. With no real harness, it has one that does nothing.
    pub async fn start(owner: &Link, channels: &[Uuid], real: Option<Program>) -> Self {
        // With no profile to find, it waits half a second and asks again.
        let profile = owner.sign(message::draft(kind::PROFILE, r#"{"name":"Owner"}"#)).unwrap();
        owner.publish(&profile).await.unwrap();
        let keys = Keys::generate();
        let key = Key::of(&keys);
        let attestation = Attestation::new(owner.keys(), Key::of(&keys));
        let tag = serde_json::json!(attestation.tag().as_slice()).to_string();
        Link::open(owner.url().clone(), keys.clone(), Some(attestation)).ready().await.unwrap();
        for channel in channels {
            channels::add(owner, *channel, key).await.unwrap();
        }
        let mut command = Command::new(program("buzz-acp").unwrap());
        command
            .env_clear()
            .env("BUZZ_RELAY_URL", owner.url().to_string())
            .env("BUZZ_PRIVATE_KEY", keys.secret_key().to_secret_hex())
            .env("BUZZ_AUTH_TAG", tag)
            .stdout(Stdio::piped());
        match &real {
            Some(real) => command
                .env("BUZZ_ACP_AGENT_COMMAND", &real.node)
                .env("BUZZ_ACP_AGENT_ARGS", &real.script)
                .envs(real.variables.clone())
                .current_dir(&real.folder)
                .stderr(Stdio::null()),
            None => command
                .env("BUZZ_ACP_AGENT_COMMAND", std::env::current_exe().unwrap())
                .env("BUZZ_ACP_AGENT_ARGS", harness::ARGUMENT)
                .current_dir(env!("CARGO_TARGET_TMPDIR")),
        };
        let mut processes = ProcessTree::spawn(&mut command);
        let mut log = BufReader::new(processes.0.stdout.take().unwrap());
        soon("buzz-acp's subscriptions", async {
            let mut lines = String::new();
            while lines.matches("subscribed to channel").count() < channels.len() {
                assert!(log.read_line(&mut lines).await.unwrap() > 0, "it ended:\n{lines}");
            }
        })
        .await;
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Self { key, processes, _harness: real }
    }

    pub fn process(&self) -> Process {
        Process(self.processes.0.id().unwrap())
    }
}
