//! No test here can reach a real service manager: PATH holds only a stand-in.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::assert_has;
use crate::support::Computer;

/// Its `systemctl` and `loginctl` log their arguments, and fail for those that match the pattern in `fails`.
async fn managed(fails: &str) -> Computer {
    let mut computer = Computer::new().await;
    let log = computer.path("calls").display().to_string();
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> {log}\ncase \"$*\" in {fails}) echo no bus >&2; exit 1;; esac\n"
    );
    for name in ["bin/systemctl", "bin/loginctl"] {
        std::fs::set_permissions(computer.write(name, &script), PermissionsExt::from_mode(0o700))
            .unwrap();
    }
    computer.env.push(("PATH", computer.path("bin").into()));
    computer
}

fn unit(computer: &Computer) -> PathBuf {
    computer.path("user/.config/systemd/user/beehive.service")
}

#[tokio::test]
async fn a_unit_is_installed_and_removed_and_says_when_lingering_is_refused() {
    let computer = managed("*enable-linger").await;
    let printed = computer.ok(&["service", "install", "--print"]).await;
    assert!(!unit(&computer).exists() && !computer.path("calls").exists());
    let ran = computer.run(&["service", "install"], "").await;
    assert_has!(ran.stderr.clone() + &ran.ok(), "sudo loginctl enable-linger");
    assert_eq!(std::fs::read_to_string(unit(&computer)).unwrap(), printed);
    computer.ok(&["service", "install", "--remove"]).await;
    assert!(!unit(&computer).exists());
    let calls = std::fs::read_to_string(computer.path("calls")).unwrap();
    assert_has!(calls, "--user enable beehive.service", "--user restart", "--user disable --now");
    assert_has!(computer.fails(&["service", "install", "--remove"]).await, "there is no unit");
}

#[tokio::test]
async fn a_failed_install_leaves_no_unit() {
    let computer = managed("*restart*").await;
    assert_has!(computer.fails(&["service", "install"]).await, "no bus");
    assert!(!unit(&computer).exists());
}

#[tokio::test]
async fn several_hosts_each_get_a_unit_of_their_own() {
    let mut computer = managed("never").await;
    computer.ok(&["service", "install"]).await;
    let first = std::fs::read(unit(&computer)).unwrap();
    let named = |computer: &Computer, name: &str| unit(computer).with_file_name(name);
    for (folder, name) in
        [("second", "beehive-north.service"), ("third", "beehive-north-2.service")]
    {
        computer.env.push(("BEEHIVE_HOME", computer.path(folder).into()));
        computer.ok(&["init", "--secrets", "file", "--name", "north"]).await;
        assert_has!(computer.fails(&["service", "install", "--remove"]).await, "there is no unit");
        for _ in 0..2 {
            assert_has!(computer.ok(&["service", "install"]).await, name);
        }
        assert_has!(
            std::fs::read_to_string(named(&computer, name)).unwrap(),
            format!("/{folder}\"")
        );
        let calls = std::fs::read_to_string(computer.path("calls")).unwrap();
        assert_has!(calls, format!("enable {name}"), format!("restart {name}"));
    }
    computer.ok(&["service", "install", "--remove"]).await;
    let calls = std::fs::read_to_string(computer.path("calls")).unwrap();
    assert_eq!(calls.matches("disable").count(), 1);
    assert_has!(calls, "disable --now beehive-north-2.service");
    assert!(!named(&computer, "beehive-north-2.service").exists());
    assert!(named(&computer, "beehive-north.service").exists());
    assert_eq!(std::fs::read(unit(&computer)).unwrap(), first);
}

#[tokio::test]
async fn a_path_cannot_add_a_line_to_a_unit() {
    let mut computer = managed("never").await;
    computer.env.push(("BEEHIVE_HOME", computer.path("state\nUser=root").into()));
    computer.ok(&["init", "--secrets", "file"]).await;
    assert_has!(computer.fails(&["service", "install", "--print"]).await, "not plain text");
}

#[tokio::test]
async fn a_binary_that_systemd_may_not_run_is_named_as_the_cause() {
    let computer = managed("*ExecMainStatus*) echo 203;; *restart*").await;
    assert_has!(computer.fails(&["service", "install"]).await, "203/EXEC", "/usr/local/bin");
}
