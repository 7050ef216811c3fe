use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use beehive::keeper::{Confinement, confinement, exposes};
use beehive::store::Layout;
use beehive::store::files::write_private;
use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

use super::Place;
use super::processes::{BUILD, bystander};
use super::targets::{Targets, try_to};
use crate::{assert_has, on_systems};

async fn what_is_hidden_is_refused() {
    let place = Place::new().await;
    let host = bystander();
    let targets = Targets::plant(&place.path("state"), &place.path("user"), host.id().unwrap());
    targets.assert_held(&place.run(&targets.script()).await.unwrap(), &confinement());

    // The refusals are the sandbox's: outside it, only the system's own guards say no.
    let open = Place { sandbox: None, ..place }.run(&targets.script()).await.unwrap();
    for attempt in targets
        .attempts
        .iter()
        .filter(|one| !one.name.ends_with("'s memory") && !one.name.ends_with("keyring"))
    {
        assert_has!(open, format!("{}: worked", attempt.name));
    }
}
on_systems!(in_sandbox what_is_hidden_is_refused: as_is, unprivileged, without_namespaces, unprivileged_without_namespaces);

async fn ordinary_work_goes_on() {
    let mut place = Place::new().await;
    write_private(&place.path("state/run/spare"), b"").unwrap();
    let tools = place.path("state/run/tools");
    let _listener = UnixListener::bind(&tools).unwrap();
    place.grants().sockets.push(tools.clone());
    let mut work = vec![
        ("build", format!("rm attempt && {BUILD}")),
        ("move between folders", "mkdir a b && : > a/x && ln a/x b/y && mv a b".into()),
        ("use the temporary folder", "echo > \"$(mktemp)\"".into()),
        (
            "use devices",
            "head -c1 /dev/urandom /dev/zero > /dev/null && echo | cat /dev/stdin".into(),
        ),
        ("look up a name", "getent hosts localhost && id".into()),
        ("see itself", "cat /proc/self/status /proc/cpuinfo".into()),
        ("signal its own", "sleep 300 & kill $!".into()),
        ("set its own limits", "ulimit -n 100".into()),
        ("serve itself", "./attempt serve own".into()),
        ("reach its tools", format!("./attempt connect {}", tools.display())),
    ];
    if confinement().holds_fully() {
        work.push(("open a terminal", "./attempt terminal".into()));
        work.push(("share memory", "echo > /dev/shm/own".into()));
        work.push(("write a fixed /tmp", "echo > /tmp/own".into()));
    }
    let output = place
        .run(&work.iter().map(|(name, command)| try_to(name, command)).collect::<String>())
        .await
        .unwrap();
    for (name, _) in work {
        assert_has!(output, format!("{name}: worked"));
    }
}
on_systems!(in_sandbox ordinary_work_goes_on: as_is, unprivileged, without_namespaces, unprivileged_without_namespaces);

async fn the_state_folder_stays_hidden_under_a_readable_one() {
    let mut place = Place::new().await;
    for name in ["state/secrets/canary", "state/harnesses/tool", "user/notes"] {
        write_private(&place.path(name), b"canary").unwrap();
    }
    place.grants().read = vec![place.path(""), place.path("state/harnesses")];
    let script = [
        try_to("read", "cat ../../secrets/canary"),
        try_to("list", "ls ../../secrets"),
        try_to("beside", "cat ../../../user/notes"),
        try_to("change", "echo >> ../../../user/notes"),
        try_to("inside", "cat ../../harnesses/tool && echo > own"),
    ];
    let output = place.run(&script.concat()).await.unwrap();
    assert_has!(
        output,
        "read: refused",
        "list: refused",
        "change: refused",
        "beside: worked",
        "inside: worked"
    );
}
on_systems!(in_sandbox the_state_folder_stays_hidden_under_a_readable_one: as_is, unprivileged, unprivileged_without_namespaces);

async fn even_root_has_no_capability() {
    let place = Place::new().await;
    let status = place.run("cat /proc/self/status").await.unwrap();
    let powerless =
        status.contains("CapPrm:\t0000000000000000") && status.contains("NoNewPrivs:\t1");
    assert!(powerless, "{status}");
}
on_systems!(in_sandbox even_root_has_no_capability: as_is, without_namespaces);

