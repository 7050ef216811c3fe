//! GNOME Keyring, on a D-Bus of its own.

use std::process::Stdio;

use beehive::provider::loopback::{Loopback, REPLY};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::start_agent;
use crate::assert_has;
use crate::support::Computer;

const KEY: &str = "sk-real-0123456789";
const MODELS: [&str; 3] = ["provider", "models", "p"];
const LOGIN: &str = "/org/freedesktop/secrets/collection/login";

/// A user's session. The bus can start no service by itself.
struct Session {
    computer: Computer,
    keyring: Option<Child>,
    /// A line for each change in who owns the Secret Service's name.
    changes: Lines<BufReader<ChildStdout>>,
    _bus: [Child; 2],
}

impl Session {
    async fn start() -> Self {
        let mut computer = Computer::blank();
        let address = format!("unix:path={}", computer.path("bus").display());
        let policy = r#"<allow own="*"/><allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/>"#;
        let config = format!(
            r#"<busconfig><listen>{address}</listen><policy context="default">{policy}</policy></busconfig>"#
        );
        let config = format!("--config-file={}", computer.write("bus.conf", config));
        computer.env.push(("DBUS_SESSION_BUS_ADDRESS", address.into()));
        computer.env.push(("XDG_RUNTIME_DIR", computer.path("user").into()));
        let (bus, _) =
            first_line(&computer, "dbus-daemon", &[&config, "--nofork", "--print-address"]).await;
        let rule = "member=NameOwnerChanged,arg0=org.freedesktop.secrets";
        let (monitor, changes) = first_line(&computer, "dbus-monitor", &["--profile", rule]).await;
        let mut session = Self { computer, keyring: None, changes, _bus: [bus, monitor] };
        // A monitor gives up its own name once it listens.
        session.until("NameLost").await;
        session
    }

    /// Starts the keyring anew, with its password.
    async fn unlock(&mut self) {
        self.stop_keyring().await;
        let args = ["--foreground", "--components=secrets", "--unlock"];
        let mut keyring = command(&self.computer, "gnome-keyring-daemon", &args)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        keyring.stdin.take().unwrap().write_all(b"password").await.unwrap();
        self.keyring = Some(keyring);
        self.until("NameOwnerChanged").await;
    }

    async fn stop_keyring(&mut self) {
        if let Some(mut keyring) = self.keyring.take() {
            keyring.kill().await.unwrap();
            self.until("NameOwnerChanged").await;
        }
    }

    async fn lock(&self) {
        self.call("/org/freedesktop/secrets", "Service.Lock", &[&format!("array:objpath:{LOGIN}")])
            .await;
    }

    async fn call(&self, object: &str, method: &str, arguments: &[&str]) -> String {
        let method = format!("org.freedesktop.Secret.{method}");
        let args = [
            &["--print-reply=literal", "--dest=org.freedesktop.secrets", object, &method],
            arguments,
        ]
        .concat();
        let output = command(&self.computer, "dbus-send", &args).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The objects of the entries with these attributes.
    async fn entries(&self, attributes: &str) -> Vec<String> {
        let found = self
            .call(LOGIN, "Collection.SearchItems", &[&format!("dict:string:string:{attributes}")])
            .await;
        found.split_whitespace().filter(|word| word.starts_with('/')).map(String::from).collect()
    }

    async fn until(&mut self, signal: &str) {
        while !self.changes.next_line().await.unwrap().unwrap().ends_with(signal) {}
    }

    async fn error(&self, args: &[&str]) -> Value {
        let ran = self.computer.run(&[&["--json"], args].concat(), KEY).await;
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["error"].take()
    }

    /// Sets the host up, with a provider `p`.
    async fn set_up(&self) -> Loopback {
        let provider = Loopback::start(KEY).await.unwrap();
        self.computer.ok(&["init"]).await;
        self.computer
            .run(&["provider", "add", "p", "--kind", "anthropic", "--url", &provider.url()], KEY)
            .await
            .ok();
        provider
    }
}

fn command(computer: &Computer, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(computer.env.clone()).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

async fn first_line(
    computer: &Computer,
    program: &str,
    args: &[&str],
) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = command(computer, program, args)
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}"));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next_line().await.unwrap().unwrap();
    (child, lines)
}

#[tokio::test]
async fn missing_locked_and_absent_are_three_errors_and_none_makes_a_key() {
    let mut session = Session::start().await;
    assert_has!(session.error(&["init"]).await, "no keyring", "--secrets file");
    session.unlock().await;
    session.lock().await;
    assert_eq!(session.error(&["init"]).await["kind"], "locked");
    session.unlock().await;
    assert_eq!(session.entries("service,beehive").await.len(), 0);

    let _provider = session.set_up().await;
    session.computer.ok(&MODELS).await;
    assert_eq!(
        session.entries("service,beehive").await.len(),
        3,
        "one each for owner, host and provider"
    );
    let files = session.computer.layout().secrets().read_dir().unwrap();
    assert_eq!(
        files.map(|file| file.unwrap().metadata().unwrap().len()).collect::<Vec<_>>(),
        [0; 3]
    );

    session.lock().await;
    for args in [MODELS, ["provider", "set-key", "p"], ["provider", "remove", "p"]] {
        assert_eq!(session.error(&args).await["kind"], "locked", "{args:?}");
    }
    session.stop_keyring().await;
    assert_has!(session.error(&MODELS).await, "unavailable", "no keyring");
    session.unlock().await;
    session.computer.run(&["provider", "set-key", "p"], KEY).await.ok();
    session.computer.ok(&MODELS).await;

    let entries = session.entries("service,beehive").await;
    assert_eq!(entries.len(), 3);
    for entry in entries {
        session.call(&entry, "Item.Delete", &[]).await;
    }
    assert_has!(session.error(&MODELS).await, "needs-sign-in", "no credential");
    assert_has!(session.error(&["service", "run"]).await, "not-found", "lacks the secret");
    assert_eq!(session.entries("service,beehive").await.len(), 0);
}

#[tokio::test]
async fn an_agent_runs_on_keys_from_the_keyring() {
    let mut session = Session::start().await;
    session.unlock().await;
    let provider = session.set_up().await;
    session.computer.give_real_harnesses();
    start_agent(&session.computer, "bee", "goose", "p", "claude-opus-4-7").await;
    assert_has!(session.computer.ok(&["ask", "bee", "hello"]).await, REPLY);
    assert!(provider.request(0).await.key_matched);
    assert_eq!(session.entries("service,beehive").await.len(), 4);
}
