use beehive::model::agent::channel_workspace::{CHANNEL_WORKSPACE_LIMIT, ChannelWorkspace};
use uuid::Uuid;

use super::add_repository;
use super::local::host;
use crate::assert_has;
use crate::support::{Computer, Fleet};

/// The workspace in which a new thread of this channel works.
async fn workspace_in(computer: &Computer, channel: &str) -> String {
    computer.ok(&["ask", "bee", "sh cat NAME", "--channel", channel]).await.trim().into()
}

#[tokio::test]
async fn a_channel_has_its_own_workspace_until_that_is_ended() {
    let (host, _provider) = host().await;
    add_repository(&host, "site").await;
    for channel in ["general", "web"] {
        host.ok(&["channel", "create", channel]).await;
    }
    let mistyped = host.fails(&["channel", "add", "web", "bee", "--workspace", "sight"]).await;
    assert_has!(mistyped, "no workspace `sight`", "app, site");
    assert!(!host.ok(&["channel", "list"]).await.split_whitespace().any(|word| word == "bee"));

    host.ok(&["channel", "add", "general", "bee"]).await;
    let set = ["channel", "add", "#Web", "bee", "--workspace", "SITE"];
    host.ok(&set).await;
    // With no flag, the workspace stays.
    host.ok(&["channel", "add", "web", "bee"]).await;
    host.ok(&["service", "stop"]).await;
    assert_eq!(workspace_in(&host, "web").await, "site");
    assert_eq!(workspace_in(&host, "general").await, "app");
    assert_has!(host.ok(&["channel", "list"]).await, "bee (in SITE)");
    assert_has!(host.ok(&["agent", "show", "bee"]).await, "in #web it works in `SITE`");
    assert_has!(host.ok(&["conversation", "list"]).await, "#web", "#general");
    assert_has!(host.fails(&["workspace", "remove", "site"]).await, "#web", "--default-workspace");

    assert_has!(
        host.fails(&["agent", "save", "bee", "--driver", "buzz-acp"]).await,
        "one workspace"
    );

    host.ok(&["channel", "add", "web", "bee", "--default-workspace"]).await;
    assert_eq!(workspace_in(&host, "web").await, "app");
    host.ok(&set).await;
    host.ok(&["channel", "remove", "web", "bee"]).await;
    assert!(!host.ok(&["agent", "show", "bee"]).await.contains("#web"));
    host.ok(&["workspace", "remove", "site"]).await;
}

#[tokio::test]
async fn channels_workspaces_are_limited_and_one_of_a_lost_channel_can_be_ended() {
    let (host, _provider) = host().await;
    host.ok(&["channel", "create", "web"]).await;
    host.ok(&["service", "stop"]).await;
    let mut slot = host.store().slots().unwrap().remove(0);
    let chosen =
        ChannelWorkspace { channel_name: "lost".into(), workspace: "app".parse().unwrap() };
    let ids: Vec<_> = (0..CHANNEL_WORKSPACE_LIMIT).map(|_| Uuid::new_v4()).collect();
    slot.channel_workspaces = ids.iter().map(|id| (*id, chosen.clone())).collect();
    host.store().commit_step(Some(&slot), &[], |_| None).unwrap();

    let set = ["channel", "add", "web", "bee", "--workspace", "app"];
    assert_has!(host.fails(&set).await, "at most 256 channels");
    let ended = host.run(&["channel", "remove", &ids[0].to_string(), "bee"], "").await;
    assert_has!(ended.stderr, "only the agent's workspace there was ended");
    ended.ok();
    host.ok(&set).await;
}

#[tokio::test]
async fn a_move_carries_a_channels_workspace_or_says_that_the_target_lacks_it() {
    let Fleet { desk, hosts: [north, south], .. } = &Fleet::new(|_| {}).await;
    let _providers = [north.add_fake_runtime().await, south.add_fake_runtime().await];
    add_repository(north, "site").await;
    for host in [north, south] {
        add_repository(host, "app").await;
    }
    desk.start_agent("bee", "fake", &["--host", "north", "--workspace", "app"]).await;
    desk.ok(&["channel", "create", "web"]).await;
    desk.ok(&["channel", "add", "web", "bee", "--workspace", "site"]).await;
    let moving = ["agent", "move", "bee", "--to", "south"];
    assert_has!(desk.fails(&moving).await, "on `south`", "no workspace `site` for #web");
    assert_eq!(workspace_in(desk, "web").await, "site");

    add_repository(south, "site").await;
    assert_has!(desk.ok(&moving).await, "It works in `app` there");
    assert_eq!(workspace_in(desk, "web").await, "site");
    assert_eq!(super::listed(south, &[]).await.len(), 1);
    assert_eq!(super::listed(desk, &["--agent", "bee"]).await.len(), 2);
    // A host that is slow is listed as silent.
    crate::support::soon("the workspace in the list", async {
        while !desk.ok(&["channel", "list"]).await.contains("bee (in site)") {}
    })
    .await;
    desk.ok(&["channel", "remove", "web", "bee"]).await;
    south.ok(&["workspace", "remove", "site"]).await;
}
