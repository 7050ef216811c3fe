//! One harness process, and the proof that each of its sessions gives before any prompt.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::OptionFuture;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::HostContext;
use super::announcements::Announcements;
use super::error::WorkerError;
use super::events::SteeringMessage;
use super::git::WorkerGit;
use super::launch_spec::LaunchSpec;
use super::mcp::ToolRoute;
use super::work_log::WorkLog;
use crate::acp::{self, Connection, DropLog, Incoming, Tap};
use crate::contract::{
    AcpCall, ContractError, Evidence, Exchange, Launch, ModelAccess, Opening, OpeningStep,
    RefusalCause,
};
use crate::egress::Proxy;
use crate::gateway::TokenGuard;
use crate::keeper::{Keeper, Tail};
use crate::model::buzz::files::IMAGES;
use crate::model::money::Spend;
use crate::model::redaction::Redactor;
use crate::model::text::{fenced, line, quoted};
use crate::model::{Context, Error, Result};
use crate::task;

/// How long a harness that has closed its output gets to exit, so that its status is known.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Bytes in an image that goes inside a prompt, and the encoded bytes of all that do.
const IMAGE_LIMIT: usize = 3 << 20;
const IMAGES_LIMIT: usize = 16 << 20;
/// A shorter value of a custom harness's variable is taken for a setting, not a secret.
const SHORTEST_DEFINED_SECRET: usize = 16;
const LOGS: &str = "run `beehive agent logs AGENT`";

/// A running harness. Dropping it ends all of its processes, in a task of its tracker.
pub struct Worker {
    pub(super) launch_spec: LaunchSpec,
    pub(super) acp: Connection,
    /// None: the harness has its own sign-in.
    pub(super) token: Option<TokenGuard>,
    /// Those that are proven.
    pub(super) sessions: Vec<String>,
    /// What goes with the next prompt, as ACP content blocks.
    pub(super) attachments: Vec<Value>,
    pub(super) tools: ToolRoute,
    /// Its conversation has a repository to push to.
    pub(super) can_push: bool,
    pub(super) announcements: Announcements,
    /// Where the messages come from that are for the next turn, once it runs.
    pub(super) steering: Option<mpsc::UnboundedReceiver<SteeringMessage>>,
    pub(super) work: WorkLog,
    pub(super) temporary: PathBuf,
    initialized: Option<Exchange>,
    /// An update that the contract has yet to see, kept here to survive a cancelled wait.
    unwatched: Option<String>,
    stderr: Tail,
    stderr_reader: JoinHandle<Option<()>>,
    keeper: Arc<Keeper>,
    proxy: Option<Proxy>,
    /// What is given up only when the tree is gone.
    held: Vec<Box<dyn Any + Send + Sync>>,
    tracker: TaskTracker,
    log: Arc<dyn Fn(String) + Send + Sync>,
}

impl Worker {
    /// `log` takes lines for the agent's log. `held` is kept until the last of its processes is gone.
    pub async fn launch(
        context: &HostContext,
        launch_spec: LaunchSpec,
        tracker: &TaskTracker,
        tap: Option<Tap>,
        log: impl Fn(String) + Send + Sync + 'static,
        held: impl Any + Send + Sync,
    ) -> Result<Self, WorkerError> {
        let plan = launch_spec.resolved.plan(&launch_spec.launch).await?;
        let token = launch_spec.admission.clone().map(|admission| context.gateway.admit(admission));
        let (mut spec, temporary) = launch_spec.spec(
            context,
            &plan,
            &plan.command,
            token.as_ref().map(TokenGuard::token),
        )?;
        spec.give_own_port()?;
        launch_spec.git.iter().for_each(|git| git.add_to(&mut spec));
        if let Some(token) = &token {
            spec.serve(context.gateway.port_for(token));
        }
        let proxy = match &launch_spec.network {
            Some(network) => Some(network.connect(context, &mut spec).await?),
            None => None,
        };
        let log = Arc::new(log);
        let drops = drop_log(log.clone(), token.as_ref().map(|guard| guard.token().clone()));
        let launcher = context.launcher.clone();
        let own_tracker = tracker.clone();
        // As a task, so that a cancelled launch still ends in a worker that is dropped.
        let launching = tracker.spawn(async move {
            let (keeper, pipes) = launcher.spawn(spec).await?;
            let stderr = Tail::default();
            Ok(Self {
                launch_spec,
                acp: Connection::new(pipes.stdin, pipes.stdout, tap, drops),
                token,
                sessions: vec![],
                attachments: vec![],
                can_push: false,
                tools: ToolRoute::default(),
                announcements: Announcements::default(),
                steering: None,
                work: WorkLog::default(),
                temporary: temporary.path().into(),
                initialized: None,
                unwatched: None,
                stderr_reader: task::spawn(
                    "reading a harness's errors",
                    stderr.clone().follow(pipes.stderr),
                ),
                stderr,
                keeper: Arc::new(keeper),
                proxy,
                held: vec![Box::new(temporary), Box::new(held)],
                tracker: own_tracker,
                log,
            })
        });
        launching.await.context("cannot launch the harness")?
    }

