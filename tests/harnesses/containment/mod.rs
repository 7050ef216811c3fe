//! Real harnesses under keepers and in the sandbox. These tests need Linux with a
//! full sandbox, and git, curl and systemd-analyze.
#![cfg(target_os = "linux")]

mod checkouts;
mod conversations;
mod disk;
#[path = "../../suite/service/host.rs"]
mod host;
#[path = "../../suite/checkouts/isolation.rs"]
mod isolation;
mod machine;
mod network;
#[path = "../../suite/containment/processes.rs"]
pub mod processes;
mod proxy;
mod sandbox;
mod stopping;
#[path = "../../suite/containment/system.rs"]
pub mod system;
#[path = "../../suite/containment/targets.rs"]
mod targets;
mod upgrade;

use beehive::provider::loopback::Loopback;

use crate::support::Computer;

/// Makes a module for each harness, with a test of each named system from `$test(harness)`.
/// `in_sandbox` is as for [`on_systems`](crate::on_systems).
#[macro_export]
macro_rules! with_each_harness {
    ($test:ident: $($system:ident),+) => {
        $crate::with_each_harness!(@all [] $test: $($system),+);
    };
    (in_sandbox $test:ident: $($system:ident),+) => {
        $crate::with_each_harness!(@all [in_sandbox] $test: $($system),+);
    };
    (@all $needs:tt $test:ident: $($system:ident),+) => {
        mod $test {
            $crate::with_each_harness!(@one $needs $test claude: $($system),+);
            $crate::with_each_harness!(@one $needs $test codex: $($system),+);
            $crate::with_each_harness!(@one $needs $test goose: $($system),+);
            $crate::with_each_harness!(@one $needs $test pi: $($system),+);
        }
    };
    (@one [$($needs:ident)?] $test:ident $harness:ident: $($system:ident),+) => {
        async fn $harness() {
            super::$test(stringify!($harness)).await;
        }
        $crate::on_systems!($($needs)? $harness: $($system),+);
    };
}

/// A host whose stopped agent `bee` runs `harness` in the folder `work`, which has the `attempt` program.
async fn bench(mut computer: Computer, harness: &str) -> (Computer, Loopback) {
    computer.give_real_harnesses();
    let provider = Loopback::start("the-key").await.unwrap();
    // For the models in its catalog, Codex hides MCP tools behind a search.
    let (kind, model) =
        if harness == "codex" { ("openai", "gpt-5.4") } else { ("anthropic", "claude-sonnet-4-5") };
    computer
        .run(&["provider", "add", "p", "--kind", kind, "--url", &provider.url()], "the-key")
        .await
        .ok();
    computer
        .ok(&["runtime", "add", "r", "--harness", harness, "--provider", "p", "--model", model])
        .await;
    std::fs::create_dir(computer.path("work")).unwrap();
    processes::build_attempt(&computer.path("work")).await;
    computer.ok(&["workspace", "add", "work", "work"]).await;
    computer
        .ok(&[
            "agent",
            "add",
            "bee",
            "--runtime",
            "r",
            "--workspace",
            "work",
            "--permissions",
            "allow",
        ])
        .await;
    (computer, provider)
}
