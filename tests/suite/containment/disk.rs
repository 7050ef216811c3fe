//! The limit on what a tree writes. A disk that fills is in `tests/harnesses`.

use beehive::keeper::{Exit, confinement, lacks_namespaces};

use super::Place;
use super::targets::try_to;
use crate::support::{Computer, soon};
use crate::{assert_has, on_systems};

const LIMIT: u64 = 8 << 20;

/// Writes a MiB at a time to `target`, until it is ended. Should that never happen, it stops at 1 GiB.
fn flood(target: &str) -> String {
    format!("for n in $(seq 1024)\ndo head -c 1M /dev/zero {target}\ndone\nread -r _")
}

async fn a_tree_is_ended_past_its_limit_however_it_writes() {
    let mut place = Place::new().await;
    place.grants().disk_limit = Some(LIMIT);
    for script in [
        flood(">> $TMPDIR/one"),
        flood("> ../../homes/own/file$n"),
        flood(">> dated && touch -d 2001-01-01 dated"),
        format!(
            "mkdir $TMPDIR/closed && chmod 300 $TMPDIR/closed\n{}",
            flood(">> $TMPDIR/closed/one")
        ),
        format!(
            "cd $TMPDIR\nfor n in $(seq 20)\ndo mkdir {long} && cd -P {long}\ndone\n{}",
            flood(">> deep"),
            long = "x".repeat(250),
        ),
        format!("exec 3> unnamed && rm unnamed\n{}", flood(">&3")),
    ] {
        let (keeper, _pipes) = place.launcher().spawn(place.shell(&script)).await.unwrap();
        assert_eq!(soon(&script, keeper.exited()).await, Exit::OverDiskLimit);
    }
    // What is there already does not count against the next one.
    assert_eq!(place.run("head -c 4M /dev/zero > more && echo fits").await.unwrap(), "fits\n");
}
on_systems!(a_tree_is_ended_past_its_limit_however_it_writes: as_is, unprivileged, unprivileged_without_namespaces, without_landlock);

#[tokio::test]
async fn a_tree_is_not_blamed_for_what_another_writes() {
    let mut quiet = Place::new().await;
    quiet.grants().disk_limit = Some(LIMIT);
    let waiting = quiet.shell("head -c 4M /dev/zero > own; read -r _; exit 7");
    let (bystander, pipes) = quiet.launcher().spawn(waiting).await.unwrap();

    let mut loud = Place::new().await;
    loud.grants().disk_limit = Some(8 * LIMIT);
    let (culprit, _pipes) = loud.launcher().spawn(loud.shell(&flood(">> big"))).await.unwrap();
    assert_eq!(soon("the end", culprit.exited()).await, Exit::OverDiskLimit);
    drop(pipes);
    assert_eq!(bystander.exited().await, Exit::Code(7));
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn its_own_tmp_holds_no_more_than_the_limit() {
    crate::support::require_sandbox();
    let mut place = Place::new().await;
    place.grants().disk_limit = Some(LIMIT);
    let refusal = if lacks_namespaces() { "Permission denied" } else { "No space left" };
    let output = place.run("head -c 9M /dev/zero > /tmp/beehive-test-big").await.unwrap();
    assert!(output.contains(refusal), "{output} under {}", confinement());
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn much_space_is_taken_only_by_writing_it() {
    crate::support::require_sandbox();
    let mut place = Place::new().await;
    place.grants().disk_limit = Some(4 * LIMIT);
    let script = try_to("small", "fallocate --length 4MiB small")
        + &try_to("at once", "fallocate --length 5MiB large")
        + &try_to("by libc", "fallocate --posix --length 5MiB large && test -s large");
    let output = place.run(&script).await.unwrap();
    assert_has!(output, "small: worked", "at once: refused", "by libc: worked");
}

#[tokio::test]
async fn the_operators_limit_fails_the_turn_that_passes_it() {
    let computer = Computer::new().await;
    let _provider = computer.add_fake_runtime().await;
    computer.ok(&["limit", "set", "worker-disk", "8"]).await;
    computer.start_agent("bee", "fake", &["--permissions", "allow"]).await;
    let fill = "tool; sh head -c 256M /dev/zero > $TMPDIR/big; hang";
    let ran = computer.run(&["ask", "bee", fill], "").await;
    assert_has!(ran.stdout + &ran.stderr, "past the limit `worker-disk`");
    assert_eq!(computer.ask("bee", "say still here").await, "still here");
}
