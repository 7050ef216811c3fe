//! A real harness, for Beehive to host and as `buzz-acp`'s users set it up.

use std::path::{Path, PathBuf};
use std::time::Instant;

use beehive::model::RelayUrl;
use beehive::provider::loopback::{Answer, Loopback, REPLY};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use crate::site::Site;
use crate::support::{Computer, Member, git, real, soon};

const KEY: &str = "the-real-key";

#[derive(Clone, Copy)]
pub struct Harness {
    pub id: &'static str,
    dialect: &'static str,
    model: &'static str,
    script: &'static str,
}

pub const CLAUDE: Harness = Harness {
    id: "claude",
    dialect: "anthropic-messages",
    model: "claude-opus-5-5",
    script: "@agentclientprotocol/claude-agent-acp/dist/index.js",
};
pub const CODEX: Harness = Harness {
    id: "codex",
    dialect: "openai-responses",
    model: "gpt-5.5",
    script: "@agentclientprotocol/codex-acp/dist/index.js",
};

/// How to start a harness with no Beehive.
pub struct Program {
    pub node: PathBuf,
    pub script: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    pub folder: PathBuf,
    _home: tempfile::TempDir,
}

/// A loopback provider that notes when each request of a turn arrives.
pub struct Provider {
    pub loopback: Loopback,
    arrivals: Mutex<mpsc::UnboundedReceiver<(Instant, Value)>>,
}

impl Provider {
    pub async fn start() -> Self {
        let loopback = Loopback::start(KEY).await.unwrap();
        let (tell, arrivals) = mpsc::unbounded_channel();
        loopback.answer_by(move |request| {
            // A request for a session's title offers no tools.
            if !request.tools.is_empty() {
                let _ = tell.send((Instant::now(), request.body.clone()));
            }
            Answer::Text(REPLY.into())
        });
        Self { loopback, arrivals: arrivals.into() }
    }

    /// The first request that has `words`. Earlier ones are dropped.
    pub async fn first_with(&self, words: &str) -> (Instant, Value) {
        let mut arrivals = self.arrivals.lock().await;
        soon(&format!("a request with {words:?}"), async {
            loop {
                let (at, body) = arrivals.recv().await.unwrap();
                if body.to_string().contains(words) {
                    return (at, body);
                }
            }
        })
        .await
    }
}

impl Harness {
    /// A host with default settings, the runtime `r` and the workspace `w`.
    pub async fn site(
        self,
        relay: &RelayUrl,
        admin: Option<&Member>,
        provider: &Provider,
        repository: &Path,
    ) -> Site {
        let mut computer = Computer::blank();
        computer.give_real_harnesses();
        let site = Site::new(computer, relay, admin).await;
        site.computer.add_provider(&provider.loopback.url(), self.dialect).await;
        let runtime = ["--provider", "p", "--harness", self.id, "--model", self.model];
        site.computer.ok(&[&["runtime", "add", "r"], &runtime[..]].concat()).await;
        site.computer.ok(&["workspace", "add", "w", repository.to_str().unwrap()]).await;
        site
    }

    /// With its own defaults, but for the model, the provider and calls to its maker.
    pub fn program(self, provider: &Provider, folder: &Path) -> Program {
        let (home, url) = (tempfile::tempdir().unwrap(), provider.loopback.url());
        let mut variables = vec![
            ("HOME", home.path().display().to_string()),
            ("PATH", format!("{}:/usr/bin:/bin", real::tools().display())),
            // Nothing confines it, so what it sends elsewhere is led to the provider, which refuses it.
            ("HTTPS_PROXY", url.clone()),
            ("HTTP_PROXY", url.clone()),
            ("NO_PROXY", "127.0.0.1".into()),
        ];
        if self.id == CLAUDE.id {
            variables.extend([
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_AUTH_TOKEN", KEY.into()),
                ("ANTHROPIC_MODEL", self.model.into()),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
                // `buzz-acp` turns permissions off, which Claude otherwise refuses to root.
                ("IS_SANDBOX", "1".into()),
            ]);
        } else {
            let settings = format!(
                "model = '{}'\nmodel_provider = 'p'\ncheck_for_update_on_startup = false\n\
                 analytics.enabled = false\nfeatures.apps = false\nfeatures.plugins = false\n\
                 [model_providers.p]\nname = 'p'\nbase_url = '{url}/v1'\nenv_key = 'KEY'\nwire_api = 'responses'\n",
                self.model
            );
            std::fs::create_dir(home.path().join(".codex")).unwrap();
            std::fs::write(home.path().join(".codex/config.toml"), settings).unwrap();
            variables.push(("KEY", KEY.into()));
        }
        let (node, script) = (real::tools().join("node"), real::program(self.id, self.script));
        Program { node, script, variables, folder: folder.into(), _home: home }
    }
}

/// Makes `folder` a repository of so many files of 2 KB, a hundred to a folder.
pub fn repository(folder: &Path, files: usize) -> PathBuf {
    for at in 0..files {
        let file = folder.join(format!("part{}/file{at}.txt", at / 100));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, format!("This is line {at} of a repository.\n").repeat(60)).unwrap();
    }
    git::repository(folder)
}
