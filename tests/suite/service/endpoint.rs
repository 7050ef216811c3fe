use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixDatagram, UnixListener, UnixStream};

use super::{Hive, host};
use crate::assert_has;
use crate::containment::processes::is_held;
use crate::support::{BEEHIVE, Computer, PATIENCE};

#[tokio::test]
async fn starts_that_race_make_one_service_and_all_report_it() {
    let computer = Computer::new().await;
    assert_has!(computer.fails(&["service", "status"]).await, "stopped", "beehive service start");
    let starts = join_all([(); 4].map(|()| computer.json(&["service", "start"]))).await;
    let status = computer.json(&["service", "status"]).await;
    assert!(starts.iter().all(|start| start["pid"] == status["pid"]), "{starts:?}");
    assert_has!(computer.run(&["service", "start"], "").await.stderr, "running already");
    assert_has!(computer.fails(&["service", "run"]).await, "running already");
    assert_eq!(computer.layout().run().metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let named = async || computer.json(&["service", "status"]).await["relay_name"].is_string();
    host::until("the relay's name is known", named).await;
    let relay = computer.store().settings().unwrap().relay;
    assert_has!(
        computer.ok(&["service", "status"]).await,
        relay,
        "), connected",
        "saved",
        "loaded"
    );
}

#[tokio::test]
async fn a_service_in_the_background_keeps_no_lock_of_the_script_that_started_it() {
    let computer = Computer::new().await;
    let script = r#"flock lock "$0" service start && flock --nonblock lock true"#;
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", script, BEEHIVE]).env_clear().envs(computer.env.clone());
    let ran = shell.current_dir(computer.path("")).output().await.unwrap();
    assert!(ran.status.success(), "{ran:?}");
    assert_eq!(computer.json(&["service", "status"]).await["state"], "running");
}

#[tokio::test]
async fn status_tells_of_a_relay_that_is_down() {
    let computer = Computer::blank();
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    // Bound and never listening, so no other test can take the port.
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    computer.init(&["--relay", &format!("ws://{}", socket.local_addr().unwrap())]).await;
    computer.ok(&["service", "start"]).await;
    let down =
        async || computer.ok(&["service", "status"]).await.contains("not connected: the relay");
    host::until("the relay is reported down", down).await;
}

#[tokio::test]
async fn concurrent_stops_all_return_after_teardown() {
    let hive = Hive::new().await;
    hive.add("bee").await;
    hive.litter("bee").await;
    hive.ok(&["agent", "start", "bee"]).await;
    let lock = hive.home("bee").join("lock-1");
    assert!(is_held(&lock));
    let stop = async || {
        hive.ok(&["service", "stop"]).await;
        assert!(!is_held(&lock));
    };
    join_all([(); 5].map(|()| stop())).await;
    assert_has!(hive.fails(&["service", "status"]).await, "is stopped");
    assert_has!(hive.ok(&["service", "stop"]).await, "was not running");
}

#[tokio::test]
async fn a_service_manager_hears_of_readiness_and_life_and_term_is_a_clean_end() {
    let computer = Computer::new().await;
    let manager = UnixDatagram::bind(computer.path("notify")).unwrap();
    let mut run = computer.command(&["service", "run"]);
    let mut service = run.env("NOTIFY_SOCKET", computer.path("notify")).spawn().unwrap();
    let mut heard = Vec::new();
    while !["READY=1", "WATCHDOG=1"]
        .iter()
        .all(|word| String::from_utf8_lossy(&heard).contains(word))
    {
        heard.reserve(256);
        tokio::time::timeout(PATIENCE, manager.recv_buf(&mut heard)).await.unwrap().unwrap();
    }
    computer.ok(&["service", "status"]).await;
    kill(Pid::from_raw(service.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    assert!(service.wait().await.unwrap().success());
}

#[tokio::test]
async fn an_endpoint_that_fails_verification_is_unknown_and_never_sees_the_secret() {
    let computer = Computer::new().await;
    computer.ok(&["service", "start"]).await;
    let socket = computer.layout().run().join("service.sock");
    let aside = computer.path("aside");
    let secret = std::fs::read(computer.layout().run().join("service.secret")).unwrap();
    std::fs::rename(&socket, &aside).unwrap();
    let impostor = UnixListener::bind(&socket).unwrap();
    for verb in ["status", "stop", "start"] {
        let answer = async {
            let mut stream = impostor.accept().await.unwrap().0;
            let mut received = Vec::new();
            let frame = [&32u32.to_be_bytes()[..], &[7; 32]].concat();
            stream.write_all(&frame.repeat(2)).await.unwrap();
            let _ = stream.read_to_end(&mut received).await;
            received
        };
        let command = ["service", verb];
        let (error, received) = tokio::join!(computer.fails(&command), answer);
        assert_has!(error, "unknown");
        assert!(
            !error.contains("stopped")
                && !received.windows(secret.len()).any(|bytes| bytes == secret)
        );
    }
    std::fs::rename(&aside, &socket).unwrap();
    computer.ok(&["service", "status"]).await;
}

#[tokio::test]
async fn a_caller_without_the_secret_is_not_obeyed() {
    let computer = Computer::new().await;
    let before = computer.json(&["service", "start"]).await;
    let mut stream =
        UnixStream::connect(computer.layout().run().join("service.sock")).await.unwrap();
    let stop = serde_json::to_vec(&beehive::service::ServiceRequest::Stop).unwrap();
    for frame in [vec![1; 32], [&[2; 32][..], &stop].concat()] {
        stream
            .write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat())
            .await
            .unwrap();
    }
    stream.read_to_end(&mut Vec::new()).await.unwrap();
    assert_eq!(computer.json(&["service", "status"]).await["pid"], before["pid"]);
}

#[tokio::test]
async fn a_long_state_path_with_spaces_works() {
    let mut computer = Computer::blank();
    computer.env.push(("BEEHIVE_HOME", computer.path("a long 100% name/".repeat(20)).into()));
    computer.init(&[]).await;
    let hive = Hive::on(computer).await;
    hive.start("bee").await;
    hive.answers("bee").await;
    assert_has!(hive.ok(&["service", "stop"]).await, "Stopped");
}

#[tokio::test]
async fn workers_still_start_after_the_binary_was_replaced() {
    let hive = Hive::new().await;
    // Beside the original, since a hard link costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = folder.path().join("beehive");
    std::fs::hard_link(crate::support::BEEHIVE, &binary).unwrap();
    let mut start = tokio::process::Command::new(&binary);
    assert!(
        start
            .args(["service", "start"])
            .env_clear()
            .envs(hive.env.clone())
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    std::fs::remove_file(&binary).unwrap();
    hive.start("bee").await;
    hive.answers("bee").await;
}
