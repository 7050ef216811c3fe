//! Agents as text.

use indicatif::HumanCount;
use serde_json::{Value, json};

use crate::cli::terminal::{Terminal, fields, table};
use crate::client::{Agent, AgentRow, Owner};
use crate::model::Result;
use crate::model::agent::status::{Detail, LogLine, State, Summary};
use crate::model::buzz::post::Purpose;
use crate::model::inbox::{Outcome, Stage};
use crate::model::text::{ago, line};
use crate::store::now;

pub(super) fn value(agent: &Agent, detail: &Detail) -> Value {
    let mut value = json!(detail);
    value["host"] = json!(agent.host.name);
    value["model_proof"] = json!(detail.proof.as_ref().map(|proof| if proof.enforced {
        "enforced"
    } else {
        "reported"
    }));
    value["assignment"] = json!(detail.assignment.as_ref().map(|assignment| &*assignment.deed));
    value
}

pub(super) fn headline(agent: &Agent, detail: &Detail) -> String {
    format!("{} is {} on `{}`.", agent.name, state(&detail.summary), agent.host.name)
}

pub(super) fn detail(agent: &Agent, detail: &Detail) -> String {
    let summary = &detail.summary;
    let mut pairs = vec![
        ("agent", format!("{} {}", agent.name, agent.key)),
        ("host", agent.host.name.to_string()),
        ("state", state(summary)),
    ];
    pairs.extend(summary.reason.as_ref().map(|reason| ("reason", reason.to_string())));
    pairs.extend(detail.running.as_ref().map(|run| {
        let proof = match &detail.proof {
            Some(proof) if proof.enforced => {
                format!("model enforced by the gateway, harness {}", proof.version)
            }
            Some(proof) if proof.reported_model.is_some() => {
                format!("model reported, harness {}", proof.version)
            }
            _ => "the model is proven at the next turn".into(),
        };
        (
            "run",
            format!(
                "started {}, {}, {proof}",
                ago(run.started, now()),
                if run.sandboxed { "sandboxed" } else { "no sandbox" }
            ),
        )
    }));
    pairs.extend([
        ("waiting", summary.waiting.to_string()),
        ("tokens today", HumanCount(detail.tokens_today).to_string()),
    ]);
    pairs.extend(detail.spending.lines());
    pairs.extend(detail.turns.iter().map(|turn| {
        let thread = &turn.thread.handle()[..8];
        if let Some(question) = &turn.question {
            return (
                "question",
                format!("thread {thread} waits for a reply there to:\n{question}"),
            );
        }
        match &turn.approval {
            Some(request) => (
                "approval",
                format!(
                    "thread {thread} waits for `beehive agent approve|deny {}`:\n{}",
                    agent.name, request.text
                ),
            ),
            None => {
                let begun = ago(turn.started, now());
                let run = if turn.is_of_earlier_run { ", before the restart" } else { "" };
                let doing = turn.wait.map_or(turn.activity.clone(), |wait| wait.to_string());
                ("turn", format!("thread {thread}, begun {begun}{run}: {doing}"))
            }
        }
    }));
    pairs.extend(detail.channel_workspaces.values().map(|chosen| {
        ("channel", format!("in {} it works in `{}`", chosen.channel(), chosen.workspace))
    }));
    pairs.extend(detail.warnings.iter().map(|warning| ("warning", warning.clone())));
    format!(
        "{}\n{}\n",
        fields(pairs),
        table(["", "RUNNING", &format!("NEXT ({})", detail.configuration)], detail.comparison())
    )
}

fn state(summary: &Summary) -> String {
    match (summary.state, summary.workers) {
        _ if summary.approvals > 0 => format!("{} (waits for approval)", summary.state),
        (State::Running, 0) => "running (asleep)".into(),
        (state, _) => state.to_string(),
    }
}

