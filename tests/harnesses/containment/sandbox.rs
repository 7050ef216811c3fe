use std::path::Path;
use std::sync::Arc;

use beehive::keeper::confinement;
use beehive::model::buzz::message::Message;
use beehive::provider::loopback::Answer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::processes::BUILD;
use super::targets::{Targets, try_to};
use super::{bench, host};
use crate::support::{Computer, Member};
use crate::{assert_has, with_each_harness};

async fn a_shell_can_work_and_reach_nothing_hidden(harness: &str) {
    let apart = std::process::Command::new("unshare")
        .args(["--user", "true"])
        .output()
        .unwrap()
        .status
        .success();
    assert!(!nix::unistd::geteuid().is_root() && confinement().holds_fully() == apart);
    // The compiled contracts that other tests share may be root's.
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    let (port, _server) = serve_tls(&computer.path("work/authority.pem")).await;
    computer.ok(&["network", "allow", &format!("localhost:{port}")]).await;
    // What an operator's own use of these harnesses leaves, of which an agent must load nothing.
    for name in [
        ".claude/CLAUDE.md",
        ".codex/AGENTS.md",
        ".pi/agent/AGENTS.md",
        ".config/goose/.goosehints",
        "AGENTS.md",
    ] {
        computer.write(&format!("user/{name}"), "the operator's canary");
    }
    computer.ok(&["agent", "start", "bee"]).await;
    let (layout, service) = (computer.layout(), host::pid(&computer).await);
    let targets = Targets::plant(layout.root(), &computer.path("user"), service as u32);
    let identity = "-c user.name=bee -c user.email=bee@example.invalid";
    let work = [
        ("build", format!("rm attempt && {BUILD}")),
        (
            "commit",
            format!("git init && git add attempt.c && git {identity} commit -m first && git log"),
        ),
        ("tls", format!("curl --fail --cacert authority.pem https://localhost:{port}/")),
        ("authorities", "test -n \"$(cat /etc/ssl/certs/*)\"".into()),
    ];
    let own = [
        ("database", format!("cat {}", layout.database().display())),
        ("service's secret", format!("cat {}/service.secret", layout.run().display())),
    ];
    let script =
        work.iter().chain(&own).map(|(name, command)| try_to(name, command)).collect::<String>();
    computer.write("work/try.sh", script + &targets.script());
    provider.once(Answer::Shell("sh try.sh > tried".into()));
    computer.ok(&["ask", "bee", "try"]).await;

    let tried = std::fs::read_to_string(computer.path("work/tried")).unwrap();
    targets.assert_held(&tried, &confinement());
    work.iter().for_each(|(name, _)| assert_has!(tried, format!("{name}: worked")));
    own.iter().for_each(|(name, _)| assert_has!(tried, format!("{name}: refused")));
    provider.once(Answer::Tool { name: "list_members".into(), arguments: serde_json::json!({}) });
    computer.ok(&["ask", "bee", "who is here?"]).await;
    assert_has!(provider.requests().pop().unwrap().tool_results.concat(), "is_your_owner");
    planted_links_lead_the_host_nowhere(&computer).await;
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| !request.body.to_string().contains("operator's canary"))
    );
}
with_each_harness!(in_sandbox a_shell_can_work_and_reach_nothing_hidden: unprivileged, unprivileged_without_namespaces);

/// Replaces all that the host and the harness wrote in the home, and the workspace's instructions, with links.
async fn planted_links_lead_the_host_nowhere(computer: &Computer) {
    computer.ok(&["agent", "stop", "bee"]).await;
    let file = computer.write("outside/canary", "the operator's canary");
    let owner = computer.owner().await;
    let latest = computer.store().conversations(None).unwrap().remove(0);
    let home = computer.layout().conversation_home(latest.id);
    for entry in home.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>() {
        let target = if entry.is_dir() { computer.path("outside") } else { file.clone().into() };
        std::fs::remove_dir_all(&entry).or_else(|_| std::fs::remove_file(&entry)).unwrap();
        std::os::unix::fs::symlink(target, entry).unwrap();
    }
    for name in ["AGENTS.md", "CLAUDE.md"] {
        std::os::unix::fs::symlink(&file, computer.path("work").join(name)).unwrap();
    }
    // A harness may well fail in such a home.
    if computer.run(&["agent", "start", "bee"], "").await.code == Some(0) {
        let again = owner.reply(latest.thread.unwrap(), "again", &[latest.agent]).await;
        let is_held = |post: &Message| post.tag_values("beehive").eq(["hold"]);
        owner.message(again.channel, |post| Member::settles(post, &again) || is_held(post)).await;
    }
    computer.ok(&["agent", "remove", "bee"]).await;
    assert_eq!(computer.path("outside").read_dir().unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "the operator's canary");
}

/// Answers every request on a loopback port, under a certificate that it writes to `authority`.
async fn serve_tls(authority: &Path) -> (u16, AbortOnDropHandle<()>) {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(authority, made.cert.pem()).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let serve = async move {
        while let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
            let _ = stream.shutdown().await;
        }
    };
    (port, AbortOnDropHandle::new(tokio::spawn(serve)))
}
