//! The service through the built binary, with the practice agent for a harness.
#![cfg(target_os = "linux")]

mod backup;
mod catalog;
mod doctor;
mod endpoint;
pub mod host;
mod metrics;
mod panics;
mod recovery;
mod sleep;
mod trouble;
mod unit;
mod upkeep;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::assert_has;
use crate::containment::processes::build_attempt;
use crate::support::{BEEHIVE, Computer};

/// The practice agent, behind a script that runs the `prelude` of its home first if there is one.
const HARNESS: &str =
    "#!/bin/sh\necho >> launches\n[ -e prelude ] && . ./prelude\nexec \"$1\" practice-agent\n";

/// A host with the runtime `practice` and the workspace `work`, which has the `attempt` program.
struct Hive(Computer);

impl std::ops::Deref for Hive {
    type Target = Computer;

    fn deref(&self) -> &Computer {
        &self.0
    }
}

impl Hive {
    async fn new() -> Self {
        Self::on(Computer::new().await).await
    }

    async fn on(computer: Computer) -> Self {
        let script = computer.write("programs/harness", HARNESS);
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o700)).unwrap();
        let definition = json!({
            "id": "practice", "label": "Practice", "executable": script, "args": [BEEHIVE],
            "contract": "acp", "profile": "system-prompt",
        });
        computer
            .ok(&["harness", "add", &computer.write("practice.json", definition.to_string())])
            .await;
        computer
            .ok(&["runtime", "add", "practice", "--harness", "practice", "--model", "none"])
            .await;
        std::fs::create_dir(computer.path("work")).unwrap();
        computer.ok(&["workspace", "add", "work", "work", "--read", BEEHIVE]).await;
        Self(computer)
    }

    async fn add(&self, name: &str) {
        self.ok(&[
            "agent",
            "add",
            name,
            "--runtime",
            "practice",
            "--workspace",
            "work",
            "--permissions",
            "allow",
        ])
        .await;
    }

    async fn start(&self, name: &str) {
        self.add(name).await;
        self.ok(&["agent", "start", name]).await;
    }

    async fn show(&self, name: &str) -> Value {
        self.json(&["agent", "show", name]).await
    }

    async fn answers(&self, name: &str) {
        assert_has!(self.ok(&["ask", name, "hello"]).await, "You said", "hello");
    }

    fn home(&self, name: &str) -> PathBuf {
        self.layout().home(self.store().slot_named(&name.parse().unwrap()).unwrap().unwrap().agent)
    }

    /// Has the agent's next harnesses run `script` first.
    fn prelude(&self, name: &str, script: &str) {
        beehive::store::files::write_private(&self.home(name).join("prelude"), script.as_bytes())
            .unwrap();
    }

    /// Has each of the agent's harnesses leave a process that holds the lock `lock-N`, where N counts launches.
    async fn litter(&self, name: &str) {
        build_attempt(&self.path("work")).await;
        self.prelude(
            name,
            &format!("{} detach lock-$(wc -l < launches)", self.path("work/attempt").display()),
        );
    }

    fn launches(&self, name: &str) -> usize {
        std::fs::read(self.home(name).join("launches")).unwrap_or_default().len()
    }
}
