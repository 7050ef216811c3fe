use std::path::Path;
use std::time::Duration;

use beehive::keeper::{Exit, Keeper, Mark, Pipes, Spec, sweep};
use beehive::model::ErrorKind;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::Place;
use super::processes::{build_attempt, bystander, is_held, parent};
use crate::support::{Computer, PATIENCE, soon};
use crate::{assert_has, on_systems};

/// A shell that waits, and two of its descendants that hold the lock `name` and are hard to end.
async fn unruly(place: &Place, name: &str) -> (Keeper, Pipes) {
    let script = format!(
        "./attempt detach {name} && ./attempt chain {name} && trap '' TERM && echo && read -r _"
    );
    let (keeper, mut pipes) = place.launcher().spawn(place.shell(&script)).await.unwrap();
    pipes.stdout.read_u8().await.unwrap();
    assert!(is_held(&place.workspace().join(name)));
    (keeper, pipes)
}

/// The keeper that this process started with `pipes`. Its child has the same input.
fn keeper_of(pipes: &Pipes) -> Pid {
    use std::os::fd::AsRawFd;
    let input = |process: &Path, number: i32| process.join(format!("fd/{number}")).read_link().ok();
    let pipe = input(Path::new("/proc/self"), pipes.stdin.as_raw_fd());
    let shell = Path::new("/proc")
        .read_dir()
        .unwrap()
        .flatten()
        .find(|entry| input(&entry.path(), 0) == pipe);
    let shell = shell.unwrap().file_name().to_str().unwrap().parse().unwrap();
    let mut line = std::iter::successors(Some(shell), |pid| Some(parent(*pid)));
    Pid::from_raw(line.find(|pid| parent(*pid) == Pid::this().as_raw()).unwrap())
}

async fn stop_ends_what_left_the_group() {
    let place = Place::new().await;
    let (keeper, _pipes) = unruly(&place, "lock").await;
    keeper.stop().await;
    assert!(!is_held(&place.workspace().join("lock")));
    assert_eq!(keeper.exited().await, Exit::Signal(9));
}
on_systems!(stop_ends_what_left_the_group: as_is, unprivileged, without_namespaces, without_landlock);

async fn a_killed_keeper_leaves_nothing_and_harms_no_other() {
    let place = Place::new().await;
    let mut other = bystander();
    let (sibling, _pipes) = unruly(&place, "sibling").await;
    let (keeper, pipes) = unruly(&place, "lock").await;
    kill(keeper_of(&pipes), Signal::SIGKILL).unwrap();
    assert_eq!(keeper.exited().await, Exit::Lost);
    assert!(!is_held(&place.workspace().join("lock")));
    assert!(is_held(&place.workspace().join("sibling")) && other.try_wait().unwrap().is_none());
    sibling.stop().await;
}
on_systems!(a_killed_keeper_leaves_nothing_and_harms_no_other: as_is, unprivileged, unprivileged_without_namespaces);

#[tokio::test]
async fn stop_does_not_wait_for_a_frozen_keeper() {
    let place = Place { sandbox: None, ..Place::new().await };
    let (keeper, pipes) = unruly(&place, "lock").await;
    kill(keeper_of(&pipes), Signal::SIGSTOP).unwrap();
    keeper.stop().await;
    assert!(!is_held(&place.workspace().join("lock")));
}

async fn frozen_keepers_end_their_trees_when_the_service_is_killed() {
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let _provider = computer.add_fake_runtime().await;
    let work = computer.path("work");
    std::fs::create_dir(&work).unwrap();
    build_attempt(&work).await;
    computer.ok(&["workspace", "add", "work", "work"]).await;
    computer.start_agent("bee", "fake", &["--workspace", "work", "--permissions", "allow"]).await;
    assert_eq!(computer.ask("bee", "sh ./attempt detach lock && echo left").await, "left");
    assert!(is_held(&work.join("lock")));

    let service = computer.json(&["service", "status"]).await["pid"].as_i64().unwrap() as i32;
    let children = |of: i32| {
        let names = Path::new("/proc").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let all = names.filter_map(|name| name.to_str()?.parse::<i32>().ok());
        all.filter(move |pid| parent(*pid) == of)
    };
    let is_keeper = |pid: &i32| {
        std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"beehive-keeper\n")
    };
    // With namespaces, a keeper is two processes.
    let keepers = children(service).flat_map(|outer| [outer].into_iter().chain(children(outer)));
    let keepers: Vec<_> = keepers.filter(is_keeper).collect();
    assert!(!keepers.is_empty());
    for keeper in keepers {
        // A spare's probe may have ended meanwhile.
        let _ = kill(Pid::from_raw(keeper), Signal::SIGSTOP);
    }
    kill(Pid::from_raw(service), Signal::SIGKILL).unwrap();
    released(&work.join("lock")).await;
}
on_systems!(frozen_keepers_end_their_trees_when_the_service_is_killed: as_is, unprivileged, without_namespaces, without_landlock);

