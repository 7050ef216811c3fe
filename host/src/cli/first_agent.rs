//! The questions with which `beehive init` goes on to a first answer.

use super::Terminal;
use super::ask::answer;
use super::keyboard::Keyboard;
use super::provider_answers::TerminalAnswers;
use crate::client::{Agent, FirstAgent, HarnessReport, OfferedFolder, ThisComputer};
use crate::contract::HarnessState;
use crate::model::text::list;
use crate::model::{Error, ErrorKind, ModelId, Name, Result};

/// Models that are listed at a time.
const SHOWN_MODELS: usize = 20;
const BY_COMMANDS: &str = "run `beehive` to go on from here, or `beehive --help` for the commands";

/// Says whether the offer was taken.
pub(super) async fn offer(computer: ThisComputer, terminal: &Terminal) -> Result<bool> {
    let guide = Guide { first: FirstAgent::new(computer), terminal };
    if !guide.agrees("\nSet up a first agent now?", true).unwrap_or(false) {
        return Ok(false);
    }
    let harness = guide.harness().await?;
    let provider = guide.provider(&harness).await?;
    let must_sign_in = provider.is_none() && harness.own_login;
    let runtime = guide.runtime(&harness, provider).await?;
    let workspace = guide.workspace().await?;
    let name: Name = guide.until_valid("The agent's name", "bee", str::parse)?;
    let agent = guide.first.add_agent(name, runtime, workspace).await?;
    if must_sign_in {
        guide.first.owner.computer().sign_in(&agent).await?;
    }
    guide.during("Starting it", guide.first.owner.start(&agent)).await?;
    guide.converse(&agent).await?;
    terminal.note(format!(
        "\n{0} is running. Next: run `beehive ask {0} TEXT`, or `beehive export` to have all this as a file.",
        agent.name
    ));
    Ok(true)
}

struct Guide<'a> {
    first: FirstAgent,
    terminal: &'a Terminal,
}

