use beehive::model::Digest;
use beehive::model::buzz::message;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{Computer, Media};

#[tokio::test]
async fn only_the_relays_own_files_with_their_hashes_reach_a_harness() {
    let computer = Computer::blank();
    let media = Media::serve(&computer, "notes.txt", b"the notes").await;
    let scene = Scene::on(computer, &[]).await;
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, hash) = (&media.url, Digest::of("the notes"));
    let files = [
        Media::tag(url, "text/plain", &hash),
        Media::tag(url, "text/plain", &Digest::of("other notes")),
        Media::tag(
            &format!("http://{}/media/notes.txt", elsewhere.local_addr().unwrap()),
            "text/plain",
            &hash,
        ),
    ];
    let mention = scene
        .owner
        .send(message::post(scene.channel, "attached", &[scene.agent]).tags(files))
        .await;
    assert_has!(
        scene.outcome(&mention).await,
        r#"["the notes"] in"#,
        "stated hash",
        "not in the relay's own store"
    );
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}
