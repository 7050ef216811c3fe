//! The metrics and the example alerts, with a real Prometheus and `promtool`.

use std::process::Stdio;
use std::time::Duration;

use beehive::model::agent::status::State;
use beehive::provider::loopback::REPLY;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::assert_has;
use crate::support::{Computer, get, repository, soon};

const ALERTS: &str = "docs/monitoring/alerts.yml";

fn command(program: &str) -> Command {
    let path = repository().join(".tools/prometheus/bin").join(program);
    assert!(path.exists(), ".tools/prometheus is not installed: run `tests/real`");
    let mut command = Command::new(path);
    command.env_clear().current_dir(repository()).kill_on_drop(true);
    command
}

async fn promtool(args: &[&str], input: &str) {
    let mut command = command("promtool");
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = soon("promtool's end", child.wait_with_output()).await.unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&printed));
}

/// Scrapes one host, and evaluates the example alerts.
struct Prometheus {
    url: String,
    server: Child,
    _folder: TempDir,
}

impl Prometheus {
    async fn start(target: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [repository().join(ALERTS)],
            "scrape_configs": [{ "job_name": "beehive", "static_configs": [{ "targets": [target] }] }],
        });
        std::fs::write(folder.path().join("prometheus.yml"), settings.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
        let mut server = command("prometheus");
        server.current_dir(folder.path()).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--log.level=error",
            &format!("--web.listen-address={address}"),
        ]);
        Self { url: format!("http://{address}"), server: server.spawn().unwrap(), _folder: folder }
    }

    /// Waits until the query has a result. Prometheus cannot be told to say when.
    async fn until(&mut self, query: &str) {
        let url =
            url::Url::parse_with_params(&format!("{}/api/v1/query", self.url), [("query", query)]);
        let url = url.unwrap();
        soon(query, async {
            loop {
                assert_eq!(self.server.try_wait().unwrap(), None, "Prometheus ended");
                let body = get(url.as_str()).await.map(|(_, body)| body).unwrap_or_default();
                let answer: Value = serde_json::from_str(&body).unwrap_or_default();
                assert_ne!(answer["errorType"], "bad_data", "{answer}");
                if answer["data"]["result"][0].is_object() {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        })
        .await
    }
}

#[tokio::test]
async fn promtool_accepts_the_alerts_and_each_fires_only_when_it_should() {
    promtool(&["check", "rules", "--lint-fatal", ALERTS], "").await;
    promtool(&["test", "rules", "tests/harnesses/monitoring/alerts_test.yml"], "").await;
}

#[tokio::test]
async fn prometheus_scrapes_a_working_host_and_sees_its_agent_held() {
    let computer = Computer::with_real_harnesses().await;
    let provider = computer.add_claude_runtime().await;
    let agent = computer.start_agent("scout", "r", &[]).await;
    let enabled = computer.json(&["metrics", "enable", "--listen", "0"]).await;
    let url = enabled["url"].as_str().unwrap();
    let target = url.trim_start_matches("http://").trim_end_matches("/metrics");
    let mut prometheus = Prometheus::start(target).await;

    assert_eq!(computer.ask("scout", "hello").await, REPLY);
    let requests = computer.store().host_spend(0).unwrap().requests;
    for query in [
        r#"up{job="beehive"} == 1"#,
        r#"beehive_mentions_total{agent="scout", outcome="answered"} == 1"#,
        r#"beehive_agent_state{agent="scout", state="running"} == 1"#,
        r#"beehive_model_cost_dollars_total{model="claude-sonnet-5-5"} > 0"#,
        &format!("beehive_model_requests_total >= {}", requests.max(1)),
    ] {
        prometheus.until(query).await;
    }

    provider.expect_key("a-newer-key");
    let owner = computer.owner().await;
    owner.post(owner.channel(&[agent]).await, "hello", &[agent]).await;
    computer.until("scout", |detail| detail.summary.state == State::Held).await;
    prometheus.until(r#"ALERTS{alertname="BeehiveAgentInTrouble", kind="credential"}"#).await;

    let (_, metrics) = get(url).await.unwrap();
    promtool(&["check", "metrics"], &metrics).await;
    let read = |page| std::fs::read_to_string(repository().join(page)).unwrap();
    let (alerts, manual) = (read(ALERTS), read("docs/monitoring.md"));
    let words = alerts.split(|c: char| !c.is_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("beehive_")) {
        assert_has!(metrics, format!("# TYPE {name} "));
    }
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_has!(manual, format!("`{name}`"));
    }

    computer.ok(&["service", "stop"]).await;
    prometheus.until(r#"ALERTS{alertname="BeehiveDown"}"#).await;
}
