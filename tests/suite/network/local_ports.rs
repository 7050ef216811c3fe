//! A port of the host's loopback that the operator allows.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::require_sandbox;

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn it_takes_plain_tcp_at_the_same_port_from_the_next_turn() {
    require_sandbox();
    let database = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = database.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = database.accept().await {
            let asked = client.read_u8().await.unwrap();
            client.write_all(&[b"not HTTP: ", &[asked][..]].concat()).await.unwrap();
        }
    });
    let scene = Scene::new(&["--permissions", "allow"]).await;
    let talk = format!("sh bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port} && printf x >&3 && cat <&3'");
    let first = scene.mention(&talk).await;
    assert_has!(scene.outcome(&first).await, "connect: ");

    scene.network(&format!("allow localhost:{port}")).await;
    assert_eq!(scene.outcome(&scene.follow(&first, &talk).await).await, "answer: not HTTP: x");
    scene.network(&format!("remove localhost:{port}")).await;
    assert_has!(scene.outcome(&scene.follow(&first, &talk).await).await, "connect: ");
}
