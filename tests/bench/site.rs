//! A host with its owner, on a relay that is another process.

use std::net::SocketAddr;

use beehive::client::{Agent, Owner, SelectionChanges};
use beehive::model::agent::status::State;
use beehive::model::{Key, RelayUrl};
use beehive::relay::channels;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::figures::Process;
use crate::harness;
use crate::support::{Computer, Member, soon};

/// `beehive relay`, until this is dropped.
pub struct Relay {
    pub address: SocketAddr,
    _process: Child,
    _computer: Computer,
}

impl Relay {
    /// `url` is that of a proxy in front of it.
    pub async fn start(computer: Computer, url: Option<&str>) -> Self {
        let mut command = computer.command(&["--json", "relay", "--listen", "127.0.0.1:0"]);
        let mut process = command.args(url.iter().flat_map(|url| ["--url", url])).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut printed = String::new();
        let listening: Value = loop {
            printed += &lines.next_line().await.unwrap().unwrap();
            if let Ok(whole) = serde_json::from_str(&printed) {
                break whole;
            }
        };
        let address = listening["address"].as_str().unwrap().parse().unwrap();
        Self { address, _process: process, _computer: computer }
    }

    pub fn url(&self) -> RelayUrl {
        format!("ws://{}", self.address).parse().unwrap()
    }
}

pub struct Site {
    pub client: Owner,
    pub owner: Member,
    pub computer: Computer,
}

impl Site {
    /// With its service running. `admin` admits the owner to a members-only relay.
    pub async fn new(computer: Computer, relay: &RelayUrl, admin: Option<&Member>) -> Self {
        computer.init(&["--relay", &relay.to_string()]).await;
        if let Some(admin) = admin {
            channels::admit(&admin.link, computer.store().settings().unwrap().owner).await.unwrap();
        }
        computer.ok(&["service", "start"]).await;
        Self { client: computer.client(), owner: computer.owner().await, computer }
    }

    pub async fn add_agent(&self, name: &str, runtime: &str) -> Agent {
        let changes = SelectionChanges {
            runtime: Some(runtime.parse().unwrap()),
            ..SelectionChanges::default()
        };
        let host = self.client.local_host().unwrap();
        self.client.add_agent(host, name.parse().unwrap(), None, changes).await.unwrap().0
    }

    pub async fn started_agent(&self, name: &str) -> Agent {
        let agent = self.add_agent(name, "bench").await;
        self.client.start(&agent).await.unwrap();
        agent
    }

    /// Afterwards every agent is connected, has caught up, and sleeps.
    pub async fn restart(&self) -> Process {
        self.computer.ok(&["service", "stop"]).await;
        self.computer.ok(&["service", "start"]).await;
        self.until_idle().await;
        self.service().await
    }

    /// Waits until every agent runs and owes no answer.
    pub async fn until_idle(&self) {
        let host = self.client.local_host().unwrap();
        soon("idle agents", async {
            loop {
                let listing = self.client.listing(&host, None).await.unwrap();
                if listing.agents.iter().all(|it| it.state == State::Running && it.waiting == 0) {
                    return;
                }
                self.client.listing(&host, Some(listing.version)).await.unwrap();
            }
        })
        .await
    }

    pub async fn service(&self) -> Process {
        Process(self.computer.service_pid().await)
    }

    pub async fn channel(&self, agents: &[Agent]) -> uuid::Uuid {
        self.owner.channel(&agents.iter().map(|agent| agent.key).collect::<Vec<Key>>()).await
    }
}

/// Adds the runtime `bench`, whose harness is [`harness::serve`].
pub async fn add_runtime(computer: &Computer, provider: Option<&str>) {
    let mut definition = json!({
        "id": "bench", "label": "Bench", "contract": "acp", "profile": "system-prompt",
        "executable": std::env::current_exe().unwrap(), "args": [harness::ARGUMENT],
    });
    let mut runtime = vec!["runtime", "add", "bench", "--harness", "bench"];
    runtime.extend(["--model", harness::MODEL]);
    if let Some(url) = provider {
        computer.add_provider(url, "openai-chat").await;
        definition["dialects"] = json!(["openai-chat"]);
        definition["env"] =
            json!({ "GATEWAY_URL": "{{gateway_url}}", "GATEWAY_TOKEN": "{{gateway_token}}" });
        runtime.extend(["--provider", "p"]);
    }
    let file = computer.write("bench.json", definition.to_string());
    computer.ok(&["harness", "add", &file]).await;
    computer.ok(&runtime).await;
}
