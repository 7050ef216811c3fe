//! `beehive ask`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::Terminal;
use super::keyboard::Keyboard;
use super::progress::ProgressView;
use super::terminal::key_in;
use crate::client::{
    Addressee, Agent, AgentReply, AskOutcome, Asker, OwnerThread, SAVED_FILES, read_attachments,
};
use crate::model::agent::turn::Verdict;
use crate::model::buzz::post::{PART_LIMIT, Purpose};
use crate::model::{Error, RelayUrl, Result};
use crate::store::Layout;
use crate::store::files::read_text;

const KEY_VARIABLE: &str = "BEEHIVE_KEY";
const KEY_FILE_LIMIT: usize = 16 * 1024;
const ABOUT_SCRIPTS: &str = "It asks as the owner, unless BEEHIVE_KEY or `--key-file` gives another secret key. With that and a relay it needs no state folder.

Exit codes: 0 answered; 1 an error; 2 bad arguments; 3 the turn failed; 4 no answer yet, and the message stays; 5 refused; 6 the agent asks a question.";

/// The arguments of `beehive ask`.
#[derive(clap::Args)]
#[command(after_help = ABOUT_SCRIPTS)]
pub(super) struct AskArgs {
    /// The agent's name or key
    name: String,
    /// The message, or `-` to read it from standard input
    text: String,
    /// A file to send with it; up to 10
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Where to save the files that the agent attaches; none is replaced
    #[arg(long, value_name = "DIR", default_value = SAVED_FILES)]
    save: PathBuf,
    /// A channel that the agent is in [default: your direct messages with it]
    #[arg(long)]
    channel: Option<String>,
    /// Go on with your latest conversation there: to follow up, to correct a running turn, or to answer its question
    #[arg(long = "continue")]
    continues: bool,
    /// How long to wait for the answer
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// A file with the secret key to ask with, in place of the owner's
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// The relay on which that key asks [default: this computer's]
    #[arg(long, value_name = "URL", env = "BEEHIVE_RELAY", hide_env_values = true)]
    relay: Option<RelayUrl>,
}

impl AskArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<ExitCode> {
        let text = match self.text.as_str() {
            "-" => terminal.text("the message", PART_LIMIT)?,
            text => text.into(),
        };
        OwnerThread::check(&text)?;
        let files = read_attachments(&self.attach)?;
        let asker = self.asker()?;
        let sending = async {
            let (agent, mut thread) =
                asker.open_thread(layout, &self.name, self.channel.as_deref()).await?;
            if agent.is_stopped {
                terminal.note(format!(
                    "{0} is stopped, so it answers only after `beehive agent start {0}`.",
                    agent.name
                ));
            }
            if self.continues {
                thread.continue_latest(&agent.name).await?;
            }
            thread.send(&text, files).await.map(|()| (agent, thread))
        };
        let outcome = match sending.await {
            Ok((agent, thread)) => self.follow(&text, &agent, thread, terminal).await?,
            Err(error) => {
                let Some(outcome) = AskOutcome::of_error(&error) else { return Err(error) };
                terminal.fail(&error);
                outcome
            }
        };
        Ok(ExitCode::from(outcome as u8))
    }

    /// Standard input is the message's, so a key comes from a file or a variable.
    fn asker(&self) -> Result<Asker> {
        let pasted = match &self.key_file {
            Some(file) => Some(read_text(file, KEY_FILE_LIMIT)?),
            None => std::env::var_os(KEY_VARIABLE).map(|key| key.to_string_lossy().into()),
        };
        let hint = format!("set {KEY_VARIABLE} to a secret key, which `beehive invite` makes");
        match pasted {
            // That is what a job gets for a secret that it may not see, and it must not pass for the owner.
            Some(key) if key.trim().is_empty() => Err(Error::invalid("the key is empty", hint)),
            Some(key) => {
                Ok(Asker::Key { key: key_in("the key", &key)?, relay: self.relay.clone() })
            }
            None if self.relay.is_some() => {
                Err(Error::invalid("a relay is named, but no key", hint))
            }
            None => Ok(Asker::LoggedIn),
        }
    }

    /// Waits for the outcome of the message, and shows it.
    async fn follow(
        &self,
        text: &str,
        agent: &Addressee,
        mut thread: OwnerThread,
        terminal: &Terminal,
    ) -> Result<AskOutcome> {
        let asked = Asked { name: &agent.name, is_own: agent.is_own() };
        let mut keyboard = Keyboard::default();
        let waiting = last_post(&mut thread, &asked, &mut keyboard, terminal);
        let (outcome, reply) = match timeout(Duration::from_secs(self.timeout), waiting).await {
            Ok(post) => {
                let post = post?;
                (AskOutcome::of(text, &post), asked.unless_failure(post))
            }
            Err(_) => {
                let late = format!("no answer came within {} s; the mention stays", self.timeout);
                (AskOutcome::Pending, Err(Error::unavailable(late, asked.why())))
            }
        };
        // A person reads the answer while its files are saved and its host looks for work.
        if let (Ok(reply), false) = (&reply, terminal.json) {
            terminal.show(reply, || reply.text.clone())?;
        }
        let mut saved = Vec::new();
        while let Some(file) = thread.save_file(&self.save).await {
            match &file {
                Ok(path) => terminal.note(format!("Saved {}", path.display())),
                Err(error) => terminal.note(format!("A file was not saved: {}.", error.message)),
            }
            saved.push(file);
        }
        let Ok(reply) = reply.inspect_err(|error| _ = terminal.fail(error)) else {
            return Ok(outcome);
        };
        let saved = saved.into_iter().collect::<Result<Vec<_>>>()?;
        if outcome == AskOutcome::Questioned {
            let channel = if self.channel.is_some() { ", with the same `--channel`" } else { "" };
            let command = format!("`beehive ask {} --continue TEXT`", self.name.trim());
            terminal.note(format!("Its turn waits. To answer, run {command}{channel}."));
        }
        let report = agent.conversation(reply.thread).await.map(|row| row.report);
        if let Some(report) = report.as_ref().filter(|report| report.unpublished != Some(false)) {
            let id = report.record.id;
            let verb = if report.record.branch.is_some() { "diff" } else { "show" };
            terminal.note(format!("For its work, run `beehive conversation {verb} {id}`."));
        }
        if terminal.json {
            let mut value = json!(reply);
            value["conversation"] = json!(report);
            value["files"] = saved.iter().map(|path| path.to_string_lossy()).collect();
            terminal.show(&value, String::new)?;
        }
        Ok(outcome)
    }
}

