//! The host is killed while it clones, packs and restores.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use beehive::checkout::Source;
use beehive::keeper::{Mark, sweep};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::packing::WORK;
use super::{Host, checkouts};
use crate::support::git::{assert_unchanged, sh, snapshot};
use crate::support::soon;

const TEST: &str = "checkouts::kills::a_host_that_is_killed_at_seeded_moments_loses_nothing";
/// Makes this test's program the host that is killed.
const ORDERS: &str = "CHECKOUT_TO_CHURN";

#[tokio::test]
async fn a_host_that_is_killed_at_seeded_moments_loses_nothing() {
    if let Ok(orders) = std::env::var(ORDERS) {
        return churn(serde_json::from_str(&orders).unwrap()).await;
    }
    let host = Host::new();
    let site = host.site_with_submodules();
    sh(
        &host.path("site"),
        "mkdir many; seq 200 | split -l 1 - many/; git add -A; git commit -qm many",
    );
    let mut random = StdRng::seed_from_u64(15);

    for _ in 0..6 {
        let _ = std::fs::remove_dir_all(host.path("state"));
        kill_after(&host, &site, random.random_range(1..12)).await;
        host.create("one", &site).await;
        let script = "git fsck; git status --short; ls many | wc -l; cat lib/inner/README";
        assert_eq!(host.agent("one", script).await.trim(), "200\nhello");
    }

    host.agent("one", WORK).await;
    let work = snapshot(&host.work("one"));
    for _ in 0..20 {
        // A second kill meets what the first one left.
        for _ in 0..random.random_range(1..3) {
            kill_after(&host, &site, random.random_range(1..24)).await;
        }
        if random.random() {
            host.at("one").pack().await.unwrap();
        }
        host.at("one").restore().await.unwrap();
        assert_unchanged(&host.work("one"), &work);
        if random.random() {
            host.at("one").pack().await.unwrap();
        }
    }
    host.at("one").restore().await.unwrap();
    host.agent("one", "chmod 700 closed").await;
}

async fn churn((state, work, source, mark): (PathBuf, PathBuf, Source, Mark)) {
    let checkout = checkouts(&state, mark).at(&work);
    loop {
        checkout.create(&source, "beehive/bee/one", "bee").await.unwrap();
        checkout.pack().await.unwrap();
    }
}

/// Starts a host, and kills it when the state folder has been seen to change `changes` times.
async fn kill_after(host: &Host, source: &Source, changes: u32) {
    let mark = Mark::random();
    let state = host.path("state");
    let orders = serde_json::to_string(&(&state, host.work("one"), source, mark)).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut child =
        command.args(["--exact", TEST]).env(ORDERS, orders).stdout(Stdio::null()).spawn().unwrap();
    let watch = async {
        for _ in 0..changes {
            let before = names(&state, 3);
            while names(&state, 3) == before {
                assert!(child.try_wait().unwrap().is_none(), "the host failed by itself");
                tokio::task::yield_now().await;
            }
        }
    };
    soon("the changes", watch).await;
    child.kill().unwrap();
    child.wait().unwrap();
    // As the next host does before it starts anything.
    sweep(mark).await.unwrap();
}

/// The paths in `folder`, down to `depth`.
fn names(folder: &Path, depth: u32) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let with_inner = |path: PathBuf| {
        let inner = if depth > 1 { names(&path, depth - 1) } else { Vec::new() };
        inner.into_iter().chain([path])
    };
    entries.flat_map(with_inner).collect()
}
