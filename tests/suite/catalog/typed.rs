//! Paths and values as people type them, and changing what is in use.

use serde_json::json;

use crate::assert_has;
use crate::support::Computer;

#[tokio::test]
async fn a_workspace_in_use_gets_other_readable_paths() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let [_, one, two] = ["work", "one", "two"].map(|folder| {
        std::fs::create_dir(computer.path(folder)).unwrap();
        computer.path(folder).canonicalize().unwrap()
    });
    computer.ok(&["workspace", "add", "w", "work", "--read", "one"]).await;
    computer.start_agent("bee", "practice", &["--workspace", "w"]).await;
    let before = computer.json(&["agent", "show", "bee"]).await;
    assert_eq!(before["running"]["workspace"]["readable"], json!([one]));

    let again = computer.fails(&["workspace", "add", "w", "work", "--read", "two"]).await;
    assert_has!(again, "beehive workspace set w");
    computer.ok(&["workspace", "set", "w", "work", "--read", "two"]).await;
    let after = computer.json(&["agent", "show", "bee"]).await;
    assert_eq!(after["running"]["workspace"]["readable"], json!([two]));
    assert_eq!(after["running"]["id"], before["running"]["id"]);
}

#[tokio::test]
async fn a_path_means_the_same_however_it_is_typed() {
    let computer = Computer::new().await;
    computer.write("user/my café/SKILL.md", "---\nname: s\ndescription: d\n---\n");
    std::fs::create_dir(computer.path("work")).unwrap();
    let real = computer.path("user/my café").canonicalize().unwrap();
    computer.ok(&["workspace", "add", "w", "work"]).await;
    for typed in [
        "~/my café",
        "~/my cafe\u{301}/",
        " user/my café\r\n",
        "\"~/my café\"",
        "'user/my café'",
        "user/my\\ café",
        "user\\my café",
    ] {
        let changed = computer.json(&["workspace", "set", "w", &format!("--read={typed}")]).await;
        assert_eq!(changed["readable"], json!([real]), "{typed:?}");
        assert_eq!(computer.json(&["skill", "add", "s", typed]).await["path"], json!(real));
        computer.ok(&["skill", "remove", "s"]).await;
    }
    // A file that is really called so comes first.
    std::fs::create_dir(computer.path("~")).unwrap();
    let changed = computer.json(&["workspace", "set", "w", "--read", "~"]).await;
    assert_eq!(changed["readable"], json!([computer.path("~").canonicalize().unwrap()]));
}

#[tokio::test]
async fn a_channels_name_may_be_typed_decomposed() {
    let computer = Computer::new().await;
    computer.ok(&["channel", "create", "café"]).await;
    assert_has!(computer.fails(&["channel", "create", " #Cafe\u{301}"]).await, "already");
}