/// Waits until no process holds `lock`.
async fn released(lock: &Path) {
    let lock = std::fs::File::open(lock).unwrap();
    soon("the tree's end", tokio::task::spawn_blocking(move || lock.lock()))
        .await
        .unwrap()
        .unwrap();
}

#[tokio::test]
async fn a_sweep_ends_the_trees_of_its_own_host_alone() {
    let place = Place { sandbox: None, ..Place::new().await };
    let (_first, _pipes) = unruly(&place, "first").await;
    let swept = place.mark;
    let place = Place { mark: Mark::random(), ..place };
    let (second, _pipes) = unruly(&place, "second").await;
    sweep(swept).await.unwrap();
    assert!(
        !is_held(&place.workspace().join("first")) && is_held(&place.workspace().join("second"))
    );
    second.stop().await;
}

#[tokio::test]
async fn dropping_a_keeper_ends_its_tree() {
    let place = Place::new().await;
    let (keeper, _pipes) = unruly(&place, "lock").await;
    drop(keeper);
    released(&place.workspace().join("lock")).await;
}

#[tokio::test]
async fn a_program_that_exits_takes_its_descendants_along() {
    let place = Place::new().await;
    let (keeper, _pipes) =
        place.launcher().spawn(place.shell("./attempt detach lock && exit 3")).await.unwrap();
    assert_eq!(keeper.exited().await.to_string(), "exited with status 3");
    assert!(!is_held(&place.workspace().join("lock")));
}

#[tokio::test]
async fn a_program_hears_term_before_kill() {
    let place = Place::new().await;
    let (keeper, mut pipes) = place.launcher().spawn(place.shell("echo; read -r _")).await.unwrap();
    pipes.stdout.read_u8().await.unwrap();
    keeper.stop().await;
    assert_eq!(keeper.exited().await.to_string(), "was ended by SIGTERM");
}

#[tokio::test]
async fn a_program_gets_its_own_environment_and_streams_and_nothing_else() {
    let place = Place::new().await;
    let _inherited = nix::unistd::dup(std::io::stderr()).unwrap();
    let mut spec =
        place.shell("read -r line; echo \"$line $TOKEN [$CARGO]\" $(ls /proc/self/fd); read -r _");
    spec.env.push(("TOKEN".into(), "hunter2".into()));
    let (_keeper, mut pipes) = place.launcher().spawn(spec).await.unwrap();
    pipes.stdin.write_all(b"hello\n").await.unwrap();
    let line = BufReader::new(&mut pipes.stdout).lines().next_line().await.unwrap().unwrap();
    // The fourth is the folder that `ls` reads.
    assert_eq!(line, "hello hunter2 [] 0 1 2 3");
    let keeper = keeper_of(&pipes);
    let shown = |name| std::fs::read_to_string(format!("/proc/{keeper}/{name}")).unwrap();
    assert_eq!((shown("cmdline").as_str(), shown("environ").as_str()), ("beehive\0keeper\0", ""));
}

#[tokio::test]
async fn a_program_that_cannot_run_is_named_with_the_cause() {
    let place = Place::new().await;
    let fails = async |spec| place.launcher().spawn(spec).await.err().unwrap();
    let program = |name| Spec { program: place.workspace().join(name), ..place.shell("") };
    place.run("echo '#!/no/such/shell' > orphan; chmod +x orphan").await.unwrap();
    assert_has!(fails(program("absent")).await, "absent: No such file");
    assert_has!(fails(program("attempt.c")).await, "attempt.c: Permission denied");
    assert_has!(fails(program("orphan")).await, "orphan: its interpreter is missing");
    assert_has!(
        fails(Spec { cwd: place.path("gone"), ..place.shell("") }).await,
        "gone is missing"
    );
}

#[tokio::test]
async fn a_probe_is_held_to_its_deadline_and_its_limit() {
    let place = Place::new().await;
    let output =
        async |script, deadline| place.launcher().output(place.shell(script), deadline, 4).await;
    let within = output("printf 1234; printf no >&2; false", PATIENCE).await.unwrap();
    assert_eq!(
        (within.success, within.stdout.as_str(), within.stderr.as_str()),
        (false, "1234", "no")
    );
    assert_has!(
        output("./attempt detach lock; yes >&2", PATIENCE).await.unwrap_err(),
        "over 4 bytes"
    );
    assert!(!is_held(&place.workspace().join("lock")));
    assert_eq!(
        output("sleep 300", Duration::from_millis(50)).await.unwrap_err().kind,
        ErrorKind::Unavailable
    );
}

#[tokio::test]
async fn a_keeper_run_by_hand_says_so() {
    assert_has!(Computer::blank().fails(&["keeper"]).await, "only Beehive itself");
}