impl Guide<'_> {
    async fn harness(&self) -> Result<HarnessReport> {
        let reports = self.during("Looking for harnesses", self.first.harnesses()).await?;
        let is_there = |report: &HarnessReport| report.state == HarnessState::Available;
        let option = |it: &HarnessReport| {
            let state = if is_there(it) { "installed" } else { "can be installed" };
            (it.id.clone(), format!("{}, {state}", it.label))
        };
        let options: Vec<_> = reports.iter().map(option).collect();
        loop {
            let report =
                &reports[self.choose("The harness: the agent program to run", &options)?];
            if is_there(report) {
                return Ok(report.clone());
            }
            let packages = list(report.packages.iter().map(|(name, it)| format!("{name}@{it}")));
            if self.agrees(&format!("Install {packages} into Beehive's own folder?"), true)? {
                match self.during("Installing", self.first.install(report)).await {
                    Ok(installed) => return Ok(installed),
                    Err(error) => self.terminal.note(format!("{error}.")),
                }
            }
        }
    }

    /// None for a harness that needs none, or is to use its own sign-in.
    async fn provider(&self, harness: &HarnessReport) -> Result<Option<Name>> {
        let kinds = FirstAgent::provider_kinds(harness);
        if kinds.is_empty() {
            return Ok(None);
        }
        let mut options = Vec::new();
        for kind in &kinds {
            let place = kind.base(None).map_or("at an address of yours".into(), String::from);
            options.push((kind.to_string(), place));
        }
        if harness.own_login {
            options.push(("none".into(), "its own sign-in; the model is then not enforced".into()));
        }
        loop {
            let chosen = self.choose("The provider: the service that has the model", &options)?;
            let Some(&kind) = kinds.get(chosen) else { return Ok(None) };
            let provider = FirstAgent::provider(harness, kind, None).or_else(|_| {
                self.until_valid("Its address", "", |url| {
                    FirstAgent::provider(harness, kind, Some(url))
                })
            })?;
            let mut answers = TerminalAnswers::new(self.terminal);
            match self.first.operator.add_provider(provider, None, &mut answers).await {
                Ok(saved) => {
                    let doubt = saved.unchecked.map(|why| format!("The key is unchecked: {why}."));
                    doubt.iter().for_each(|text| self.terminal.note(text));
                    return Ok(Some(saved.provider.name));
                }
                Err(error) => self.terminal.note(format!("That did not work: {}.", error.message)),
            }
        }
    }

    async fn runtime(&self, harness: &HarnessReport, provider: Option<Name>) -> Result<Name> {
        let mut models = Vec::new();
        if let Some(provider) = &provider {
            let listing = self.first.operator.provider_models(provider);
            models =
                self.during("Asking for its models", listing).await.map_or(vec![], |it| it.models);
        }
        let mut search = String::new();
        loop {
            let found = models.iter().filter(|id| id.as_str().to_lowercase().contains(&search));
            let shown: Vec<_> = found.clone().take(SHOWN_MODELS).collect();
            let options: Vec<_> = shown.iter().map(|id| (id.to_string(), String::new())).collect();
            self.show("The model", &options);
            if found.count() > shown.len() {
                self.terminal.note("     and more: type a part of an id to search");
            }
            let typed =
                self.ask("A number or an exact id", if shown.is_empty() { "" } else { "1" })?;
            let model = position(&typed, &options)
                .map_or(typed.parse::<ModelId>(), |at| Ok(shown[at].clone()));
            let part = typed.to_lowercase();
            if !model.as_ref().is_ok_and(|model| models.contains(model))
                && part != search
                && models.iter().any(|id| id.as_str().to_lowercase().contains(&part))
            {
                search = part;
                continue;
            }
            let add = async |may_be_unlisted| {
                self.first
                    .add_runtime(harness, provider.clone(), model.clone()?, may_be_unlisted)
                    .await
            };
            let error = match add(false).await {
                Ok(name) => return Ok(name),
                Err(error) => error,
            };
            self.terminal.note(format!("That did not work: {}.", error.message));
            if error.kind == ErrorKind::NotFound && self.agrees("Use it all the same?", false)? {
                return add(true).await;
            }
        }
    }

    async fn workspace(&self) -> Result<Option<Name>> {
        let here = std::env::current_dir().ok();
        let Some(folder) = here.and_then(|here| self.first.folder(&here)) else { return Ok(None) };
        let OfferedFolder { path, is_repository } = &folder;
        let effect = match is_repository {
            true => "Each conversation gets a checkout of what is committed, and pushes a branch.",
            false => "It could change everything there.",
        };
        if !self
            .agrees(&format!("\nLet it work on {}? {effect}", path.display()), *is_repository)?
        {
            return Ok(None);
        }
        match self.during("Reading the folder", self.first.add_folder(&folder)).await {
            Ok(saved) => {
                saved.pushes.iter().for_each(|words| self.terminal.note(words));
                saved.gaps.iter().for_each(|gap| self.terminal.note(format!("Warning: {gap}.")));
                Ok(Some(saved.workspace.name))
            }
            Err(error) => {
                self.terminal.note(format!("It gets an empty folder, since {}.", error.message));
                Ok(None)
            }
        }
    }

    async fn converse(&self, agent: &Agent) -> Result<()> {
        let question =
            self.terminal.ask(&format!("\nAsk {} something, or press Enter: ", agent.name))?;
        let Some(question) = question.filter(|text| !text.is_empty()) else { return Ok(()) };
        let mut thread = self.first.owner.open_thread(agent, None).await?;
        thread.say(&question).await?;
        let reply = answer(&mut thread, agent, &mut Keyboard::default(), self.terminal).await?;
        self.terminal.show(&reply, || reply.text.clone())
    }

    async fn during<T>(&self, doing: &str, work: impl Future<Output = T>) -> T {
        let progress = self.terminal.progress(doing);
        let outcome = work.await;
        progress.finish_and_clear();
        outcome
    }

    /// The position of one of `options`, each of which is a name and a remark.
    fn choose(&self, title: &str, options: &[(String, String)]) -> Result<usize> {
        self.show(title, options);
        self.until_valid("A number or a name", "1", |typed| {
            position(typed, options).ok_or_else(|| {
                Error::invalid("that is none of them", "type a number or a name from the list")
            })
        })
    }

    fn show(&self, title: &str, options: &[(String, String)]) {
        self.terminal.note(format!("\n{title}"));
        for ((name, remark), number) in options.iter().zip(1..) {
            self.terminal.note(format!("{number:>3}  {name:<18} {remark}").trim_end());
        }
    }

    fn agrees(&self, question: &str, usually: bool) -> Result<bool> {
        loop {
            let prompt = format!("{question} [{}] ", if usually { "Y/n" } else { "y/N" });
            match self.line(&prompt)?.to_lowercase().as_str() {
                "" => return Ok(usually),
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => {}
            }
        }
    }

    fn until_valid<T>(
        &self,
        what: &str,
        usual: &str,
        read: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        loop {
            match read(&self.ask(what, usual)?) {
                Ok(value) => return Ok(value),
                Err(Error { message, hint, .. }) => {
                    self.terminal.note(format!("That did not work: {message}; {hint}."))
                }
            }
        }
    }

    fn ask(&self, what: &str, usual: &str) -> Result<String> {
        let prompt =
            if usual.is_empty() { format!("{what}: ") } else { format!("{what} [{usual}]: ") };
        self.line(&prompt).map(|typed| if typed.is_empty() { usual.into() } else { typed })
    }

    fn line(&self, prompt: &str) -> Result<String> {
        let ended = || Error::refused("the host is set up, but has no agent yet", BY_COMMANDS);
        self.terminal.ask(prompt)?.ok_or_else(ended)
    }
}

fn position(typed: &str, options: &[(String, String)]) -> Option<usize> {
    let numbered = typed.parse::<usize>().ok().filter(|it| (1..=options.len()).contains(it));
    let named = || options.iter().position(|(name, _)| name.eq_ignore_ascii_case(typed));
    numbered.map(|number| number - 1).or_else(named)
}
