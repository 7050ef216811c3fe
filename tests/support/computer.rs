use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use beehive::contract::Registry;
use beehive::store::files::private_folder;
use beehive::store::{Layout, Store};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::PATIENCE;

pub const BEEHIVE: &str = env!("CARGO_BIN_EXE_beehive");

/// A user with a fresh HOME and a cleared environment. Its service ends with it.
pub struct Computer {
    folder: TempDir,
    /// The whole environment of each command; a later entry wins.
    pub env: Vec<(&'static str, OsString)>,
}

impl Computer {
    /// Before `init`.
    pub fn blank() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("user");
        std::fs::create_dir(&home).unwrap();
        let env = vec![
            ("HOME", home.into()),
            ("BEEHIVE_HOME", folder.path().join("state").into()),
            ("PATH", "/usr/bin:/bin".into()),
            ("BEEHIVE_SEARCH_PATH", "/usr/bin:/bin".into()),
        ];
        Self { folder, env }
    }

    /// After `init`, with an embedded relay, a new owner and the file store.
    pub async fn new() -> Self {
        let computer = Self::blank();
        computer.init(&[]).await;
        computer
    }

    /// `init` with the file store and these flags, and with the contracts compiled already.
    pub async fn init(&self, flags: &[&str]) -> Value {
        static WARM: OnceCell<Layout> = OnceCell::const_new();
        let warm = WARM.get_or_init(|| async {
            let warm = Layout::at(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("warm")).unwrap();
            private_folder(&warm.cache()).unwrap();
            Registry::load(&warm, &Store::in_memory().unwrap()).unwrap().resolve_all().await;
            warm
        });
        let settings = self.json(&[&["init", "--secrets", "file"], flags].concat()).await;
        let cache = self.layout().cache();
        private_folder(&cache).unwrap();
        for entry in warm.await.cache().read_dir().unwrap().flatten() {
            // Another test process may be replacing it.
            let _ = std::fs::copy(entry.path(), cache.join(entry.file_name()));
        }
        settings
    }

    /// A path in this computer's folder, beside `user` (its HOME) and `state`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes an owner-only file there, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        beehive::store::files::write_private(&self.path(name), contents.as_ref()).unwrap();
        self.path(name).display().to_string()
    }

    pub fn layout(&self) -> Layout {
        let (_, root) = self.env.iter().rfind(|(name, _)| *name == "BEEHIVE_HOME").unwrap();
        Layout::at(root.as_ref()).unwrap()
    }

    pub fn store(&self) -> Store {
        Store::open(&self.layout().database()).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BEEHIVE);
        command.args(args).env_clear().envs(self.env.clone()).current_dir(self.folder.path());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Runs a command with `input` on its standard input.
    pub async fn run(&self, args: &[&str], input: &str) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
        // A command that refuses its arguments never reads.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
        let output =
            output.unwrap_or_else(|_| panic!("`beehive {}` hangs", args.join(" "))).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        Ran { command: args.join(" "), code: output.status.code(), stdout, stderr }
    }

    /// The output of a command that must succeed.
    pub async fn ok(&self, args: &[&str]) -> String {
        self.run(args, "").await.ok()
    }

    /// The error of a command that must fail.
    pub async fn fails(&self, args: &[&str]) -> String {
        self.run(args, "").await.fails()
    }

    pub async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat()).await).unwrap()
    }
}

impl Drop for Computer {
    fn drop(&mut self) {
        if self.layout().run().exists() {
            let _ = self.command(&["service", "stop"]).as_std_mut().output();
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(
            self.code,
            Some(0),
            "`beehive {}` failed:\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// A panic or a signal is no clean failure.
    #[track_caller]
    pub fn fails(self) -> String {
        let highest = if self.command.split(' ').any(|word| word == "ask") { 5 } else { 2 };
        assert!(
            self.code.is_some_and(|code| (1..=highest).contains(&code)),
            "expected a clean failure: {self:#?}"
        );
        let mut hints = self.stderr.lines().filter(|line| line.starts_with(" next: "));
        assert!(
            !hints.any(|hint| hint.contains(" AGENT`") || hint.contains(" AGENT ")),
            "{self:#?}"
        );
        self.stderr
    }
}

/// Asserts that a text has each of some parts.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "no {:?} in:\n{text}", $part.to_string());)+
    }};
}
