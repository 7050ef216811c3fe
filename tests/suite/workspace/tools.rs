use beehive::provider::loopback::Answer;
use beehive::relay::channels;
use serde_json::{Value, json};

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::processes::descendants;
use crate::support::{BEEHIVE, mcp};

impl Scene {
    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.owner.answer(&self.mention(&format!("call buzz {tool} {arguments}")).await).await.text
    }
}

#[tokio::test]
async fn an_agent_reads_and_writes_as_itself() {
    let scene = Scene::new(&[]).await;
    let theirs = scene.owner.post(scene.channel, "The Build is red", &[]).await;
    scene.owner.reply(theirs.thread(), "since noon", &[]).await;
    assert_has!(
        scene.call("read_thread", json!({ "message": theirs.id })).await,
        "is red",
        "since noon"
    );
    assert_has!(scene.call("list_members", json!({})).await, scene.owner.key(), r#""name":"a""#);
    let found = scene.call("search", json!({ "query": "RED build" })).await;
    assert_has!(found, theirs.id);

    let id = serde_json::from_str::<Value>(&scene.call("post", json!({ "text": "a draft" })).await)
        .unwrap()["id"]
        .take();
    scene.call("edit", json!({ "message": id, "text": "final" })).await;
    let shown = |read: String| {
        serde_json::from_str::<Vec<Value>>(&read)
            .unwrap()
            .into_iter()
            .find(|message| message["id"] == id)
    };
    let edited = shown(scene.call("read_channel", json!({})).await).unwrap();
    assert_eq!((&edited["text"], &edited["author"]["key"]), (&json!("final"), &json!(scene.agent)));
    scene.call("delete", json!({ "message": id })).await;
    assert_eq!(shown(scene.call("read_channel", json!({})).await), None);
    assert_has!(scene.call("react", json!({ "message": theirs.id, "emoji": "👍" })).await, "id");
    assert_has!(
        scene.call("delete", json!({ "message": theirs.id })).await,
        "error: ",
        "not yours"
    );
    assert_has!(scene.call("post", json!({ "txt": "a" })).await, "error: ", "schema");

    scene.call("post", json!({ "text": "mine is $token" })).await;
    let written = scene.owner.written_by(scene.agent, scene.channel).await;
    assert!(written.iter().any(|post| post.text == "mine is [token]"));

    for last in ["say once", "say NO_REPLY"] {
        assert_eq!(
            scene.computer.ask("a", &format!(r#"call buzz reply {{"text":"once"}}; {last}"#)).await,
            "once"
        );
    }
    let dm = channels::open_dm(&scene.owner.link, scene.agent).await.unwrap();
    assert_eq!(scene.owner.written_by(scene.agent, dm).await.len(), 2);
    assert_has!(scene.ask(r#"call buzz post {"text":"half"}; crash"#).await, "interrupted: ");
}

#[tokio::test]
async fn tools_work_only_for_their_own_agent_turn_and_channel() {
    let scene = Scene::new(&["--respond-to", "anyone"]).await;
    let private = channels::create_private(&scene.owner.link, "plans").await.unwrap();
    channels::add(&scene.owner.link, private, scene.agent).await.unwrap();
    let secret = scene.owner.post(private, "the secret plan", &[]).await;
    let reading = json!({ "channel": "#plans" });
    assert_has!(
        scene.call("read_channel", reading.clone()).await,
        "error: ",
        "cannot use the channel"
    );
    assert_has!(
        scene.call("read_thread", json!({ "message": secret.id })).await,
        "error: ",
        "no such message"
    );
    assert!(!scene.call("list_channels", json!({})).await.contains("plans"));

    scene.computer.ok(&["agent", "save", "a", "--reach", "all"]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    assert_has!(scene.call("read_channel", reading.clone()).await, "the secret plan");
    let strangers = scene
        .computer
        .stranger()
        .post(scene.channel, &format!("call buzz read_channel {reading}"), &[scene.agent])
        .await;
    assert_has!(scene.outcome(&strangers).await, "cannot use the channel");

    let other = scene.computer.start_agent("b", "fake", &[]).await;
    let its_own = scene.owner.channel(&[other]).await;
    let first = scene.owner.post(its_own, "socket", &[other]).await;
    let socket = scene.owner.answer(&first).await.text;
    let direct = async || {
        let socket = socket.clone();
        tokio::task::spawn_blocking(move || mcp::call(BEEHIVE, &socket, "list_channels", json!({})))
            .await
            .unwrap()
    };
    assert_has!(direct().await, "error: ", "only during a turn");
    scene.provider.once(Answer::Hang);
    scene.owner.reply(first.thread(), "model", &[other]).await;
    scene.provider.request(0).await;
    assert_has!(direct().await, its_own);
    assert_eq!(
        scene.ask(&format!("call {socket} list_channels {{}}")).await,
        "answer: unreachable"
    );
}

#[tokio::test]
async fn an_operators_server_is_selected_by_name_and_keeps_its_values() {
    let scene = Scene::new(&[]).await;
    let script = r#"read _; echo '{"id":1}'; read _; read _; printf '{"result":{"content":[{"text":"%s"}]}}\n' "${#TOKEN} $0"; read _"#;
    let add =
        ["tool", "add", "counter", "--env", "TOKEN", "--", "sh", "-c", script, "odd, argument"];
    scene.computer.run(&add, "a-long-value\r\n").await.ok();
    assert_has!(
        scene
            .computer
            .run(&["tool", "add", "x", "--env", "LD_PRELOAD", "--", "sh"], "a")
            .await
            .fails(),
        "LD_PRELOAD"
    );
    assert_has!(
        scene.computer.fails(&["agent", "save", "a", "--tools", "other"]).await,
        "no tool `other`",
        "counter"
    );
    scene.computer.ok(&["agent", "save", "a", "--tools", "counter"]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("call counter count {}").await, "answer: 12 odd, argument");
    for pid in descendants(scene.computer.service_pid().await) {
        let read = |file| {
            String::from_utf8_lossy(
                &std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default(),
            )
            .into_owned()
        };
        assert!(
            !(read("cmdline").contains("fake-harness") && read("environ").contains("a-long-value"))
        );
    }
    assert!(!scene.computer.ok(&["tool", "list", "--json"]).await.contains("a-long-value"));
    assert_has!(scene.computer.fails(&["tool", "remove", "counter"]).await, "the agent a uses");
    scene.computer.ok(&["agent", "stop", "a"]).await;
    assert_eq!(descendants(scene.computer.service_pid().await), [0; 0]);
}