    /// What its latest turn has used so far. None: its requests do not pass the gateway.
    pub fn turn_spend(&self) -> Option<Spend> {
        self.token.as_ref().map(TokenGuard::turn_spend)
    }

    /// Whether a local port has been allowed or removed since its launch, so that it must be replaced.
    pub(super) async fn has_other_ports(&self) -> bool {
        OptionFuture::from(self.proxy.as_ref().map(Proxy::has_other_ports)).await == Some(true)
    }

    /// Opens a session as the contract directs, and checks what it proves.
    pub async fn open(&mut self, opening: &Opening) -> Result<Evidence, WorkerError> {
        let first = match self.initialized.clone() {
            Some(exchange) => exchange,
            None => self.initialize().await?,
        };
        let mut so_far = vec![first];
        let evidence = loop {
            let LaunchSpec { resolved, launch, .. } = &self.launch_spec;
            match resolved.next_step(launch, opening, &so_far).await {
                Ok(OpeningStep::Call(call)) => so_far.push(self.exchange(call).await?),
                Ok(OpeningStep::Ready(evidence)) => break evidence,
                // An error, even to setting the model, says nothing of what the harness runs.
                Err(ContractError::Refused(refusal))
                    if matches!(
                        refusal.cause,
                        RefusalCause::WrongModel | RefusalCause::WrongEffort
                    ) && so_far.last().is_some_and(|last| last.answer.is_ok()) =>
                {
                    return Err(WorkerError::Drifted(refusal.into()));
                }
                Err(error) => return Err(error.into()),
            }
        };
        let launch = &self.launch_spec.launch;
        let is_silent = evidence.model.is_none() && launch.access == ModelAccess::OwnLogin;
        check_evidence(launch, &evidence).map_err(if is_silent {
            WorkerError::Failed
        } else {
            WorkerError::Drifted
        })?;
        self.sessions.push(evidence.session.clone());
        Ok(evidence)
    }

    /// Whether it has said that it can resume sessions. Before `initialize`, perhaps.
    pub(super) fn may_load(&self) -> bool {
        self.initialized
            .as_ref()
            .is_none_or(|first| greeting(first)["agentCapabilities"]["loadSession"] == true)
    }

    /// Puts a file into the next prompt, if it is an image that the harness takes.
    pub(super) fn show_image(&mut self, mime: &str, bytes: &[u8]) {
        let shown = self.attachments.iter().filter_map(|image| image["data"].as_str());
        let has_room = shown.map(str::len).sum::<usize>() + bytes.len() * 4 / 3 <= IMAGES_LIMIT;
        let takes_images = self.initialized.as_ref().is_some_and(|first| {
            greeting(first)["agentCapabilities"]["promptCapabilities"]["image"] == true
        });
        if takes_images && has_room && IMAGES.contains(&mime) && bytes.len() <= IMAGE_LIMIT {
            self.attachments.push(
                json!({ "type": "image", "mimeType": mime, "data": BASE64_STANDARD.encode(bytes) }),
            );
        }
    }

