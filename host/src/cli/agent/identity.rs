//! `beehive agent rename`, `rotate-key` and `remove`.

use serde_json::json;

use super::arguments::AgentArgs;
use super::views;
use crate::cli::Terminal;
use crate::client::{KeyRotation, Owner};
use crate::model::text::quoted;
use crate::model::{Error, Name, Result};

pub(super) async fn rename(
    owner: &Owner,
    name: &str,
    new: Name,
    terminal: &Terminal,
) -> Result<()> {
    let (agent, detail) = owner.rename_agent(name, new).await?;
    detail.listing_fault.iter().for_each(|fault| terminal.note(format!("warning: {fault}")));
    if let Some(shown) = &detail.card.display_name {
        terminal.note(format!(
            "Buzz still shows it as {}. To change that, run `beehive agent describe {} --display-name TEXT`.",
            quoted(shown),
            agent.name
        ));
    }
    terminal.show(&views::value(&agent, &detail), || {
        format!("Renamed. {}", views::headline(&agent, &detail))
    })
}

pub(super) async fn rotate_key(
    owner: &Owner,
    name: &str,
    yes: bool,
    terminal: &Terminal,
) -> Result<()> {
    if !yes && terminal.is_interactive() {
        let question = format!(
            "Give {} a new key? Its running turns finish first, and its DMs begin anew.",
            quoted(name)
        );
        terminal.confirm(&question, "--yes")?;
    }
    let progress = terminal.progress("Changing the key");
    let rotation = owner.rotate_key(name).await;
    progress.finish_and_clear();
    let KeyRotation { agent, former, detail, resumed, warnings } = rotation?;
    warn(&warnings, terminal);
    if resumed {
        terminal.note("This finished an earlier rotation. For yet another key, run it again.");
    }
    let mut value = views::value(&agent, &detail);
    value["former_key"] = json!(former);
    value["resumed"] = json!(resumed);
    value["refusals"] = json!(warnings);
    terminal.show(&value, || {
        let headline = views::headline(&agent, &detail);
        format!("{headline}\nIts key is now {}.\nThe old one, {former}, is put out.", agent.key)
    })
}

pub(super) async fn remove(
    owner: &Owner,
    target: &AgentArgs,
    yes: bool,
    terminal: &Terminal,
) -> Result<()> {
    let agent = target.find_to_remove(owner).await?;
    if !yes && terminal.is_interactive() {
        terminal.confirm(&format!("Remove {} from `{}`?", agent.name, agent.host.name), "--yes")?;
    }
    let warnings = owner.remove_agent(&agent).await?;
    warn(&warnings, terminal);
    let mut value = json!(agent);
    value["refusals"] = json!(warnings);
    terminal.show(&value, || {
        format!("Removed {} from `{}`. Its workspace stays.", agent.name, agent.host.name)
    })
}

fn warn(warnings: &[Error], terminal: &Terminal) {
    warnings.iter().for_each(|warning| terminal.note(format!("warning: {warning}")));
}
