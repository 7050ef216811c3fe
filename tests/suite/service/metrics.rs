//! Turning the metrics on and off. A real Prometheus reads them in `tests/harnesses`.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::assert_has;
use crate::support::{Computer, get, soon};

#[tokio::test]
async fn they_are_served_only_when_asked_for_and_a_taken_port_stops_nothing() {
    let computer = Computer::new().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let enable = ["metrics", "enable", "--listen", &port];
    assert_has!(computer.fails(&enable).await, "cannot be served on 127.0.0.1", "free port");
    assert_has!(computer.fails(&["metrics", "enable", "--listen", "65536"]).await, "not a port");
    computer.ok(&["service", "start"]).await;
    assert_eq!(computer.json(&["metrics", "show"]).await, json!({ "listen": null, "url": null }));

    computer.ok(&["metrics", "enable", "--listen", "0"]).await;
    computer.fails(&enable).await;
    let shown = computer.json(&["metrics", "show"]).await;
    assert_eq!(shown["listen"], "127.0.0.1:0");
    let url = shown["url"].as_str().unwrap();
    assert_has!(get(url).await.unwrap().1, "\nbeehive_relay_connected 1\n");
    assert_eq!(get(&url.replace("metrics", "healthz")).await, Some((200, "ok\n".into())));
    assert_eq!(get(&url.replace("metrics", "other")).await.unwrap().0, 404);

    let address = url.trim_start_matches("http://").trim_end_matches("/metrics");
    let mut client = TcpStream::connect(address).await.unwrap();
    let head = format!("GET /healthz HTTP/1.1\r\nLong: {}", "x".repeat(16 << 10));
    client.write_all(&head.as_bytes()[..16 << 10]).await.unwrap();
    let mut answer = [0; 12];
    soon("a refusal", client.read_exact(&mut answer)).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 431");

    computer.ok(&["metrics", "disable"]).await;
    assert_eq!(get(url).await, None);

    // The port is taken while the service is stopped.
    computer.ok(&["service", "stop"]).await;
    computer.store().set_metrics_address(port.parse().ok()).unwrap();
    computer.ok(&["service", "start"]).await;
    assert_has!(computer.run(&["doctor"], "").await.stdout, "fault    service: the metrics cannot");
    drop(taken);
    assert_has!(computer.ok(&["metrics", "show"]).await, format!("127.0.0.1:{port}/metrics"));
}
