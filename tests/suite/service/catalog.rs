use futures_util::future::join_all;

use super::Hive;
use crate::assert_has;

#[tokio::test]
async fn concurrent_writers_lose_nothing_and_the_service_adopts_it_all() {
    let hive = Hive::new().await;
    let before = hive.json(&["service", "start"]).await["loaded_revision"].as_u64().unwrap();
    let add = async |number| hive.ok(&["workspace", "add", &format!("w{number}"), "work"]).await;
    join_all((0..12).map(add)).await;
    assert_eq!(hive.json(&["workspace", "list"]).await.as_array().unwrap().len(), 13);
    let status = hive.json(&["service", "status"]).await;
    assert_eq!([&status["saved_revision"], &status["loaded_revision"]], [before + 12; 2]);
    hive.ok(&["agent", "add", "bee", "--runtime", "practice", "--workspace", "w11"]).await;
}

#[tokio::test]
async fn an_invalid_catalog_keeps_the_last_good_one() {
    let hive = Hive::new().await;
    hive.add("bee").await;
    let database = rusqlite::Connection::open(hive.layout().database()).unwrap();
    database.execute("INSERT INTO catalog VALUES ('workspace', 'bad', '{')", []).unwrap();
    // The service notices by itself, with no command to prompt it.
    let log = || std::fs::read_to_string(hive.layout().service_log()).unwrap();
    super::host::until("the fault is logged", async || log().contains("last good catalog")).await;
    let status = hive.json(&["service", "status"]).await;
    assert!(status["saved_revision"].as_u64() > status["loaded_revision"].as_u64(), "{status}");
    assert_has!(status["catalog_error"], "unreadable");
    hive.ok(&["agent", "start", "bee"]).await;
    hive.answers("bee").await;

    database.execute("DELETE FROM catalog WHERE name = 'bad'", []).unwrap();
    let status = hive.json(&["service", "status"]).await;
    assert!(
        status["catalog_error"].is_null() && status["saved_revision"] == status["loaded_revision"]
    );
}

#[tokio::test]
async fn a_run_keeps_its_snapshot_through_changes_and_restarts() {
    let hive = Hive::new().await;
    hive.start("bee").await;
    let run = hive.show("bee").await["running"].clone();
    hive.ok(&["runtime", "retire", "practice"]).await;
    hive.ok(&["service", "stop"]).await;
    hive.ok(&["service", "start"]).await;
    hive.answers("bee").await;
    assert_eq!(hive.show("bee").await["running"], run);
    assert_has!(hive.fails(&["agent", "restart", "bee"]).await, "retired");
}

#[tokio::test]
async fn a_workspace_that_would_expose_the_state_folder_is_refused() {
    let hive = Hive::new().await;
    std::os::unix::fs::symlink(hive.layout().secrets(), hive.path("link")).unwrap();
    for paths in
        [&["."][..], &["state"], &["link"], &["work", "--read", "/"], &["work", "--read", "link"]]
    {
        assert_has!(
            hive.fails(&[&["workspace", "add", "bad"], paths].concat()).await,
            "state folder"
        );
    }
    assert_eq!(hive.json(&["workspace", "list"]).await.as_array().unwrap().len(), 1);
}
