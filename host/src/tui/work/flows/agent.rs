//! The owner's commands.

use uuid::Uuid;

use crate::client::{Agent, Host, Owner, SelectionChanges};
use crate::model::agent::status::{Detail, Inventory, Query};
use crate::model::authority::command::Configure;
use crate::model::{Error, Name};
use crate::tui::state::form::{Choice, Input, Question};
use crate::tui::state::{Step, Verb};
use crate::tui::work::prompt::{Asked, Prompt, question};

pub async fn create(owner: &Owner, prompt: &mut Prompt) -> Asked<String> {
    prompt.busy("Looking for hosts");
    let host = match <[Host; 1]>::try_from(owner.hosts().await?) {
        Ok([only]) => only,
        Err(hosts) => host(hosts, prompt).await?,
    };
    let changes = offer(owner, &host, true, prompt).await?;
    let unused = if host.is_local { owner.computer().unused_keys()? } else { vec![] };
    let mut key = None;
    if !unused.is_empty() {
        let registered = unused.into_iter().map(|key| (Choice::new(key, "registered"), Some(key)));
        let options = [(Choice::new("new", "a new identity"), None)].into_iter().chain(registered);
        key = prompt.choose("Key", "Who it is in the workspace.", options).await?;
    }
    let name = prompt.text("Name", "What people will mention it by.", "").await?;
    prompt.busy("Creating");
    let (agent, _) = owner.add_agent(host, name, key, changes).await?;
    prompt.tell(Step::Made(agent.key));
    Ok(format!("Created {}. Press s to start it.", agent.name))
}

pub async fn steer(owner: &Owner, agent: &Agent, verb: Verb, prompt: &mut Prompt) -> Asked<String> {
    let name = &agent.name;
    match verb {
        Verb::Start => {
            prompt.detach(format!("Starting {name}"));
            Ok(started(owner.start(agent).await?))
        }
        Verb::Restart => {
            let help = "Its next selection is proven, and then takes the place of this run.";
            prompt.confirm("Restart it?", help).await?;
            prompt.detach(format!("Restarting {name}"));
            Ok(started(owner.restart(agent).await?))
        }
        Verb::Stop => {
            let help = "Its processes end, and it answers nobody until it is started.";
            prompt.confirm("Stop it?", help).await?;
            prompt.detach(format!("Stopping {name}"));
            owner.stop(agent).await?;
            Ok(format!("Stopped {name}."))
        }
        Verb::Remove => {
            let help = format!(
                "Its slot, home and key on {} are deleted. Its workspace stays.",
                agent.host.name
            );
            prompt.confirm("Remove it?", &help).await?;
            prompt.detach(format!("Removing {name}"));
            owner.remove_agent(agent).await?;
            Ok(format!("Removed {name}."))
        }
        Verb::ChangeRuntime => {
            let changes = offer(owner, &agent.host, false, prompt).await?;
            Ok(saved(&owner.save_selection(agent, changes).await?))
        }
        Verb::Move => relocate(owner, agent, prompt).await,
        Verb::Configure => configure(owner, agent, prompt).await,
        Verb::EditProfile => edit_profile(owner, agent, prompt).await,
        Verb::Approve => approve(owner, agent, prompt).await,
    }
}

