//! No request can reach another model.

use beehive::gateway::Fault;

use super::{Host, MODEL};
use crate::assert_has;

#[tokio::test]
async fn every_way_of_naming_another_model_is_refused() {
    let (host, provider) = Host::with_loopback().await;
    let worker = host.admit();
    for (body, requested) in [
        (r#"{"model":"other"}"#, "other"),
        (r#"{"model":"The-Model"}"#, "The-Model"),
        (r#"{"model":"the-model:online"}"#, "the-model:online"),
        (r#"{"messages":[]}"#, "no model"),
        (r#"{"model":[@]}"#, "no model"),
        (r#"{"model":@,"model":"other"}"#, "other"),
        (r#"{"model":"other","model":@}"#, "other"),
        (r#"{"model":@,"Model":"other"}"#, "other"),
        (r#"{"model":@,"mod\u0065l":"other"}"#, "other"),
        (r#"{"model":@,"model\u0000":"other"}"#, "other"),
        (r#"{"model":@,"models":[@,"other"]}"#, "other"),
        (r#"{"model":@,"fallbacks":[{"model":"other"}]}"#, "other"),
        (r#"{"model":@,"fallbac\u212as":"default"}"#, "default"),
        (r#"{"model":@,"context_window_fallbacks":["other"]}"#, "other"),
        (r#"{"model":@,"route":"fallback"}"#, "route"),
        (r#"{"model":@,"preset":"@preset/other"}"#, "preset"),
        (r#"{"model":@,"plugins":[{"id":"fusion"}]}"#, "fusion"),
        (r#"{"model":@,"extra_body":{"model":"other"}}"#, "other"),
        (r#"{"model":@,"tools":[{"type":"advisor_20260301","model":"other"}]}"#, "other"),
        (
            r#"{"model":@,"tools":[{"type":"x","parameters":{"analysis_models":["other"]}}]}"#,
            "other",
        ),
        (r#"{"model":@,"tools":[{"type":"openrouter:subagent"}]}"#, "openrouter:subagent"),
        (
            r#"{"model":@,"input":[{"tools":[{"type":"image_generation","model":"other"}]}]}"#,
            "other",
        ),
    ] {
        let body = body.replace(":@", &format!(":{MODEL:?}")).replace("[@", &format!("[{MODEL:?}"));
        let response = worker.post("/chat/completions").body(body.clone()).send().await.unwrap();
        assert_eq!(response.status(), 400, "{body}");
        assert_has!(response.text().await.unwrap(), MODEL, requested);
        let Some(Fault::WrongModel { requested: found }) = worker.pass.report(None).fault else {
            panic!("{body}")
        };
        assert_has!(found, requested);
    }
    assert!(provider.requests().is_empty());
}

#[tokio::test]
async fn a_body_that_servers_could_read_differently_is_refused() {
    let (host, provider) = Host::with_loopback().await;
    let worker = host.admit();
    for body in [
        r#"{"model":@,"model":null}"#,
        r#"{"model":@}{"model":"other"}"#,
        r#"{"model":@,"tools":[],"tools":[{"model":"other"}]}"#,
        r#"{"model":@,"Tools":[{"model":"other"}]}"#,
        r#"{"model":@,"tools":[{"\ud800":1,"model":"other"}]}"#,
        r#"{"model":@,"background":true}"#,
        r#"[{"model":@}]"#,
        "",
    ] {
        let body = body.replace('@', &format!("{MODEL:?}"));
        assert_eq!(
            worker.post("/responses").body(body.clone()).send().await.unwrap().status(),
            400,
            "{body}"
        );
    }
    let compressed = worker
        .post("/responses")
        .header("content-encoding", "zstd")
        .body(format!(r#"{{"model":"{MODEL}"}}"#));
    assert_eq!(compressed.send().await.unwrap().status(), 415);
    assert!(provider.requests().is_empty());
}

#[tokio::test]
async fn talk_of_other_models_is_not_a_request_for_them() {
    let (host, _provider) = Host::with_loopback().await;
    let body = r#"{
        "model": "the-model", "models": [], "fallbacks": null, "metadata": {"model": "other"},
        "messages": [{"role": "user", "content": "half a pair: \ud83d, \"model\": \"other\""}],
        "input": "text",
        "tools": [{"name": "agent", "parameters": {"properties": {"model": {"enum": ["other"]}}}}]
    }"#;
    let worker = host.admit();
    assert_eq!(worker.post("/responses").body(body).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_request_may_be_as_large_as_the_limit() {
    let (host, provider) = Host::with_loopback().await;
    let worker = host.admit();
    let sized = |size: usize| {
        let body = format!(r#"{{"model":"{MODEL}"}}"#);
        let padding = " ".repeat(size - body.len());
        worker.post("/messages").body(body + &padding).send()
    };
    assert_eq!(sized(64 << 20).await.unwrap().status(), 200);
    assert_eq!(sized((64 << 20) + 1).await.unwrap().status(), 413);
    assert_eq!(provider.requests().len(), 1);
}