/// The agent, as messages about it need it.
struct Asked<'a> {
    name: &'a str,
    /// The user is its owner.
    is_own: bool,
}

impl Asked<'_> {
    /// Turns a notice that there is no answer into an error.
    fn unless_failure(&self, post: AgentReply) -> Result<AgentReply> {
        let (Purpose::Failure | Purpose::Interrupted | Purpose::Cancelled | Purpose::Hold) =
            post.purpose
        else {
            return Ok(post);
        };
        let (what, next) = post.text.split_once("\n\nNext: ").unwrap_or((&post.text, ""));
        let (next, rest) = next
            .split_once("\n\n")
            .map_or((next, String::new()), |(next, rest)| (next, format!("\n\n{rest}")));
        let hint = if next.is_empty() { self.why() } else { next.trim_end_matches('.').into() };
        Err(Error::unavailable(
            format!("{} posted a notice ({}): {what}{rest}", self.name, post.purpose),
            hint,
        ))
    }

    fn why(&self) -> String {
        let who = if self.is_own { "" } else { "ask its owner to " };
        format!("{who}run `beehive agent why {}`", self.name)
    }
}

/// Waits for the answer of one's own agent to the latest message.
pub(super) async fn answer(
    thread: &mut OwnerThread,
    agent: &Agent,
    keyboard: &mut Keyboard,
    terminal: &Terminal,
) -> Result<AgentReply> {
    let asked = Asked { name: agent.name.as_str(), is_own: true };
    asked.unless_failure(last_post(thread, &asked, keyboard, terminal).await?)
}

/// Waits for the answer to the latest message or a notice in its place, and puts approvals and
/// questions to the user meanwhile. With no terminal, a question ends the wait too.
async fn last_post(
    thread: &mut OwnerThread,
    agent: &Asked<'_>,
    keyboard: &mut Keyboard,
    terminal: &Terminal,
) -> Result<AgentReply> {
    let mut question: Option<AgentReply> = None;
    let mut has_replied = false;
    let mut progress = ProgressView::new(terminal, agent.name);
    loop {
        if question.is_none() {
            progress.show();
        }
        let reply = tokio::select! {
            reply = thread.next_or_progress() => reply?,
            Some(line) = keyboard.line(), if question.is_some() => {
                match &question {
                    Some(request) if request.purpose == Purpose::Approval => {
                        thread.decide(request, Verdict::read(&line).unwrap_or(Verdict::Deny)).await?
                    }
                    _ if line.trim().is_empty() => continue,
                    _ => thread.say(&line).await?,
                }
                has_replied = question.take().is_some_and(|it| it.purpose != Purpose::Approval);
                continue;
            }
        };
        // The question is still open, since the reply did not fit it.
        let asks_again = has_replied && reply.settles && reply.purpose == Purpose::Info;
        match reply.purpose {
            Purpose::Progress => {}
            _ if reply.settles && !asks_again => progress.finish(thread).await,
            _ => progress.hide(),
        }
        match reply.purpose {
            Purpose::Progress => progress.update(reply.text, thread),
            Purpose::Approval if !agent.is_own => {
                terminal.note(format!("{} waits for its owner's approval.", agent.name))
            }
            Purpose::Approval => {
                let (heading, request) = reply.text.split_once("\n\n").unwrap_or(("", &reply.text));
                let (what, choices) = match heading.contains("`always`") {
                    true => {
                        ("to use this tool", "y/N, or `always` for the rest of this conversation")
                    }
                    false => ("for your approval", "y/N"),
                };
                terminal.note(format!("{} asks {what}:\n{request}", agent.name));
                if terminal.is_interactive() {
                    keyboard.discard();
                    terminal.note(format!("Approve? [{choices}]"));
                    question = Some(reply);
                } else {
                    terminal.note(format!(
                        "To decide, run `beehive agent approve {0}` or `beehive agent deny {0}`.",
                        agent.name
                    ));
                }
            }
            Purpose::Question if !terminal.is_interactive() => return Ok(reply),
            Purpose::Question => {
                keyboard.discard();
                terminal.note(format!("{} asks: {}", agent.name, reply.text));
                question = Some(reply);
            }
            Purpose::Info if asks_again => {
                terminal.note(&reply.text);
                question = Some(reply);
            }
            Purpose::Answer if reply.settles => return Ok(reply),
            Purpose::Silence | Purpose::Info if reply.settles => {
                (reply.purpose == Purpose::Silence)
                    .then(|| terminal.note(format!("{} chose not to answer.", agent.name)));
                return Ok(reply);
            }
            Purpose::WakeUp => terminal.note(&reply.text),
            Purpose::Answer | Purpose::Silence | Purpose::Info => terminal.note(&reply.text),
            Purpose::Failure | Purpose::Interrupted | Purpose::Cancelled | Purpose::Hold => {
                return Ok(reply);
            }
        }
    }
}