pub async fn retry(owner: &Owner, id: Uuid, prompt: &mut Prompt) -> Asked<String> {
    prompt.detach("Sending the command again");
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

async fn host(hosts: Vec<Host>, prompt: &mut Prompt) -> Asked<Host> {
    if hosts.is_empty() {
        let hint = "set one up, and run the `beehive host add` command that it shows";
        return Err(Error::not_found("no other host is paired", hint).into());
    }
    let option = |host: Host| {
        (Choice::new(&host.name, if host.is_local { "this computer" } else { "" }), host)
    };
    prompt.choose("Host", "Where it will run.", hosts.into_iter().map(option)).await
}

/// A runtime of the host's, and for an agent that `is_new` there a workspace.
async fn offer(
    owner: &Owner,
    host: &Host,
    is_new: bool,
    prompt: &mut Prompt,
) -> Asked<SelectionChanges> {
    prompt.busy(format!("Asking {}", host.name));
    let Inventory { runtimes, workspaces, .. } = owner.query(host, Query::Inventory).await?;
    if runtimes.is_empty() {
        let message = format!("the host `{}` has no runtime", host.name);
        return Err(Error::not_found(message, "choose Add runtime on its This host screen").into());
    }
    let runtimes = runtimes
        .into_iter()
        .map(|it| (Choice::new(&it.name, format!("{} with {}", it.harness, it.model)), it.name));
    let runtime = prompt.choose("Runtime", "Its harness, provider and model.", runtimes).await?;
    let mut changes = SelectionChanges { runtime: Some(runtime), ..SelectionChanges::default() };
    if is_new && !workspaces.is_empty() {
        let shared = workspaces.into_iter().map(|name| (Choice::new(&name, ""), Some(name)));
        let options = [(Choice::new("its own", "a new folder"), None)].into_iter().chain(shared);
        changes.workspace = Some(prompt.choose("Workspace", "Where it works.", options).await?);
    }
    Ok(changes)
}

async fn relocate(owner: &Owner, agent: &Agent, prompt: &mut Prompt) -> Asked<String> {
    prompt.busy("Looking for hosts");
    let mut hosts = owner.hosts().await?;
    hosts.retain(|host| host.key != agent.host.key);
    let to = host(hosts, prompt).await?;
    let changes = offer(owner, &to, true, prompt).await?;
    let help = format!("The files of its workspace stay on {}.", agent.host.name);
    prompt.confirm("Move it?", &help).await?;
    prompt.detach(format!("Moving {}", agent.name));
    let (moved, _) = owner.move_agent(agent, to, changes).await?;
    Ok(format!("Moved {} to {}.", moved.name, moved.host.name))
}

async fn configure(owner: &Owner, agent: &Agent, prompt: &mut Prompt) -> Asked<String> {
    let Detail { configuration, next, other_configurations, .. } = owner.detail(agent).await?;
    let selected = Choice::new(&configuration, format!("selected, on {}", next.runtime));
    let others = other_configurations
        .into_iter()
        .map(|(name, it)| (Choice::new(&name, format!("on {}", it.runtime)), Some(name)));
    let options = [(selected, Some(configuration))].into_iter().chain(others);
    let options = options.chain([(Choice::new("a new one", "a copy of the selected one"), None)]);
    let change = match prompt.choose("Configuration", "A named selection.", options).await? {
        Some(name) => Configure::Select(name),
        None => Configure::Create(prompt.text::<Name>("Name", "", "").await?),
    };
    Ok(saved(&owner.configure(agent, change).await?))
}

async fn edit_profile(owner: &Owner, agent: &Agent, prompt: &mut Prompt) -> Asked<String> {
    let initial = match owner.detail(agent).await?.next.profile {
        Some(digest) => owner.agent_profile(agent, &digest).await?,
        None => String::new(),
    };
    let editor = Question { initial, ..question("Profile", "Its instructions.", Input::Lines) };
    let profile = Some(prompt.ask(editor, |text| Ok(text.to_owned())).await?);
    Ok(saved(
        &owner
            .save_selection(agent, SelectionChanges { profile, ..SelectionChanges::default() })
            .await?,
    ))
}

async fn approve(owner: &Owner, agent: &Agent, prompt: &mut Prompt) -> Asked<String> {
    let turns = owner.detail(agent).await?.turns;
    let asking = turns.iter().find_map(|turn| Some((turn, turn.approval.as_ref()?)));
    let Some((turn, approval)) = asking else { return Ok("Nothing waits for approval.".into()) };
    let options = [(Choice::new("deny", ""), false), (Choice::new("approve", "this once"), true)];
    let approves = prompt.choose("Approval", &approval.text, options).await?;
    prompt.detach("Answering");
    owner.decide(agent, turn, approves).await?;
    Ok(if approves { "Approved." } else { "Denied." }.into())
}
