//! The owner's commands.

use uuid::Uuid;

use super::schedule;
use crate::client::{Agent, Host, Owner, SelectionChanges};
use crate::model::agent::status::{Detail, Inventory, Query};
use crate::model::agent::turn::Verdict;
use crate::model::authority::command::Configure;
use crate::model::{Error, Name};
use crate::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use crate::tui::state::{AgentVerb, JobUpdate};
use crate::tui::work::asker::{FlowResult, FormAsker, question, with_warnings};

pub(super) async fn create(owner: &Owner, asker: &mut FormAsker) -> FlowResult<String> {
    asker.busy("Looking for hosts");
    let host = match <[Host; 1]>::try_from(owner.hosts().await?) {
        Ok([only]) => only,
        Err(hosts) => host(hosts, asker).await?,
    };
    let changes = choose_runtime(owner, &host, true, asker).await?;
    let unused = if host.is_local { owner.computer().unused_keys()? } else { vec![] };
    let mut key = None;
    if !unused.is_empty() {
        let registered =
            unused.into_iter().map(|key| (FormChoice::new(key, "registered"), Some(key)));
        let options =
            [(FormChoice::new("new", "a new identity"), None)].into_iter().chain(registered);
        key = asker.choose("Key", "Who it is in the workspace.", options).await?;
    }
    let name = asker.text("Name", "What people will mention it by.", "").await?;
    asker.busy("Creating");
    let (agent, _) = owner.add_agent(host, name, key, changes).await?;
    asker.tell(JobUpdate::Created(agent.key));
    Ok(format!("Created {}. Press s to start it.", agent.name))
}

pub(super) async fn command(
    owner: &Owner,
    agent: &Agent,
    verb: AgentVerb,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    let name = &agent.name;
    match verb {
        AgentVerb::Start => {
            asker.detach(format!("Starting {name}"));
            Ok(started(owner.start(agent).await?))
        }
        AgentVerb::Restart => {
            let help = "Its next selection is proven, and then takes new turns. Running ones end as they began.";
            asker.confirm("Restart it?", help).await?;
            asker.detach(format!("Restarting {name}"));
            Ok(started(owner.restart(agent).await?))
        }
        AgentVerb::Stop => {
            let help = "Its processes end, and it answers nobody until it is started.";
            asker.confirm("Stop it?", help).await?;
            asker.detach(format!("Stopping {name}"));
            owner.stop(agent).await?;
            Ok(format!("Stopped {name}."))
        }
        AgentVerb::Remove => {
            let help = format!(
                "It leaves its channels, and its slot, home and key on {} are deleted. Its workspace stays.",
                agent.host.name
            );
            asker.confirm("Remove it?", &help).await?;
            asker.detach(format!("Removing {name}"));
            let warnings = owner.remove_agent(agent).await?;
            Ok(with_warnings(format!("Removed {name}."), warnings))
        }
        AgentVerb::Rename => {
            let help = "What people will mention it by.";
            let new = asker.text("New name", help, name.as_str()).await?;
            asker.busy("Renaming");
            let (renamed, detail) = owner.rename_agent(&agent.key.to_string(), new).await?;
            Ok(with_warnings(format!("Renamed {name} to {}.", renamed.name), detail.listing_fault))
        }
        AgentVerb::RotateKey => {
            let help = "It keeps its configuration, memory, channels and schedules. Its running turns finish first, its DMs begin anew, and the old key is put out.";
            asker.confirm("Give it a new key?", help).await?;
            asker.detach(format!("Changing the key of {name}"));
            let rotation = owner.rotate_key(&agent.key.to_string()).await?;
            asker.tell(JobUpdate::Created(rotation.agent.key));
            let done = format!("The key of {name} is now {}.", rotation.agent.key);
            Ok(with_warnings(done, rotation.warnings))
        }
        AgentVerb::Schedules => schedule::manage(owner, agent, asker).await,
        AgentVerb::ChangeRuntime => {
            let changes = choose_runtime(owner, &agent.host, false, asker).await?;
            Ok(saved(&owner.save_selection(agent, changes).await?))
        }
        AgentVerb::Move => move_agent(owner, agent, asker).await,
        AgentVerb::Configure => configure(owner, agent, asker).await,
        AgentVerb::EditProfile => edit_profile(owner, agent, asker).await,
        AgentVerb::Approve => approve(owner, agent, asker).await,
    }
}

pub(super) async fn retry(owner: &Owner, id: Uuid, asker: &mut FormAsker) -> FlowResult<String> {
    asker.detach("Sending the command again");
    owner.retry(&id.to_string()).await?;
    Ok("The operation is done.".into())
}

fn started(detail: Detail) -> String {
    format!("Started {}. Press c to chat.", detail.summary.name)
}

fn saved(detail: &Detail) -> String {
    let next = if detail.running.is_some() { "r to restart" } else { "s to start" };
    format!("Saved for the next run of {}. Press {next} it.", detail.summary.name)
}

