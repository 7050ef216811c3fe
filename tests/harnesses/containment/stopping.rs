use beehive::provider::loopback::Answer;

use super::processes::{bystander, is_held, parent};
use super::{bench, host};
use crate::support::Computer;
use crate::support::processes::descendants;
use crate::with_each_harness;

/// Leaves a process that detaches itself, and stays in the middle of its own command.
const COMMAND: &str =
    "./attempt detach \"$1\"; exec 9>> \"$1\"; flock --shared 9; : > \"$1.busy\"; sleep 300\n";

async fn nothing_outlives_a_stop_or_a_kill(harness: &str) {
    let ((computer, provider), mut other) =
        (bench(Computer::new().await, harness).await, bystander());
    computer.write("work/busy.sh", COMMAND);
    computer.ok(&["agent", "start", "bee"]).await;
    for event in ["keeper", "host", "both", "stop"] {
        provider.once(Answer::Shell(format!("sh busy.sh {event}")));
        let _asking = computer.command(&["ask", "bee", "work"]).spawn().unwrap();
        let lock = computer.path("work").join(event);
        host::until("the command runs", async || lock.with_extension("busy").exists()).await;
        let (service, keepers) = (host::pid(&computer).await, host::keepers(&computer).await);
        let mut tree = descendants(service as u32);
        assert!(is_held(&lock) && tree.len() >= 4, "{tree:?}");
        match event {
            "stop" => drop(computer.ok(&["agent", "stop", "bee"]).await),
            "keeper" => {
                host::kill_all(&keepers).await;
                let is_settled =
                    async || computer.json(&["agent", "show", "bee"]).await["waiting"] == 0;
                host::until("the turn has ended", is_settled).await;
            }
            _ => {
                host::kill_all(
                    &[vec![service], if event == "both" { keepers } else { vec![] }].concat(),
                )
                .await;
                computer.ok(&["service", "start"]).await;
            }
        }
        tree.retain(|pid| parent(*pid as i32) != 0);
        assert!(!is_held(&lock) && tree.is_empty(), "{event}: {tree:?}");
        // A turn that is tried again must not take the next command.
        host::until("nothing waits", async || {
            event == "stop" || computer.json(&["agent", "show", "bee"]).await["waiting"] == 0
        })
        .await;
    }
    assert!(other.try_wait().unwrap().is_none());
}
with_each_harness!(nothing_outlives_a_stop_or_a_kill: as_is, without_namespaces);
