//! The `buzz` tool: Buzz's CLI, run by the host as the agent.

use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::keys::{identity, redact};
use super::wakes;
use crate::keeper::Pipes;
use crate::model::buzz::tools::BridgedCall;
use crate::model::text::line;
use crate::model::{Context, Error, Result};
use crate::relay::Link;
use crate::run::ConfinedProcess;
use crate::run::HostContext;
use serde_json::Value;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::task::TaskTracker;

const DEADLINE: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: u64 = 256 * 1024;

/// Commands that read no file, since the CLI could read its own environment as one, and manage nothing.
const COMMANDS: &[(&str, &[&str])] = &[
    ("messages", &["send", "send-diff", "edit", "delete", "get", "thread", "search"]),
    ("reactions", &["add", "remove", "get"]),
    ("channels", &["list", "get", "search", "members"]),
    ("users", &["get", "presence"]),
    ("dms", &["list", "open"]),
    ("feed", &["get"]),
    ("canvas", &["get", "set"]),
    ("mem", &["ls", "get", "set", "rm"]),
];

/// Buzz's CLI, and what it takes to run it as the agent.
#[derive(Clone)]
pub(super) struct BuzzCli {
    pub context: Arc<HostContext>,
    pub link: Link,
    pub program: PathBuf,
    /// Others than the owner may ask the agent.
    pub is_open: bool,
    pub tracker: TaskTracker,
}

impl BuzzCli {
    /// Carries out a call of the tool `name`.
    pub(super) async fn call(&self, name: &str, arguments: Value) -> Result<String> {
        let malformed = |cause: serde_json::Error| {
            Error::invalid(line(&cause.to_string(), 300), "follow the tool's schema")
        };
        let call = serde_json::from_value(json!({ "name": name, "arguments": arguments }));
        let BridgedCall::Buzz { argv, stdin: input } = call.map_err(malformed)?;
        check(&argv)?;
        if self.is_open {
            wakes::check(&self.link, &argv, input.as_deref().unwrap_or_default()).await?;
        }
        let context = self.context.clone();
        let home = context.scratch()?;
        let spec = ConfinedProcess::new(self.program.clone(), argv, home.path())
            .variables(identity(&self.link))
            .variables([("BUZZ_RELAY_URL", self.link.url().http())])
            // It talks to the relay itself, and `check` lets it name no other.
            .on_host_network()
            .spec(&context);
        let dropped = CancellationToken::new();
        let _guard = dropped.clone().drop_guard();
        // As a task, so that a cancelled turn still waits for its end.
        let running = self.tracker.spawn(async move {
            let (keeper, Pipes { mut stdin, stdout, stderr }) =
                context.launcher.spawn(spec).await?;
            let mut out = Vec::new();
            let mut err = Vec::new();
            let mut stdout = stdout.take(OUTPUT_LIMIT);
            let mut stderr = stderr.take(OUTPUT_LIMIT);
            let writing =
                async move { stdin.write_all(input.unwrap_or_default().as_bytes()).await };
            let talking = async {
                tokio::join!(
                    keeper.exited(),
                    writing,
                    stdout.read_to_end(&mut out),
                    stderr.read_to_end(&mut err)
                )
                .0
            };
            let exit = dropped
                .run_until_cancelled(tokio::time::timeout(DEADLINE, talking))
                .await
                .and_then(Result::ok);
            keeper.stop().await;
            drop(home);
            Ok((
                exit,
                String::from_utf8_lossy(&out).into_owned(),
                String::from_utf8_lossy(&err).into_owned(),
            ))
        });
        let ran: Result<_> = running.await.context("cannot run the CLI")?;
        match ran? {
            (Some(exit), out, _) if exit.success() => Ok(redact(&self.link, &out)),
            (Some(exit), _, err) => Err(Error::invalid(
                format!("buzz {exit}: {}", line(&redact(&self.link, &err), 2000)),
                "add `--help` to the command",
            )),
            (None, ..) => Err(Error::unavailable(
                format!("buzz did not end within {DEADLINE:?}"),
                "ask for less at once",
            )),
        }
    }
}

fn check(argv: &[String]) -> Result<()> {
    let words: Vec<_> = argv.iter().map(String::as_str).collect();
    let command = if let ["--format", _, rest @ ..] = &words[..] { rest } else { &words[..] };
    let is_known = match command {
        ["--help"] | [_, "--help"] => true,
        [noun, verb, ..] => {
            COMMANDS.iter().any(|(known, verbs)| known == noun && verbs.contains(verb))
        }
        _ => false,
    };
    let is_barred = |word: &&str| {
        let flag = word.split('=').next().unwrap_or_default();
        let is_flag = flag.starts_with("--") && !flag.contains(char::is_whitespace);
        is_flag
            && (["--relay", "--private-key", "--auth-tag"].contains(&flag)
                || flag.ends_with("file"))
    };
    if is_known && !words.iter().any(is_barred) && words.len() <= 128 {
        return Ok(());
    }
    let offered: Vec<_> =
        COMMANDS.iter().map(|(noun, verbs)| format!("{noun} {}", verbs.join("|"))).collect();
    Err(Error::refused(
        "the host does not run that command, or any with a file, a key or a relay",
        format!("use one of: {}", offered.join(", ")),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_runs_that_could_reach_the_key() {
        let runs = |command: &str| {
            super::check(&command.split(' ').map(String::from).collect::<Vec<_>>()).is_ok()
        };
        assert!(
            runs("messages send --channel c --content -")
                && runs("--format compact channels list")
                && runs("dms --help")
        );
        let barred = [
            "upload file x",
            "messages send --file=x",
            "mem set a --patch-file x",
            "--relay x channels list",
            "channels list --relay=x",
            "channels delete",
            "",
        ];
        assert_eq!(barred.into_iter().find(|command| runs(command)), None);
    }
}
