//! The host's tools and a mention's attachments, in a real harness.

use base64::prelude::{BASE64_STANDARD, Engine};
use beehive::model::{Digest, buzz::message};
use beehive::provider::loopback::Answer;
use serde_json::json;

use crate::assert_has;
use crate::support::{Computer, Media};

/// One transparent pixel.
const PICTURE: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

#[tokio::test]
async fn a_real_harness_sees_a_picture_and_reads_its_channel() {
    let mut computer = Computer::blank();
    let media = Media::serve(&computer, "pixel.png", PICTURE).await;
    computer.give_real_harnesses();
    let provider = computer.add_claude_runtime().await;
    let agent = computer.start_agent("a", "r", &["--permissions", "allow"]).await;
    let owner = computer.owner().await;
    let channel = owner.channel(&[agent]).await;
    owner.post(channel, "an earlier remark", &[]).await;
    provider.once(Answer::Tool { name: "read_channel".into(), arguments: json!({}) });
    let attached = Media::tag(&media.url, "image/png", &Digest::of(PICTURE));
    owner.answer(&owner.send(message::post(channel, "Look.", &[agent]).tag(attached)).await).await;
    let last = provider.requests().pop().unwrap();
    assert_has!(last.body, BASE64_STANDARD.encode(PICTURE));
    assert_has!(format!("{:?}", last.tool_results), "an earlier remark");
}