async fn a_readable_file_is_reached_through_its_links() {
    let mut place = Place::new().await;
    write_private(&place.path("run/resolver/resolv.conf"), b"nameserver").unwrap();
    write_private(&place.path("run/resolver/key"), b"canary").unwrap();
    symlink("../run", place.path("user/var")).unwrap();
    symlink("var/resolver/resolv.conf", place.path("user/resolv.conf")).unwrap();
    place.grants().read = vec![place.path("user/resolv.conf"), place.path("missing")];
    let script = "cat ../../../user/resolv.conf\n".to_owned()
        + &try_to("beside", "cat ../../../run/resolver/key");
    assert_has!(place.run(&script).await.unwrap(), "nameserver", "beside: refused");
}
on_systems!(in_sandbox a_readable_file_is_reached_through_its_links: as_is, without_namespaces);

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_grant_that_would_expose_something_is_refused() {
    crate::support::require_sandbox();
    let mut place = Place::new().await;
    write_private(&place.path("state/secrets/canary"), b"canary").unwrap();
    symlink(place.path("state/secrets"), place.path("user/to-secrets")).unwrap();
    symlink(place.path("user"), place.workspace().join("to-home")).unwrap();
    let granted = place.grants().clone();
    for (write, path, why) in [
        (true, place.path(""), "expose the state folder"),
        (false, place.path("state"), "expose the state folder"),
        (false, place.path("user/to-secrets"), "a link leads it"),
        (true, place.workspace().join("to-home"), "a link leads it"),
    ] {
        let grants = place.sandbox.insert(granted.clone());
        if write { &mut grants.write } else { &mut grants.read }.push(path);
        assert_has!(place.run("true").await.unwrap_err().message, why);
    }
}

#[tokio::test]
async fn a_path_exposes_the_state_folder_from_above_or_within() {
    let place = Place::new().await;
    symlink(place.path("state"), place.path("user/link")).unwrap();
    let layout = Layout::at(&place.path("state")).unwrap();
    for name in ["", "state", "state/homes", "user/..", "user/link", "user/link/not/made"] {
        assert!(exposes(&place.path(name), &layout), "{name}");
    }
    for name in ["user", "state-of-the-art", "state/../user"] {
        assert!(!exposes(&place.path(name), &layout), "{name}");
    }
}

/// The tests above ask as much as `confinement` claims, so it must claim all that the system offers.
async fn the_claim_matches_the_system() {
    let is_skipped_in_vain = cfg!(no_sandbox) && confinement().is_on();
    assert!(!is_skipped_in_vain, "the tests were built with no sandbox: run `touch host/build.rs`");
    let mut unshare = std::process::Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "true"]);
    let namespaces = unshare.output().unwrap().status.success();
    let place = Place::new().await;
    let first = place.run("cat /proc/1/comm").await.unwrap();
    let filtered = place.run("cat /proc/self/status").await.unwrap().contains("NoNewPrivs:\t1");
    match confinement() {
        Confinement::Full => assert!(first == "beehive-keeper\n" && filtered),
        Confinement::Partial(why) => {
            assert!(filtered && (!namespaces || why.contains("6.12")), "{why}")
        }
        Confinement::None(_) => {
            let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            assert!(rules.handle_access(AccessFs::Refer).is_err());
        }
    }
}
on_systems!(the_claim_matches_the_system: as_is, unprivileged, without_namespaces, without_landlock);

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_sign_in_has_the_terminal_but_cannot_type_into_it() {
    crate::support::require_sandbox();
    const ON_A_TERMINAL: &str = "BEEHIVE_TEST_TERMINAL";
    if std::env::var_os(ON_A_TERMINAL).is_none() {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut again = std::process::Command::new("setsid");
        again
            .args(["--ctty", "--wait"])
            .arg(std::env::current_exe().unwrap())
            .args(["--nocapture", "a_sign_in_has"]);
        nix::unistd::write(&terminal.master, b"the-code\n").unwrap();
        let output = again.env(ON_A_TERMINAL, "1").stdin(terminal.slave).output().unwrap();
        let output = String::from_utf8_lossy(&output.stdout);
        assert!(output.contains("type: refused"), "{output}");
        return assert_has!(output, "got the-code", " 1 passed");
    }
    let place = Place::new().await;
    let script =
        "read -r code < /dev/tty; echo got $code\n".to_owned() + &try_to("type", "./attempt type");
    assert!(place.launcher().interactive(place.shell(&script)).await.unwrap().success());
}
