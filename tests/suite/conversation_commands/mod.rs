//! `beehive conversation`, and channels' workspaces, on a host and from the owner's computer.

mod backups;
mod channels;
mod local;
mod remote;

use crate::support::Computer;
use crate::support::git::sh;

const COMMIT: &str = "sh echo kept > kept.txt && git add kept.txt && git commit -qm Keep";

/// Offers a new repository as the workspace `name`. Its one file, `NAME`, holds that name.
pub async fn add_repository(host: &Computer, name: &str) {
    sh(
        &host.path(name),
        &format!("git init -q; echo {name} > NAME; git add -A; git commit -qm First"),
    );
    host.ok(&["workspace", "add", name, name]).await;
}

/// Asks in a new thread, and returns the id of its conversation.
async fn begin(computer: &Computer, agent: &str, text: &str) -> String {
    let reply = computer.json(&["ask", agent, text]).await;
    reply["conversation"]["id"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
}

/// The ids that `conversation list` gives with these flags.
async fn listed(computer: &Computer, flags: &[&str]) -> Vec<String> {
    let list = computer.json(&[&["conversation", "list"], flags].concat()).await;
    let rows = list["conversations"].as_array().unwrap();
    rows.iter().map(|row| row["id"].as_str().unwrap().into()).collect()
}
