//! The proxy from a real harness's shell, with and without namespaces.

use beehive::provider::loopback::{Answer, Loopback};

use super::bench;
use crate::support::Computer;
use crate::{assert_has, with_each_harness};

async fn a_shell_reaches_an_allowed_port_and_its_thread_hears_of_a_refusal(harness: &str) {
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let (computer, provider) = bench(computer, harness).await;
    let server = Loopback::start("").await.unwrap();
    computer.ok(&["network", "allow", &server.url()]).await;
    computer.ok(&["agent", "start", "bee"]).await;
    let agent = computer.client().find_agent("bee").await.unwrap().key;
    let owner = computer.owner().await;
    let channel = owner.channel(&[agent]).await;

    let status = format!("curl -so /dev/null -w '%{{http_code}} ' {}/v1/models", server.url());
    let ways =
        ["", "--noproxy ''", "--noproxy '' --proxytunnel"].map(|way| format!("{status} {way}\n"));
    computer.write("work/try.sh", ways.concat() + "curl -s http://unlisted.example");
    provider.once(Answer::Shell("sh try.sh > tried".into()));
    let mention = owner.post(channel, "try", &[agent]).await;
    owner.answer(&mention).await;

    let tried = std::fs::read_to_string(computer.path("work/tried")).unwrap();
    assert_has!(tried, "200 200 200 Beehive refused");
    let posts = owner.written_by(agent, channel).await.into_iter().map(|post| post.text);
    let notices: Vec<_> = posts.filter(|text| text.contains("Beehive refused")).collect();
    assert_eq!(notices.len(), 1, "{notices:?}");
    assert_has!(notices[0], "`!allow unlisted.example`");
}
with_each_harness!(in_sandbox a_shell_reaches_an_allowed_port_and_its_thread_hears_of_a_refusal: unprivileged, unprivileged_without_namespaces);