async fn host(hosts: Vec<Host>, asker: &mut FormAsker) -> FlowResult<Host> {
    if hosts.is_empty() {
        let hint = "set one up, and run the `beehive host add` command that it shows";
        return Err(Error::not_found("no other host is paired", hint).into());
    }
    let option = |host: Host| {
        (FormChoice::new(&host.name, if host.is_local { "this computer" } else { "" }), host)
    };
    asker.choose("Host", "Where it will run.", hosts.into_iter().map(option)).await
}

/// A runtime of the host's, and for an agent that `is_new` there a workspace.
async fn choose_runtime(
    owner: &Owner,
    host: &Host,
    is_new: bool,
    asker: &mut FormAsker,
) -> FlowResult<SelectionChanges> {
    asker.busy(format!("Asking {}", host.name));
    let Inventory { runtimes, workspaces, .. } = owner.query(host, Query::Inventory).await?;
    if runtimes.is_empty() {
        let message = format!("the host `{}` has no runtime", host.name);
        return Err(Error::not_found(message, "choose Add runtime on its This host screen").into());
    }
    let runtimes = runtimes.into_iter().map(|it| {
        (FormChoice::new(&it.name, format!("{} with {}", it.harness, it.model)), it.name)
    });
    let runtime = asker.choose("Runtime", "Its harness, provider and model.", runtimes).await?;
    let mut changes = SelectionChanges { runtime: Some(runtime), ..SelectionChanges::default() };
    if is_new && !workspaces.is_empty() {
        let shared = workspaces.into_iter().map(|name| (FormChoice::new(&name, ""), Some(name)));
        let options = shared.chain([(FormChoice::new("its own", "a new folder"), None)]);
        changes.workspace = Some(asker.choose("Workspace", "Where it works.", options).await?);
    }
    Ok(changes)
}

async fn move_agent(owner: &Owner, agent: &Agent, asker: &mut FormAsker) -> FlowResult<String> {
    asker.busy("Looking for hosts");
    let mut hosts = owner.hosts().await?;
    hosts.retain(|host| host.key != agent.host.key);
    let to = host(hosts, asker).await?;
    let changes = choose_runtime(owner, &to, true, asker).await?;
    let help = format!(
        "Branches that it has pushed to a server go with it. All other files stay on {}.",
        agent.host.name
    );
    asker.confirm("Move it?", &help).await?;
    asker.detach(format!("Moving {}", agent.name));
    let (moved, _) = owner.move_agent(agent, to, changes).await?;
    let stays = match owner.work_after_move(&moved, &agent.host).await.stays.len() {
        0 => String::new(),
        count => {
            format!(" Unpublished work stays behind in {count} of its conversations; press 5.")
        }
    };
    Ok(format!("Moved {} to {}.{stays}", moved.name, moved.host.name))
}

async fn configure(owner: &Owner, agent: &Agent, asker: &mut FormAsker) -> FlowResult<String> {
    let Detail { configuration, next, other_configurations, .. } = owner.detail(agent).await?;
    let selected = FormChoice::new(&configuration, format!("selected, on {}", next.runtime));
    let others = other_configurations
        .into_iter()
        .map(|(name, it)| (FormChoice::new(&name, format!("on {}", it.runtime)), Some(name)));
    let options = [(selected, Some(configuration))].into_iter().chain(others);
    let options =
        options.chain([(FormChoice::new("a new one", "a copy of the selected one"), None)]);
    let change = match asker.choose("Configuration", "A named selection.", options).await? {
        Some(name) => Configure::Select(name),
        None => Configure::Create(asker.text::<Name>("Name", "", "").await?),
    };
    Ok(saved(&owner.configure(agent, change).await?))
}

async fn edit_profile(owner: &Owner, agent: &Agent, asker: &mut FormAsker) -> FlowResult<String> {
    let initial = match owner.detail(agent).await?.next.profile {
        Some(digest) => owner.agent_profile(agent, &digest).await?,
        None => String::new(),
    };
    let editor =
        FormQuestion { initial, ..question("Profile", "Its instructions.", AnswerKind::Lines) };
    let profile = Some(asker.ask(editor, |text| Ok(text.to_owned())).await?);
    Ok(saved(
        &owner
            .save_selection(agent, SelectionChanges { profile, ..SelectionChanges::default() })
            .await?,
    ))
}

async fn approve(owner: &Owner, agent: &Agent, asker: &mut FormAsker) -> FlowResult<String> {
    let turns = owner.detail(agent).await?.turns;
    let asking = turns.iter().find_map(|turn| Some((turn, turn.approval.as_ref()?)));
    let Some((turn, approval)) = asking else { return Ok("Nothing waits for approval.".into()) };
    let always = (Verdict::Always, "every tool in the rest of this conversation");
    let options = [(Verdict::Deny, ""), (Verdict::Approve, "this once")]
        .into_iter()
        .chain(approval.can_last.then_some(always))
        .map(|(verdict, remark)| (FormChoice::new(verdict, remark), verdict));
    let verdict = asker.choose("Approval", &approval.text, options).await?;
    asker.detach("Answering");
    owner.decide(agent, turn, verdict).await?;
    Ok(if verdict == Verdict::Deny { "Denied." } else { "Approved." }.into())
}
