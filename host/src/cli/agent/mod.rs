//! `beehive agent`.

mod arguments;
pub(super) mod config;
mod identity;
mod memory;
mod selection;
mod views;

use serde_json::json;

pub(super) use self::arguments::AgentCommand;
use super::Terminal;
use crate::client::{Agent, Owner, PublishedProfile, SelectionChanges};
use crate::model::agent::status::Detail;
use crate::model::agent::turn::Verdict;
use crate::model::authority::command::Card;
use crate::model::text::list;
use crate::model::{Error, Result};
use crate::store::Layout;

impl AgentCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let owner = &Owner::open(layout)?;
        let report = |agent: &Agent, detail: &Detail, next: &str| {
            detail
                .listing_fault
                .iter()
                .for_each(|fault| terminal.note(format!("warning: {fault}")));
            terminal.show(&views::value(agent, detail), || {
                format!("{}\n{next}", views::headline(agent, detail))
            })
        };
        match self {
            Self::Add { name, host, key, selection } => {
                let key = key.as_deref().map(str::parse).transpose()?;
                let changes = selection.changes(owner).await?;
                let (agent, detail) =
                    owner.add_agent(owner.host(host.as_deref()).await?, name, key, changes).await?;
                let next = format!("Next: run `beehive agent start {}`.", agent.name);
                terminal.show(&views::value(&agent, &detail), || {
                    format!("{}\n{next}", views::detail(&agent, &detail))
                })
            }
            Self::Start(ref target) | Self::Restart(ref target) => {
                let agent = target.find(owner).await?;
                let progress = terminal.progress(format!("Proving {}'s selection", agent.name));
                let started = if matches!(self, Self::Start(_)) {
                    owner.start(&agent).await
                } else {
                    owner.restart(&agent).await
                };
                progress.finish_and_clear();
                let started = started?;
                started.warnings.iter().for_each(|text| terminal.note(format!("warning: {text}")));
                if started.turns.iter().any(|turn| turn.is_of_earlier_run) {
                    terminal.note(format!(
                        "Its running turns end on the last run. `beehive agent stop {}` ends them now.",
                        agent.name
                    ));
                }
                report(&agent, &started, &format!("Next: run `beehive ask {} TEXT`.", agent.name))
            }
            Self::Stop(target) => {
                let agent = target.find(owner).await?;
                report(&agent, &owner.stop(&agent).await?, "")
            }
            Self::Save { target, selection } => {
                let changes = selection.changes(owner).await?;
                let agent = target.find(owner).await?;
                if changes == SelectionChanges::default() {
                    return Err(Error::invalid(
                        "no change is named",
                        "run `beehive agent save --help`",
                    ));
                }
                let detail = owner.save_selection(&agent, changes).await?;
                let verb = if detail.running.is_some() { "restart" } else { "start" };
                report(
                    &agent,
                    &detail,
                    &format!(
                        "Saved for its next run. Next: run `beehive agent {verb} {}`.",
                        agent.name
                    ),
                )
            }
            Self::List { host } => views::list(owner, host.as_deref(), terminal).await,
            Self::Show(target) => {
                let agent = target.find(owner).await?;
                let detail = owner.detail(&agent).await.map_err(|error| {
                    error.within(format_args!("the state of {} is unknown", agent.name))
                })?;
                terminal.show(&views::value(&agent, &detail), || views::detail(&agent, &detail))
            }
            Self::Logs { target, follow } => {
                views::logs(owner, &target.find(owner).await?, follow, terminal).await
            }
            Self::Why(target) => views::why(owner, &target.find(owner).await?, terminal).await,
            Self::Approve { ref decision, .. } | Self::Deny(ref decision) => {
                let approves = matches!(self, Self::Approve { .. });
                let verdict = match self {
                    Self::Approve { always: true, .. } => Verdict::Always,
                    _ => approves.into(),
                };
                let agent = decision.target.find(owner).await?;
                let request =
                    owner.decide_open(&agent, decision.thread.as_deref(), verdict).await?.approval;
                let text = request.as_ref().map_or("", |request| &request.text);
                terminal.show(&request, || {
                    format!(
                        "Sent your {} for:\n{text}",
                        if approves { "approval" } else { "denial" }
                    )
                })
            }
            Self::Memory(args) => args.run(owner, terminal).await,
            Self::Describe { target, display_name, about, picture } => {
                let agent = target.find(owner).await?;
                report(
                    &agent,
                    &owner.describe(&agent, Card { display_name, about, picture }).await?,
                    "Published its profile.",
                )
            }
            Self::Rename { name, new } => identity::rename(owner, &name, new, terminal).await,
            Self::RotateKey { name, yes } => {
                identity::rotate_key(owner, &name, yes, terminal).await
            }
            Self::Move { target, to, selection } => {
                let changes = selection.changes(owner).await?;
                let agent = target.find(owner).await?;
                let progress = terminal.progress(format!("Moving {}", agent.name));
                let moved =
                    async { owner.move_agent(&agent, owner.host(Some(&to)).await?, changes).await }
                        .await;
                progress.finish_and_clear();
                let (moved, detail) = moved?;
                let place = match &detail.next.workspace {
                    Some(name) => format!("It works in `{name}` there."),
                    None => "It has no workspace there.".into(),
                };
                let work = owner.work_after_move(&moved, &agent.host).await;
                let mut value = views::value(&moved, &detail);
                value["work"] = serde_json::json!(work);
                terminal.show(&value, || {
                    format!("{}\n{place} {work}", views::headline(&moved, &detail))
                })
            }
            Self::Reassign { name, to, selection } => {
                let changes = selection.changes(owner).await?;
                let agent = owner.find_agent(&name).await?;
                let (agent, detail) =
                    owner.reassign(&agent, owner.host(Some(&to)).await?, changes).await?;
                report(
                    &agent,
                    &detail,
                    &format!(
                        "It has only the selection given here. Next: run `beehive agent start {}`.",
                        agent.name
                    ),
                )
            }
            Self::Remove { target, yes } => identity::remove(owner, &target, yes, terminal).await,
            Self::Register => {
                let registration =
                    owner.computer().register(&terminal.secret("The agent's secret key")?).await?;
                let profile = match &registration.profile {
                    PublishedProfile::Found { name, about } => {
                        format!("Its verified profile: {name}. {about}")
                    }
                    PublishedProfile::None => "The relay has no profile of it.".into(),
                    PublishedProfile::Unreachable(error) => format!(
                        "Its profile is unknown, since the relay is unreachable: {}.",
                        error.message
                    ),
                };
                let warning = "Stop any other program that runs this key, such as Buzz Desktop, or both will answer.";
                let key = registration.key;
                let next = "Next: run `beehive agent add NAME --runtime R --key";
                terminal.show(&registration, || {
                    format!("Registered {key}.\n{profile}\n{warning}\n{next} {key}`.")
                })
            }
            Self::Unregister { name } => {
                let key = owner.computer().unregister(&name).await?;
                terminal.show(&json!({ "removed": key }), || {
                    format!("Removed the key of {key}. `beehive agent register` brings it back.")
                })
            }
            Self::Keys => {
                let keys = owner.computer().registered_keys()?;
                terminal.show(&keys, || list(&keys).replace(", ", "\n"))
            }
            Self::Login { name } => {
                let agent = owner.find_agent(&name).await?;
                owner.computer().sign_in(&agent).await?;
                terminal.show(&agent, || format!("{} is signed in.", agent.name))
            }
        }
    }
}
