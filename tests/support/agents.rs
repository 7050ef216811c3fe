//! Setting agents up, and waiting for what they do.

use std::path::{Path, PathBuf};

use beehive::client::Owner;
use beehive::model::Key;
use beehive::model::agent::status::Detail;
use beehive::provider::loopback::Loopback;
use beehive::vault::Vault;
use serde_json::{Value, json};

use super::{BEEHIVE, Computer, soon};

impl Computer {
    /// For waiting and looking. It cannot start the service.
    pub fn client(&self) -> Owner {
        Owner::open(self.layout()).unwrap()
    }

    pub fn vault(&self) -> Vault {
        Vault::open(&self.layout(), &self.store().settings().unwrap())
    }

    /// Adds the runtime `practice`: the demo's practice agent.
    pub async fn add_practice_runtime(&self) {
        self.define(json!({ "id": "practice", "executable": BEEHIVE, "args": ["practice-agent"] }))
            .await;
        self.ok(&["runtime", "add", "practice", "--harness", "practice", "--model", "none"]).await;
    }

    /// Adds the provider `p`, whose key is `the-real-key`.
    pub async fn add_provider(&self, url: &str, dialect: &str) {
        let add = ["provider", "add", "p", "--kind", "openai-compatible", "--url", url];
        self.run(&[&add[..], &["--dialect", dialect]].concat(), "the-real-key").await.ok();
    }

    /// Adds the runtime `fake`: the fake harness, with the model `the-model` of the provider `p` that is returned.
    pub async fn add_fake_runtime(&self) -> Loopback {
        let provider = Loopback::start("the-real-key").await.unwrap();
        let url = provider.url().to_string();
        self.run(
            &["provider", "add", "p", "--kind", "openai-compatible", "--url", &url],
            "the-real-key",
        )
        .await
        .ok();
        self.add_fake_variant("fake", "{{model}}", "{{model}}").await;
        provider
    }

    /// Adds the runtime `r`: the real Claude, on the provider that is returned.
    pub async fn add_claude_runtime(&self) -> Loopback {
        let provider = Loopback::start("the-real-key").await.unwrap();
        self.run(
            &["provider", "add", "p", "--kind", "anthropic", "--url", &provider.url()],
            "the-real-key",
        )
        .await
        .ok();
        self.ok(&[
            "runtime",
            "add",
            "r",
            "--harness",
            "claude",
            "--provider",
            "p",
            "--model",
            "claude-sonnet-5-5",
        ])
        .await;
        provider
    }

    /// A further runtime on `p`, whose harness reports one model and requests another.
    pub async fn add_fake_variant(&self, name: &str, reports: &str, requests: &str) {
        let executable = Path::new(BEEHIVE).with_file_name("examples/fake-harness");
        assert!(executable.exists(), "run `cargo build --examples` first, or a plain `cargo test`");
        let env = json!({
            "FAKE_URL": "{{gateway_url}}", "FAKE_TOKEN": "{{gateway_token}}", "FAKE_REPORT": reports, "FAKE_REQUEST": requests,
        });
        // The sandbox lets a harness read the whole package of a file that is its argument.
        let cues = self.cue("package.json", "{}");
        self.define(json!({ "id": name, "executable": executable, "args": [cues], "env": env, "dialects": ["openai-chat"] })).await;
        self.ok(&[
            "runtime",
            "add",
            name,
            "--harness",
            name,
            "--provider",
            "p",
            "--model",
            "the-model",
        ])
        .await;
    }

    async fn define(&self, mut definition: Value) {
        definition["label"] = definition["id"].clone();
        definition["contract"] = "acp".into();
        definition["profile"] = "system-prompt".into();
        self.ok(&["harness", "add", &self.write("definition.json", definition.to_string())]).await;
    }

    /// `agent add` with these flags, then `agent start`.
    pub async fn start_agent(&self, name: &str, runtime: &str, flags: &[&str]) -> Key {
        let added =
            self.json(&[&["agent", "add", name, "--runtime", runtime], flags].concat()).await;
        self.ok(&["agent", "start", name]).await;
        added["key"].as_str().unwrap().parse().unwrap()
    }

    /// The answer to a mention in a new thread of the DM.
    pub async fn ask(&self, agent: &str, text: &str) -> String {
        self.ok(&["ask", agent, text]).await.trim_end().into()
    }

    /// Writes a file that the fake harness reads in every conversation, and returns its path.
    pub fn cue(&self, name: &str, text: impl AsRef<[u8]>) -> String {
        self.write(&format!("cues/{name}"), text)
    }

    /// A file in the HOME of the latest of the agent's conversations that has it. If none has,
    /// it is in the agent's own home, which is all that the practice agent has.
    pub fn home_file(&self, agent: Key, name: &str) -> PathBuf {
        let layout = self.layout();
        let conversations = self.store().conversations(Some(agent)).unwrap();
        let mut files = conversations.iter().map(|it| layout.conversation_home(it.id).join(name));
        files.find(|file| file.exists()).unwrap_or_else(|| layout.home(agent).join(name))
    }

    /// Waits until an agent of this host is so. The service must be running.
    pub async fn until(&self, name: &str, is_so: impl Fn(&Detail) -> bool) -> Detail {
        let client = self.client();
        let agent =
            client.agent(name, Some(&client.local_host().unwrap().key.to_string())).await.unwrap();
        let (mut after, mut last) = (None, None);
        let watching = async {
            loop {
                after = Some(client.listing(&agent.host, after).await.unwrap().version);
                if is_so(last.insert(client.detail(&agent).await.unwrap())) {
                    return;
                }
            }
        };
        let seen = tokio::time::timeout(super::PATIENCE, watching).await;
        assert!(seen.is_ok(), "{name} stays {last:?}\n{}", self.ok(&["agent", "logs", name]).await);
        last.unwrap()
    }

    /// Waits for the `count`th line of an agent's log that has `text`, and returns it.
    pub async fn until_logged(&self, name: &str, text: &str, count: usize) -> String {
        let client = self.client();
        let agent =
            client.agent(name, Some(&client.local_host().unwrap().key.to_string())).await.unwrap();
        let (mut after, mut found) = (0, Vec::new());
        soon(text, async {
            while found.len() < count {
                for line in client.log(&agent, Some(after)).await.unwrap() {
                    after = line.number;
                    found.extend(line.text.contains(text).then_some(line.text));
                }
            }
        })
        .await;
        found.swap_remove(count - 1)
    }
}