pub(super) async fn list(owner: &Owner, host: Option<&str>, terminal: &Terminal) -> Result<()> {
    let (rows, gap) = owner.agents(host).await?;
    gap.inspect(|error| terminal.note(format!("Only this computer's agents are listed: {error}")));
    let empty = "No agents. Run `beehive agent add NAME --runtime R`.";
    let header = ["NAME", "HOST", "STATE", "RUNTIME", "WAITING", "KEY", "REASON"];
    terminal.table(&rows, empty, header, |AgentRow { summary, host }| {
        let runtime = summary.runtime.as_ref().map(ToString::to_string).unwrap_or_default();
        let reason =
            summary.reason.as_ref().map(|reason| line(&reason.message, 100)).unwrap_or_default();
        [
            summary.name.to_string(),
            host.to_string(),
            state(summary),
            runtime,
            summary.waiting.to_string(),
            summary.key.short(),
            reason,
        ]
    })
}

pub(super) async fn logs(
    owner: &Owner,
    agent: &Agent,
    follow: bool,
    terminal: &Terminal,
) -> Result<()> {
    let stamped = |LogLine { at, text, .. }: &LogLine| {
        let time = jiff::Timestamp::from_second(*at as i64)
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::system());
        format!("{} {}\n", time.strftime("%F %T"), text.replace('\n', "\n    "))
    };
    let mut after = None;
    loop {
        let lines = owner.log(agent, after).await?;
        if !lines.is_empty() || !follow {
            terminal.show(&lines, || lines.iter().map(stamped).collect())?;
        }
        if !follow {
            return Ok(());
        }
        after = lines.last().map(|line| line.number).or(after).or(Some(0));
    }
}

pub(super) async fn why(owner: &Owner, agent: &Agent, terminal: &Terminal) -> Result<()> {
    let heard = owner.why(agent).await?;
    let detail = owner.detail(agent).await?;
    let summary = &detail.summary;
    let waits = match (&summary.reason, summary.state) {
        (Some(reason), state) => {
            format!("waiting, since the agent is {state}: {}", line(&reason.message, 200))
        }
        (None, State::Running) => "waiting for its turn".into(),
        (None, state) => format!("waiting, since the agent is {state}"),
    };
    if summary.approvals > 0 {
        terminal.note(format!(
            "{0} waits for your approval: run `beehive agent show {0}`.",
            agent.name
        ));
    }
    if summary.state != State::Running {
        let reason =
            summary.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        terminal.note(format!("{} is {}{reason}", agent.name, summary.state));
    }
    let empty = "It has heard nothing that was meant for it. It hears only its channels (`beehive channel list`), and only once started.";
    terminal.table(&heard, empty, ["WHEN", "FROM", "MESSAGE", "OUTCOME"], |heard| {
        let outcome = match (&heard.outcome, heard.stage) {
            (Some(Outcome::Posted(Purpose::Answer)), _) => "answered".into(),
            (Some(Outcome::Posted(Purpose::Silence)), _) => "the agent chose silence".into(),
            (Some(Outcome::Posted(purpose)), _) => {
                format!("{purpose}: see the notice in its thread")
            }
            (Some(Outcome::Undeliverable(why)), _) => {
                format!("the relay refused the reply: {}", line(why, 200))
            }
            (Some(Outcome::Obeyed(what)), _) => format!("obeyed: {what}"),
            (Some(Outcome::Ignored(why)), _) => format!("ignored: {why}"),
            (Some(Outcome::Withdrawn), _) => "withdrawn: it was deleted".into(),
            (Some(Outcome::Noted), _) => "it asked nothing".into(),
            (None, _) if let Some(wait) = detail.wait_of(heard.id) => wait.to_string(),
            (None, Some(Stage::Running | Stage::UsingTools)) => "its turn is running".into(),
            (None, Some(Stage::Posting)) => "its reply waits for the relay".into(),
            (None, _) => waits.clone(),
        };
        [ago(heard.at, now()), heard.author.short(), line(&heard.excerpt, 40), outcome]
    })
}
