use super::local::host;
use super::{COMMIT, begin};
use crate::assert_has;
use crate::support::git::sh;

const PASSPHRASE: &str = "a throw-away passphrase";

#[tokio::test]
async fn a_backup_says_that_it_lacks_the_work_and_a_restore_deletes_none() {
    let (host, _provider) = host().await;
    let work = format!("{COMMIT}; say done");
    let kept = begin(&host, "bee", &work).await;
    let lost = host.json(&["ask", "bee", &work]).await["conversation"].clone();
    let saved = host.run(&["--json", "backup", "hive.backup"], PASSPHRASE).await;
    assert_has!(saved.stderr, "unpublished work");
    assert_has!(saved.ok(), r#""conversations_without_files": 2"#);
    let later = begin(&host, "bee", &work).await;
    host.ok(&["service", "stop"]).await;

    let state = host.layout();
    std::fs::rename(state.root(), host.path("earlier")).unwrap();
    let restored = host.run(&["restore", "hive.backup"], PASSPHRASE).await;
    assert_has!(restored.stderr, "copy `conversations` and `mirrors`");
    restored.ok();
    let lost_id = lost["id"].as_str().unwrap();
    std::fs::remove_dir_all(host.path("earlier/conversations").join(lost_id)).unwrap();
    for folder in ["conversations", "mirrors", "cache"] {
        std::fs::rename(host.path("earlier").join(folder), state.root().join(folder)).unwrap();
    }
    let agent =
        host.json(&["agent", "start", "bee"]).await["key"].as_str().unwrap().parse().unwrap();

    assert_has!(host.ok(&["conversation", "diff", &kept]).await, "+kept");
    assert_eq!(host.json(&["conversation", "show", lost_id]).await["state"], "missing");
    assert_has!(host.fails(&["conversation", "diff", lost_id]).await, "a backup does not hold");
    let owner = host.owner().await;
    let thread = serde_json::from_value(lost["thread"].clone()).unwrap();
    let mention = owner.reply(thread, "sh ls", &[agent]).await;
    assert_eq!(owner.answer(&mention).await.text.trim(), "NAME");

    let others = host.json(&["conversation", "list"]).await["other_folders"].clone();
    assert_eq!(others.as_array().unwrap().len(), 1, "{others}");
    assert_has!(others[0], "unrecorded", later);
    host.ok(&["conversation", "fetch", &later]).await;
    assert_eq!(sh(&host.path("app"), &format!("git show beehive/bee/{later}:kept.txt")), "kept");
}
