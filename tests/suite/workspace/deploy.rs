use std::process::Stdio;

use beehive::model::{Attestation, Key};
use nostr::{Keys, ToBech32};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::assert_has;
use crate::support::{BEEHIVE, Computer, Fleet};

const TEAM: &str = "BUZZ_ACP_TEAM_INSTRUCTIONS";

async fn invoke(desk: &Computer, request: &Value) -> Value {
    let link = desk.path("buzz-backend-beehive");
    let _ = std::os::unix::fs::symlink(BEEHIVE, &link);
    let mut backend = tokio::process::Command::new(link);
    let mut backend = backend
        .env_clear()
        .envs(desk.env.clone())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    backend.stdin.take().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
    let output = backend.wait_with_output().await.unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn desktop_deploys_an_agent_to_a_paired_host_and_updates_it() {
    assert_eq!(
        invoke(&Computer::blank(), &json!({ "op": "info", "request_id": "1" })).await["protocol_version"],
        1
    );
    let Fleet { desk, hosts: [north, _], keys, owner, .. } = &Fleet::new(|_| {}).await;
    let _provider = north.add_fake_runtime().await;
    let agent = Keys::generate();
    let mut request = json!({
        "op": "deploy", "request_id": "2", "provider_config": { "host": "north", "runtime": "" },
        "agent": {
            "name": "Büro Bee", "relay_url": owner.link.url(), "private_key_nsec": agent.secret_key().to_bech32().unwrap(),
            "auth_tag": json!(Attestation::new(keys, Key::of(&agent)).tag().as_slice()).to_string(),
            "agent_command": "some-harness", "agent_args": ["acp"], "system_prompt": "Be first.", "model": "the-model",
            "provider": null, "turn_timeout_seconds": null, "parallelism": 24, "respond_to": "owner-only",
            "respond_to_allowlist": [], "env_vars": {}, "launch": { "command": "some-harness", "env": {} }, "later": true,
        },
    });
    let refusals = [
        ("respond_to", json!("nobody"), "cannot respond to"),
        ("launch", json!({ "policy_env": { TEAM: "a".repeat(70_000) } }), "65536 bytes"),
        ("relay_url", json!("wss://other.example"), "login"),
    ];
    for (field, value, cause) in refusals {
        let mut bad = request.clone();
        bad["agent"][field] = value;
        let answer = invoke(desk, &bad).await.to_string();
        assert_has!(answer, r#""ok":false"#, cause);
        assert!(!answer.contains("nsec1"));
    }
    let mut unknown = request.clone();
    unknown["provider_config"]["runtime"] = "another".into();
    assert_has!(invoke(desk, &unknown).await, r#""ok":false"#, "fake (the-model)");
    assert_eq!(desk.json(&["agent", "list"]).await, json!([]));

    assert_eq!(invoke(desk, &request).await["agent_id"], "B-ro-Bee@north");
    let channel = owner.channel(&[Key::of(&agent)]).await;
    let profile =
        async || owner.answer(&owner.post(channel, "profile", &[Key::of(&agent)]).await).await.text;
    assert_eq!(profile().await, r#""Be first.""#);
    request["agent"]["system_prompt"] = "Be second.".into();
    request["agent"]["model"] = "the-global-default".into();
    request["agent"]["env_vars"] = json!({ "A_KEY": "hush" });
    request["agent"]["launch"]["policy_env"] = json!({ TEAM: "Be kind.\r\n" });
    for _ in 0..2 {
        let answer = invoke(desk, &request).await;
        assert_eq!(answer["agent_id"], "B-ro-Bee@north");
        assert_has!(answer["not_applied"], "`the-global-default`", "uses `the-model`", "`A_KEY`");
        assert!(!answer.to_string().contains("hush"));
    }
    let dm = beehive::relay::channels::open_dm(&owner.link, Key::of(&agent)).await.unwrap();
    let [told] = &owner.written_by(Key::of(&agent), dm).await[..] else { panic!("not one DM") };
    assert_has!(told.text, "`the-global-default`", "`A_KEY`");
    assert_eq!(
        profile().await,
        json!("Be second.\n\n# Your team's instructions\n\nBe kind.").to_string()
    );
    assert_eq!(desk.json(&["agent", "list"]).await.as_array().unwrap().len(), 1);
}
