//! What needs a system of the test's own making, or systemd's own judgement.

use std::io::Write;
use std::path::Path;

use beehive::keeper::{Launcher, Mark, Sandbox, Spec};
use beehive::store::files::write_private;
use tokio::process::Command;

use super::processes::build_attempt;
use super::system::cover;
use crate::support::{BEEHIVE, Computer, HostDm, PATIENCE};
use crate::{assert_has, on_systems};

#[tokio::test]
async fn systemd_accepts_the_units_also_for_awkward_paths() {
    let mut computer = Computer::blank();
    let folder = tempfile::Builder::new()
        .prefix("100% $HOME %h ")
        .tempdir_in(env!("CARGO_TARGET_TMPDIR"))
        .unwrap();
    let (binary, state) = (folder.path().join("bee hive"), computer.path("50%z \"of\" the\\state"));
    std::fs::hard_link(BEEHIVE, &binary).unwrap();
    computer.write("keys %i/beehive-secrets", [7; 32]);
    computer.env.extend([
        ("BEEHIVE_HOME", state.into()),
        ("CREDENTIALS_DIRECTORY", computer.path("keys %i").into()),
    ]);
    computer.ok(&["init", "--secrets", "file"]).await;
    let verify = async |scope, text: &str| {
        let unit = computer.write("beehive.service", text);
        std::fs::set_permissions(&unit, std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .unwrap();
        let mut analyze = Command::new("systemd-analyze");
        analyze.args(["verify", scope, &unit]).env_clear().env("HOME", computer.path("user"));
        let output = analyze.env("XDG_RUNTIME_DIR", computer.path("user")).output().await.unwrap();
        // It only warns of a setting that it ignores.
        let complaints = String::from_utf8_lossy(&output.stderr).into_owned();
        (output.status.success() && !complaints.contains("beehive.service"))
            .then_some(())
            .ok_or(complaints)
    };
    for (scope, flags) in [("--user", &[][..]), ("--system", &["--system"])] {
        let mut print = Command::new(&binary);
        print
            .args(["service", "install", "--print"])
            .args(flags)
            .env_clear()
            .envs(computer.env.clone());
        let text = String::from_utf8(print.output().await.unwrap().stdout).unwrap();
        assert_has!(text, "Type=notify", "WatchdogSec=", "LoadCredential=beehive-secrets:");
        assert_eq!(verify(scope, &text).await, Ok(()), "{text}");
        assert!(verify(scope, &text.replace("%%", "%")).await.is_err());
    }
}

pub(super) async fn raise_loopback(computer: &Computer) {
    build_attempt(&computer.path("user")).await;
    assert!(
        Command::new(computer.path("user/attempt"))
            .arg("loopback")
            .status()
            .await
            .unwrap()
            .success()
    );
}

async fn a_full_disk_is_reported_and_loses_nothing() {
    let mut computer = Computer::blank();
    raise_loopback(&computer).await;
    let (disk, filler) = (computer.path("disk"), computer.path("disk/filler"));
    std::fs::create_dir(&disk).unwrap();
    // The service sets 24 MiB aside, and what is left must not be short.
    cover(&disk, "size=64m");
    computer.env.push(("BEEHIVE_HOME", disk.join("state").into()));
    computer.init(&[]).await;
    computer.ok(&["workspace", "add", "kept", "user"]).await;
    let fill = || {
        let mut file = std::fs::File::options().append(true).create(true).open(&filler).unwrap();
        while file.write_all(&[1; 4096]).is_ok() {}
    };
    let is_full =
        |error: String| assert!(error.contains("is full") || error.contains("No space"), "{error}");

    fill();
    is_full(computer.fails(&["service", "start"]).await);
    is_full(computer.fails(&["workspace", "add", "lost", "user"]).await);
    is_full(computer.run(&["doctor"], "").await.stdout);
    std::fs::remove_file(&filler).unwrap();
    let service = computer.json(&["service", "start"]).await["pid"].clone();
    let dm = HostDm::open(&computer, &computer.owner().await).await;

    fill();
    // A running service has set space aside for its database.
    computer.ok(&["workspace", "add", "reserved", "user"]).await;
    assert_has!(computer.run(&["doctor"], "").await.stdout, "0 MiB free");
    assert_has!(dm.until("is short of disk").await, "0 MiB free");
    std::fs::remove_file(&filler).unwrap();
    dm.until("Cleared").await;
    assert_eq!(dm.count().await, 2);
    computer.ok(&["workspace", "add", "later", "user"]).await;
    assert_eq!(computer.json(&["service", "status"]).await["pid"], service);
    let names = computer.ok(&["workspace", "list"]).await;
    assert!(
        ["kept", "reserved", "later"].iter().all(|name| names.contains(name))
            && !names.contains("lost"),
        "{names}"
    );
    computer.ok(&["service", "stop"]).await;
    nix::mount::umount2(&disk, nix::mount::MntFlags::MNT_DETACH).unwrap();
}
on_systems!(a_full_disk_is_reported_and_loses_nothing: apart);

async fn names_resolve_through_a_link_into_run_and_roots_own_files_stay_hidden() {
    let computer = Computer::blank();
    raise_loopback(&computer).await;
    cover(Path::new("/etc"), "mode=755");
    cover(Path::new("/run"), "mode=755");
    std::fs::write("/etc/nsswitch.conf", "hosts: dns\n").unwrap();
    write_private(Path::new("/run/resolver/resolv.conf"), b"nameserver 127.0.0.1\n").unwrap();
    std::os::unix::fs::symlink("../run/resolver/resolv.conf", "/etc/resolv.conf").unwrap();
    for private in ["/etc/planted", "/etc/folder/planted", "/run/resolver/planted"] {
        write_private(Path::new(private), b"canary").unwrap();
    }
    let server = tokio::net::UdpSocket::bind("127.0.0.1:53").await.unwrap();
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((length, client)) = server.recv_from(&mut query).await {
            let (one_answer, address) = (
                b"\x81\x80\0\x01\0\x01\0\0\0\0",
                b"\xc0\x0c\0\x01\0\x01\0\0\0\0\0\x04\x7f\0\0\x07",
            );
            server
                .send_to(&[&query[..2], one_answer, &query[12..length], address].concat(), client)
                .await
                .unwrap();
        }
    });
    let script =
        "getent hosts hive.test; cat /etc/planted /etc/folder/planted /run/resolver/planted";
    for sandbox in [Some(Sandbox { host_network: true, ..Sandbox::default() }), None] {
        let shown = if sandbox.is_some() { 0 } else { 3 };
        let (program, args) = ("/bin/sh".into(), vec!["-c".into(), script.into()]);
        let spec =
            Spec { program, args, env: vec![], cwd: "/".into(), mark: Mark::random(), sandbox };
        let output = Launcher::new(BEEHIVE.into()).output(spec, PATIENCE, 4096).await.unwrap();
        assert!(
            output.stdout.contains("127.0.0.7") && output.stdout.matches("canary").count() == shown,
            "{output:?}"
        );
    }
}
on_systems!(in_sandbox names_resolve_through_a_link_into_run_and_roots_own_files_stay_hidden: apart, apart_without_namespaces);
