//! Standard input that is no secret.

use super::{padded, stated, text};
use crate::assert_has;
use crate::support::{BEEHIVE, Computer};

#[tokio::test]
async fn a_chat_goes_on_past_a_bad_line_and_ends_at_an_endless_one() {
    let computer = Computer::new().await;
    let longest = text(stated("A line of standard input") - 1);
    let lines = [b"caf\xe9\r\n", longest.as_bytes(), b"\nsecond\n"].concat();
    let input = computer.write("input", lines);
    // Sparse, so that a line of 10 GiB follows.
    std::fs::File::options().write(true).open(&input).unwrap().set_len(10 << 30).unwrap();
    let ran = computer.capped(&["demo"], &input).await;
    let refusal = format!("over {} bytes", stated("A message"));
    assert_eq!(ran.stderr.matches(&refusal).count(), 2, "{}", ran.stderr);
    assert_has!(ran.ok(), "caf\u{fffd}", "second");
}

#[tokio::test]
async fn a_request_from_desktop_is_whole_or_refused() {
    let (computer, limit) = (Computer::blank(), stated("A request from Buzz Desktop"));
    let backend = computer.path("buzz-backend-beehive");
    std::os::unix::fs::symlink(BEEHIVE, &backend).unwrap();
    let answer =
        async |input: &str| computer.capped_as(backend.to_str().unwrap(), &[], input).await.ok();
    let request = |size| computer.write("request", padded(r#"{"op":"info"}"#, size));
    assert_has!(answer(&request(limit)).await, r#""ok":true"#);
    for input in [&request(limit + 1), "/dev/zero"] {
        assert_has!(answer(input).await, r#""ok":false"#, limit);
    }
}
