//! Adding the operator's MCP servers, their homes, and what `doctor` says of them.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{Computer, soon};

/// Answers a greeting, and then one call with all that it has been asked in this home.
const DIARY: &str = r#"read _; echo '{"id":1,"result":{}}'; read _; read asked
    echo "$asked" | grep -o 'note[a-z]*' >> diary
    printf '{"id":2,"result":{"content":[{"text":"%s"}]}}\n' "$(xargs < diary)"; read _"#;

/// The folder of each agent under each server.
fn homes(computer: &Computer) -> Vec<PathBuf> {
    let servers = computer.layout().tools().read_dir().into_iter().flatten();
    servers
        .flat_map(|it| it.unwrap().path().read_dir().unwrap())
        .map(|it| it.unwrap().path())
        .filter(|home| !home.ends_with("listing"))
        .collect()
}

#[tokio::test]
async fn a_home_lasts_as_far_as_its_channel_and_within_its_limit() {
    let scene = Scene::new(&[]).await;
    let computer = &scene.computer;
    computer.ok(&["tool", "add", "diary", "--", "sh", "-c", DIARY]).await;
    computer.ok(&["agent", "save", "a", "--tools", "diary"]).await;
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("call diary notea {}").await, "answer: notea");
    assert_eq!(computer.ask("a", "call diary notesecret {}").await, "notesecret");
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("call diary noteb {}").await, "answer: notea noteb");

    // The owner's turns can now read other channels, which this channel must not learn of.
    computer.ok(&["agent", "save", "a", "--reach", "all"]).await;
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("call diary notec {}").await, "answer: notec");

    let home = homes(computer)[0].join(format!("{}-all", scene.channel));
    std::fs::write(home.join("large"), vec![1; 2 << 20]).unwrap();
    computer.ok(&["limit", "set", "tool-home", "1"]).await;
    computer.ok(&["agent", "restart", "a"]).await;
    assert_eq!(scene.ask("call diary noted {}").await, "answer: unreachable");
    computer.until_logged("a", "is over 1 MiB; `beehive tool reset diary`", 1).await;
    assert_has!(computer.fails(&["tool", "reset", "diary"]).await, "agent stop a");
    computer.ok(&["agent", "stop", "a"]).await;
    computer.ok(&["tool", "reset", "diary"]).await;
    computer.ok(&["agent", "start", "a"]).await;
    assert_eq!(scene.ask("call diary notee {}").await, "answer: notee");

    computer.ok(&["agent", "stop", "a"]).await;
    computer.ok(&["agent", "remove", "a", "--yes"]).await;
    let deleted = async {
        while !homes(computer).is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    soon("the deletion of its homes", deleted).await;
}

#[tokio::test]
async fn doctor_names_a_server_that_dies_or_never_answers() {
    let computer = Computer::new().await;
    let dying =
        ["tool", "add", "dying", "--env", "KEY", "--", "sh", "-c", "echo bad $KEY >&2; exit 3"];
    computer.run(&dying, "sk-secret").await.ok();
    computer.ok(&["tool", "add", "quitting", "--", "true"]).await;
    computer.ok(&["tool", "add", "silent", "--", "sleep", "600"]).await;
    computer.ok(&["tool", "add", "sound", "--", "sh", "-c", DIARY]).await;
    let refusing = axum::Router::new().fallback(async || axum::http::StatusCode::UNAUTHORIZED);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=sk-secret", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, refusing).into_future());
    computer.ok(&["tool", "add", "refusing", "--url", &url]).await;
    computer.ok(&["limit", "set", "startup", "4"]).await;

    let report = computer.run(&["doctor", "--json"], "").await.stdout;
    let findings: Vec<Value> = serde_json::from_str(&report).unwrap();
    let finding = |name: &str| {
        findings.iter().find(|it| it["subject"] == format!("tool {name}")).unwrap().to_string()
    };
    assert_has!(finding("dying"), "fault", "exited with status 3, after writing `bad [value]`");
    assert_has!(finding("quitting"), "fault", "exited with status 0");
    assert_has!(finding("silent"), "fault", "did not answer in 4 s");
    assert_has!(finding("refusing"), "fault", "401");
    assert_has!(finding("sound"), r#""ok""#);
    assert!(!(report + &computer.ok(&["tool", "list", "--json"]).await).contains("sk-secret"));
    computer.ok(&["tool", "remove", "sound"]).await;
    assert_eq!(computer.layout().tools().read_dir().unwrap().count(), 3);
}

#[tokio::test]
async fn the_usual_json_is_read_whole_or_not_at_all() {
    let mut computer = Computer::new().await;
    computer.env.push(("TRACKER_TOKEN", "sk-secret".into()));
    let add = async |args: &[&str], text: &str| {
        computer.run(&[&["tool", "add", "--from", "-"], args].concat(), text).await
    };
    let with = |entry: Value| json!({ "mcpServers": { "a": { "command": "cat" }, "b": entry } });
    for (entry, words) in [
        (json!({ "command": "no-such-program" }), "is no program"),
        (json!({ "command": "cat", "args": "-u" }), "`args` is not a list"),
        (json!({ "command": "cat", "env": { "A": "${UNSET}" } }), "UNSET"),
        (json!({ "command": "cat", "env": { "A": "one\ntwo" } }), "several lines"),
        (json!({ "command": "cat", "env": { "LD_PRELOAD": "x" } }), "LD_PRELOAD"),
        (json!({ "type": "sse", "url": "https://mcp.example/sse" }), "`sse` is not supported"),
        (json!({ "url": "http://mcp.example/mcp" }), "not encrypted"),
        (json!({ "url": "https://mcp.example", "headers": { "Host": "x" } }), "no header"),
        (json!(7), "must have a `command` or a `url`"),
    ] {
        assert_has!(add(&[], &with(entry).to_string()).await.fails(), words);
    }
    assert_has!(add(&[], "{\n\"mcpServers\": }").await.fails(), "not JSON", "line 2");
    assert_has!(add(&[], &"[".repeat(500_000)).await.fails(), "not JSON");
    assert_has!(add(&["c"], &with(json!({})).to_string()).await.fails(), "no server `c`");
    assert_eq!(computer.json(&["tool", "list"]).await, json!([]));

    let script = computer.write("server.sh", "");
    let pasted = "\u{feff}\"mcpServers\": {\r\n // From the guide.\r
        \"My Notes\": { \"command\": \"sh\", \"args\": [\"server.sh\", 8, \"${UNSET:-a b}\"], \"env\": { \"KEY\": \"${TRACKER_TOKEN}\" } },
        \"off\": { \"command\": \"cat\", \"disabled\": true },
        \"tracker\": { \"type\": \"http\", \"url\": \"https://mcp.example/sk-secret\", \"headers\": { \"Authorization\": \"Bearer ${env:TRACKER_TOKEN}\" } },
    }";
    assert_has!(add(&[], pasted).await.ok(), "--tools My-Notes,tracker");
    add(&["other"], r#"{ "servers": { "only": { "command": "cat" } } }"#).await.ok();
    let listed = computer.json(&["tool", "list"]).await;
    assert_eq!(listed[0]["args"], json!([script, "8", "a b"]));
    assert_eq!(
        (&listed[1]["name"], &listed[2]["origin"]),
        (&json!("other"), &json!("https://mcp.example"))
    );
    assert!(!listed.to_string().contains("sk-secret"));
    assert_has!(add(&[], pasted).await.fails(), "exists already");
}