    /// Returns when no process of its tree is left.
    pub async fn stop(mut self) {
        self.token = None;
        self.proxy = None;
        self.launch_spec.git.iter().for_each(WorkerGit::stop);
        self.keeper.stop().await;
    }

    /// The next frame for a turn. A proven session's other updates than content go to the
    /// contract instead. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Incoming, WorkerError> {
        loop {
            self.watch().await?;
            let incoming = self.acp.next().await;
            if let Ok(Some(Incoming::Update { update, .. })) = &incoming {
                self.announcements.note(update);
            }
            match incoming {
                Ok(Some(Incoming::Update { session, update }))
                    if !acp::is_content(&update) && self.sessions.contains(&session) =>
                {
                    if update["sessionUpdate"] == "notice" {
                        let [title, more] = ["title", "description"]
                            .map(|it| update[it].as_str().unwrap_or_default());
                        self.log(format!("the harness notes: {title} {more}").trim_end());
                    }
                    self.note_work(&update);
                    self.unwatched = Some(update.to_string());
                }
                Ok(Some(incoming)) => return Ok(incoming),
                Ok(None) => {
                    let exit = timeout(LAST_WORDS, self.keeper.exited()).await;
                    if !self.stderr_reader.is_finished() {
                        let _ = timeout(LAST_WORDS, &mut self.stderr_reader).await;
                    }
                    let what =
                        exit.map_or("closed its input or output".into(), |exit| exit.to_string());
                    return Err(WorkerError::Gone(self.error_with_stderr(&what)));
                }
                Err(error) => {
                    let what = format!("broke the protocol: {error}");
                    return Err(WorkerError::Gone(self.error_with_stderr(&what)));
                }
            }
        }
    }

    /// Shows the contract the update that it has yet to see. Cancel-safe.
    pub(super) async fn watch(&mut self) -> Result<(), WorkerError> {
        let Some(update) = &self.unwatched else { return Ok(()) };
        let watched = self.launch_spec.resolved.watch(&self.launch_spec.launch, update).await;
        self.unwatched = None;
        watched.map_err(|error| match error {
            ContractError::Refused(refusal) if refusal.cause != RefusalCause::NeedsSignIn => {
                WorkerError::Drifted(refusal.into())
            }
            error => error.into(),
        })
    }

    /// Keeps watch between turns, when nothing may use a tool. Cancel-safe.
    pub(super) async fn idle(&mut self) -> WorkerError {
        loop {
            match self.next().await {
                Ok(incoming) => self.acp.dismiss(incoming),
                Err(error) => return error,
            }
        }
    }

    /// What the harness did wrong, with the last of its standard error.
    pub(super) fn error_with_stderr(&self, what: &str) -> Error {
        let last = self.stderr.lines().join("\n");
        let mut message = format!("the harness {what}");
        if !last.is_empty() {
            message += &format!(", after writing:\n{}\n", fenced(&self.redact(&last)));
        }
        Error::unavailable(message, LOGS)
    }

    /// A shell command can print the worker's token, and an answer or a post can repeat it.
    pub(super) fn redact(&self, text: &str) -> String {
        redact(text, self.token.as_ref().map(TokenGuard::token))
    }

    pub(super) fn redact_json(&self, value: &mut Value) {
        *value = serde_json::from_str(&self.redact(&value.to_string())).unwrap_or_default();
    }

    /// A step is shown in the thread, though the agent did not write it for that.
    fn without_secrets(&self, text: &str) -> String {
        self.launch_spec.tooling.redact(&self.redact(text))
    }

    /// For text that leaves the host whole: its token, and the secret variables of its workspace
    /// and of its definition.
    pub(super) fn redactor(&self) -> Redactor {
        let mut redactor = self.launch_spec.tooling.redactor();
        self.token.iter().for_each(|guard| redactor.add("token", guard.token().expose_secret()));
        let defined = self.launch_spec.resolved.definition.iter().flat_map(|it| &it.env);
        let telling = defined.filter(|(_, value)| value.len() >= SHORTEST_DEFINED_SECRET);
        telling.for_each(|(name, value)| redactor.add(name, value));
        redactor
    }

    /// Shows its log of work an update.
    pub(super) fn note_work(&mut self, update: &Value) {
        let mut work = std::mem::take(&mut self.work);
        work.note(update, |text| self.without_secrets(text));
        self.work = work;
    }

    pub(super) fn log(&self, text: &str) {
        (self.log)(self.redact(text));
    }

    async fn initialize(&mut self) -> Result<Exchange, WorkerError> {
        let params = Connection::initialize_params().to_string();
        let first = self.exchange(AcpCall { method: "initialize".into(), params }).await?;
        if let Err(error) = &first.answer {
            let words = acp::error_words(&serde_json::from_str(error).unwrap_or_default());
            return Err(self
                .error_with_stderr(&format!("refused initialize: {}", line(&words, 300)))
                .into());
        }
        let version = &greeting(&first)["protocolVersion"];
        if *version != acp::VERSION {
            let message = format!(
                "the harness speaks protocol {}, not {}",
                quoted(&version.to_string()),
                acp::VERSION
            );
            return Err(Error::refused(message, "run `beehive harness list`").into());
        }
        Ok(self.initialized.insert(first).clone())
    }

    async fn exchange(&mut self, call: AcpCall) -> Result<Exchange, WorkerError> {
        let params =
            serde_json::from_str(&call.params).context("the contract's parameters are not JSON")?;
        let id = self.acp.call(&call.method, params);
        loop {
            match self.next().await? {
                Incoming::Answer(answered, answer) if answered == id => {
                    let text = |value: Value| self.redact(&value.to_string());
                    return Ok(Exchange { call, answer: answer.map(text).map_err(text) });
                }
                // A session that is being opened tells of its settings, which its evidence
                // repeats, and one that is being loaded replays its history.
                Incoming::Update { update, .. }
                    if !acp::is_content(&update) || call.method == "session/load" => {}
                other => self.acp.dismiss(other),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let keeper = self.keeper.clone();
        let held = std::mem::take(&mut self.held);
        self.stderr_reader.abort();
        self.tracker.spawn(task::logged("stopping a worker", async move {
            keeper.stop().await;
            drop(held);
        }));
    }
}

/// The host's own comparison of the evidence with the selection, whatever the contract checked.
pub fn check_evidence(launch: &Launch, evidence: &Evidence) -> Result<()> {
    let hint = "run `beehive harness list`, and check the runtime with `beehive runtime list`";
    let differs = |what: &str, reported: &str, selected: &str| {
        Err(Error::refused(
            format!("the harness reports the {what} `{reported}`, not the selected `{selected}`"),
            hint,
        ))
    };
    match (&evidence.model, &evidence.effort, &launch.effort) {
        (Some(model), ..) if *model != launch.model => differs("model", model, &launch.model),
        (None, ..) if launch.access == ModelAccess::OwnLogin => Err(Error::refused(
            "the harness reports no model, so it may run only with a provider",
            hint,
        )),
        (_, Some(reported), Some(selected)) if reported != selected => {
            differs("effort", reported, selected)
        }
        _ => Ok(()),
    }
}

fn drop_log(
    log: Arc<impl Fn(String) + Send + Sync + 'static>,
    token: Option<SecretString>,
) -> DropLog {
    DropLog::new(move |what| {
        log(format!(
            "dropped, between host and harness: {}",
            line(&redact(what, token.as_ref()), 300)
        ));
    })
}

fn redact(text: &str, token: Option<&SecretString>) -> String {
    token.map_or_else(|| text.into(), |token| text.replace(token.expose_secret(), "[token]"))
}

/// The result of `initialize`.
fn greeting(first: &Exchange) -> Value {
    first.answer.as_ref().ok().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
