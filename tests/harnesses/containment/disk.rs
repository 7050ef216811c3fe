//! A real harness's shell fills a small disk, which the state folder is on.

use std::io::Write;

use beehive::provider::loopback::Answer;
use nix::mount::{MntFlags, umount2};
use nix::sys::stat::Mode;

use super::bench;
use super::machine::raise_loopback;
use super::system::cover;
use crate::support::{Computer, soon};
use crate::{assert_has, with_each_harness};

async fn a_tool_that_fills_the_disk_fails_only_its_turn(harness: &str) {
    let mut computer = Computer::blank();
    raise_loopback(&computer).await;
    let disk = computer.path("disk");
    std::fs::create_dir(&disk).unwrap();
    cover(&disk, "size=384m");
    computer.env.push(("BEEHIVE_HOME", disk.join("state").into()));
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    computer.ok(&["agent", "start", "bee"]).await;
    computer.start_agent("hog", "r", &["--permissions", "allow"]).await;

    // The other agent is in the middle of a tool, which reads a pipe.
    let pipe = computer.path("work/pipe");
    nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    provider.once(Answer::Shell("cat pipe".into()));
    let filling = async {
        let open = tokio::task::spawn_blocking(|| std::fs::File::options().write(true).open(pipe));
        let _waiting = soon("the other agent's tool", open).await.unwrap().unwrap();
        // What it writes in its TMPDIR is removed, and what it writes in its home stays.
        for command in [
            "cat /dev/zero > $TMPDIR/filler; sleep 300",
            "while head -c 1M /dev/zero >> $HOME/filler; do sleep 0.005; done; sleep 300",
        ] {
            provider.once(Answer::Shell(command.into()));
            let ran = computer.run(&["ask", "hog", "fill"], "").await;
            assert_has!(ran.stdout + &ran.stderr, "because it was filling the disk");
        }
    };
    tokio::join!(computer.ok(&["ask", "bee", "wait"]), filling);
    computer.ok(&["ask", "bee", "again"]).await;

    let mut filler = std::fs::File::create(disk.join("filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}
    computer.ok(&["agent", "stop", "bee"]).await;
    assert_has!(computer.ok(&["agent", "logs", "bee"]).await, "stopped, with no process left");
    computer.ok(&["service", "stop"]).await;
    umount2(&disk, MntFlags::MNT_DETACH).unwrap();
}
with_each_harness!(a_tool_that_fills_the_disk_fails_only_its_turn: apart_unprivileged);
