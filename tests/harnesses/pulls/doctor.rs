//! What `doctor` finds out about a forge that no workspace uses yet.

use crate::assert_has;
use crate::support::Computer;
use crate::support::gitea::Gitea;

#[tokio::test]
async fn a_forge_is_a_fault_if_its_token_or_its_kind_is_wrong() {
    let (computer, gitea) = tokio::join!(Computer::new(), Gitea::start());
    let add = async |name, kind, token: &str| {
        let add = ["forge", "add", name, "--kind", kind, "--url", &gitea.url, "--only", name];
        computer.run(&add, token).await.ok();
    };
    add("sound", "gitea", &gitea.token).await;
    assert_has!(computer.ok(&["doctor"]).await, "ok       forge sound: it accepts the token");

    add("revoked", "gitea", &"0".repeat(40)).await;
    add("mistaken", "gitlab", &gitea.token).await;
    let ran = computer.run(&["doctor"], "").await;
    assert_eq!(ran.code, Some(1));
    assert_has!(
        ran.stdout,
        "fault    forge revoked: the forge `revoked` answered 401",
        "beehive forge set-key revoked",
        "has no API of the kind `gitlab`"
    );
}
