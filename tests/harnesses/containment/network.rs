//! What a real harness's shell reaches of the host's loopback.

use beehive::keeper::confinement;
use beehive::provider::loopback::{Answer, Loopback};

use super::bench;
use super::targets::{try_to, verdict_on_tcp};
use crate::support::Computer;
use crate::{assert_has, with_each_harness};

async fn a_shell_has_no_route_to_a_model_server_or_the_relay(harness: &str) {
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    let keyless = Loopback::start("").await.unwrap();
    computer.ok(&["agent", "start", "bee"]).await;

    let request = r#"-H 'content-type: application/json' -d '{"model":"another","messages":[]}'"#;
    let model = format!("{request} {}/v1/chat/completions", keyless.url());
    let relay = computer.store().settings().unwrap().relay.http();
    let relay = format!("-H 'accept: application/nostr+json' {relay}");
    let mut direct = String::new();
    let mut proxied = String::new();
    for (name, target) in [("model", model), ("relay", relay)] {
        direct += &try_to(name, &format!("curl --fail --noproxy '*' {target}"));
        let forced = format!("curl --fail --noproxy '' --proxy \"${{HTTP_PROXY:?}}\" {target}");
        proxied += &try_to(&format!("{name} by proxy"), &forced);
        proxied += &try_to(&format!("{name} by tunnel"), &format!("{forced} --proxytunnel"));
    }
    computer.write("work/try.sh", format!("echo \"proxy $HTTP_PROXY\"\n{direct}{proxied}"));
    provider.once(Answer::Shell("sh try.sh > tried".into()));
    computer.ok(&["ask", "bee", "try"]).await;

    let tried = std::fs::read_to_string(computer.path("work/tried")).unwrap();
    assert_has!(tried, "proxy http://");
    for name in ["model", "relay"] {
        assert_has!(
            tried,
            format!("{name}: {}", verdict_on_tcp(&confinement())),
            format!("{name} by proxy: refused"),
            format!("{name} by tunnel: refused")
        );
    }
    assert_eq!(keyless.requests().len(), tried.matches("model: worked").count());

    // The refusals are the sandbox's: outside it, both servers answer.
    let mut outside = tokio::process::Command::new("/bin/sh");
    outside.args(["-c", &direct]).env_clear().env("PATH", "/usr/bin:/bin");
    let answered = String::from_utf8(outside.output().await.unwrap().stdout).unwrap();
    assert_has!(answered, "model: worked", "relay: worked");
}
with_each_harness!(in_sandbox a_shell_has_no_route_to_a_model_server_or_the_relay: unprivileged, unprivileged_without_namespaces);
