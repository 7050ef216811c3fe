//! A team file, applied in a workspace.

use super::{Person, fleet_with};
use crate::assert_has;
use crate::support::Fleet;

#[tokio::test]
async fn a_team_file_brings_agents_into_channels_and_prunes_them() {
    let Fleet { hosts: [north, south], keys, owner, .. } = &fleet_with(|_| {}).await;
    // A host without the owner's key takes a catalog, and no agent.
    south.write("team.toml", "[limits]\nturns = 2\n");
    south.ok(&["apply", "team.toml"]).await;
    south.write("team.toml", "[agents.ada]\n");
    assert_has!(south.fails(&["apply", "team.toml"]).await, "beehive login");

    north.login(keys, &owner.link.url().to_string()).await;
    north.add_practice_runtime().await;
    let agents = "[agents.ada]\nruntime = \"practice\"\nabout = \"First\"\n\
                  [agents.bob]\nruntime = \"practice\"\n\
                  [channels.dev]\nagents = [\"ada\", \"bob\"]\n\
                  [channels.board]\nprivate = true\nagents = [\"ada\"]\n";
    let file = north.ok(&["export"]).await + agents;
    north.write("team.toml", &file);
    north.ok(&["apply", "team.toml", "--yes"]).await;
    assert_eq!(north.ok(&["apply", "team.toml", "--prune"]).await, "Nothing to change.\n");
    let board = north.json(&["channel", "list"]).await[0]["id"].as_str().unwrap().parse().unwrap();
    let person = Person(owner);
    let mention = person.send(board, "@ada hello", None).await;
    assert_has!(person.answer(&mention).await.text, "You said");

    let less = file.replace("[agents.bob]\nruntime = \"practice\"\n", "");
    north.write("team.toml", less.replace("[\"ada\", \"bob\"]", "[]"));
    north.ok(&["apply", "team.toml", "--prune"]).await;
    let channels = north.json(&["channel", "list"]).await;
    assert_eq!([0, 1].map(|at| channels[at]["members"].as_array().unwrap().len()), [2, 1]);
    println!("apply made two agents and two channels, ada answered, and --prune took bob out");
}
