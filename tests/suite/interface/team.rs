//! Running a team from the interface, in the real binary.

use super::open;
use super::pty::ENTER;
use crate::assert_has;
use crate::support::git::repository;
use crate::support::{Computer, Fleet};

#[tokio::test]
async fn set_up_offers_only_a_store_that_works_and_asks_for_a_folder() {
    let computer = Computer::blank();
    let site = repository(&computer.path("site"));
    let mut pty = open(&computer);
    pty.at("What is this computer for?", ENTER).await;
    pty.at("the computer's own name", ENTER).await;
    pty.at("whoever steers", ENTER).await;
    pty.at("as wss://HOST", ENTER).await;
    pty.at("keyring is not offered", ENTER).await;
    pty.at("Where agents are to work", &format!("\x15{}/none\r", site.display())).await;
    pty.at("/none", &format!("\x15'{}'\r", site.display())).await;
    pty.sees("Added the workspace site").await;
    assert_has!(computer.ok(&["workspace", "list"]).await, site.display().to_string());
}

#[tokio::test]
async fn a_file_is_applied_and_its_agent_is_scheduled_renamed_and_given_a_new_key() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    let team = "[runtimes.practice]\nharness = 'practice'\nmodel = 'none'\n\
                [forges.lab]\nkind = 'git'\nurl = 'https://lab.example'\n\
                [agents.scout]\nruntime = 'practice'\n[channels.ops]\nagents = ['scout']\n";
    let file = computer.write("team.toml", team);
    let mut pty = open(&computer);
    pty.at("No agents yet", "1").await;
    pty.at("Apply a team file", "a").await;
    pty.at("such as an export", &format!("\x15{file}\r")).await;
    pty.at("that the file lacks", "keep\r").await;
    pty.at("Apply all this?", "y\r").await;
    pty.at("Secret", "the-token\r").await;
    pty.at("Applied ", "2").await;
    assert_has!(computer.ok(&["apply", &file]).await, "Nothing to change");

    pty.at("scout on", "t").await;
    pty.at("a new one", ENTER).await;
    pty.at("What to call the schedule", "report\r").await;
    pty.at("Where its threads begin", ENTER).await;
    pty.at("Minute, hour", "0 9 * * MON\r").await;
    pty.at("Such as Europe/Berlin", "\x15Europe/Oslo\r").await;
    pty.at("What the agent is asked", "Sum up the week.\x13").await;
    pty.at("next runs `report`", "t").await;
    pty.at("What it does at set times", "report\r").await;
    pty.at("Sum up the week.", "pause\r").await;
    pty.at("`report` is paused", "N").await;
    pty.at("What people will mention it by", "\x15ranger\r").await;
    pty.sees("Renamed scout to ranger").await;
    let former = computer.client().find_agent("ranger").await.unwrap().key;
    pty.at("ranger on", "K").await;
    pty.at("Give it a new key?", "y\r").await;
    pty.at("The key of ranger is now", "1m").await;
    assert_ne!(computer.client().find_agent("ranger").await.unwrap().key, former);

    let export = computer.path("export.toml");
    pty.at("write a team file", "export\r").await;
    pty.at("It has no secret", &format!("\x15{file}\r")).await;
    pty.at("name a new file", &format!("\x15{}\r", export.display())).await;
    pty.sees("Exported to").await;
    assert_eq!(std::fs::read_to_string(file).unwrap(), team);
    assert_has!(std::fs::read_to_string(export).unwrap(), "[agents.ranger]", "Europe/Oslo");
    assert!(!pty.has_written("the-token"));
}

#[tokio::test]
async fn what_a_file_lacks_can_be_removed() {
    let computer = Computer::new().await;
    computer.ok(&["limit", "set", "turns", "2"]).await;
    let team = "[limits]\nworkers = 3\n";
    let file = computer.write("team.toml", team);
    let mut pty = open(&computer);
    pty.at("Apply a team file", "a").await;
    pty.at("such as an export", &format!("\x15{file}\r")).await;
    pty.at("that the file lacks", "remove\r").await;
    pty.at("remove limit turns", "y\r").await;
    pty.sees("Applied ").await;
    assert_eq!(computer.ok(&["export"]).await, team);
}

#[tokio::test]
async fn the_host_is_restarted_examined_watched_and_taken_to_another_relay() {
    let computer = Computer::new().await;
    computer.add_practice_runtime().await;
    computer.start_agent("scout", "practice", &[]).await;
    let mut pty = open(&computer);
    pty.at("scout on", "1m").await;
    pty.at("write a team file", "restart\r").await;
    pty.at("Restart the service?", "y\r").await;
    pty.at("Restarted the service.", "m").await;
    pty.at("write a team file", "doctor\r").await;
    pty.at("Findings", ENTER).await;
    pty.at("The doctor found", "m").await;
    pty.at("write a team file", "metrics\r").await;
    pty.at("Metrics are off", "on\r").await;
    pty.at("A port on loopback", "\x15127.0.0.1:0\r").await;
    pty.at("Metrics are served at", "m").await;
    pty.at("write a team file", "invite\r").await;
    pty.at("to put the new key in", ENTER).await;
    pty.at("nsec1", ENTER).await;
    pty.at("Invited npub1", "m").await;

    let other = Fleet::new(|_| {}).await;
    let url = other.desk.store().settings().unwrap().relay;
    pty.at("write a team file", "relay\r").await;
    pty.at("The new relay", &format!("{url}\r")).await;
    pty.at("Its messages stay there", ENTER).await;
    pty.at("Change the relay?", "y\r").await;
    pty.sees("This computer is now on").await;
    assert_eq!(computer.store().settings().unwrap().relay, url);
    assert_has!(computer.ask("scout", "still there?").await, "still there?");
}
