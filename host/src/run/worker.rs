//! One harness process, and the gate that its sessions pass before any prompt.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::tools::ToolRoute;
use super::{HostContext, LaunchSpec, folders};
use crate::acp::{self, Connection, Incoming, Tap};
use crate::contract::{AcpCall, Evidence, Exchange, Launch, ModelAccess, Opening, OpeningStep};
use crate::gateway::TokenGuard;
use crate::keeper::{Keeper, Tail};
use crate::model::text::{fenced, quoted};
use crate::model::{Context, Error, Result};

/// How long a harness that has closed its output gets to exit, so that its status is known.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// The images that providers take inside a request.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_LIMIT: usize = 3 << 20;
const LOGS: &str = "run `beehive agent logs AGENT`";

/// Dropping it ends its whole tree, as a task of its tracker.
pub struct Worker {
    pub(super) launch_spec: LaunchSpec,
    pub(super) acp: Connection,
    pub(super) pass: Option<TokenGuard>,
    /// Those that have passed the gate.
    pub(super) sessions: Vec<String>,
    /// What goes with the next prompt, as ACP content blocks.
    pub(super) attachments: Vec<Value>,
    pub(super) tools: ToolRoute,
    temporary: PathBuf,
    initialized: Option<Exchange>,
    /// An update that the contract has yet to see, kept here to survive a cancelled wait.
    unwatched: Option<String>,
    stderr: Tail,
    stderr_reader: JoinHandle<()>,
    keeper: Arc<Keeper>,
    /// What is given up only when the tree is gone.
    held: Vec<Box<dyn Any + Send + Sync>>,
    tracker: TaskTracker,
}

impl Worker {
    pub async fn launch(
        context: &HostContext,
        launch_spec: LaunchSpec,
        tracker: &TaskTracker,
        tap: Option<Tap>,
    ) -> Result<Self> {
        let plan = launch_spec.resolved.plan(&launch_spec.launch).await?;
        let pass = launch_spec.admission.clone().map(|admission| context.gateway.admit(admission));
        let (spec, temporary) = launch_spec.spec(
            context,
            &plan,
            &plan.command,
            pass.as_ref().map(TokenGuard::token),
        )?;
        let (launcher, own_tracker) = (context.launcher.clone(), tracker.clone());
        // As a task, so that a cancelled launch still ends in a worker that is dropped.
        let launching = tracker.spawn(async move {
            let (keeper, pipes) = launcher.spawn(spec).await?;
            let stderr = Tail::default();
            Ok(Self {
                launch_spec,
                acp: Connection::new(pipes.stdin, pipes.stdout, tap),
                pass,
                sessions: vec![],
                attachments: vec![],
                tools: ToolRoute::default(),
                temporary: temporary.path().into(),
                initialized: None,
                unwatched: None,
                stderr_reader: tokio::spawn(stderr.clone().follow(pipes.stderr)),
                stderr,
                keeper: Arc::new(keeper),
                held: vec![Box::new(temporary)],
                tracker: own_tracker,
            })
        });
        launching.await.context("cannot launch the harness")?
    }

    pub(super) fn hold(&mut self, thing: impl Any + Send + Sync) {
        self.held.push(Box::new(thing));
    }

    /// Opens a session as the contract directs, and checks what it proves.
    pub async fn open(&mut self, opening: &Opening) -> Result<Evidence> {
        let first = match self.initialized.clone() {
            Some(exchange) => exchange,
            None => self.initialize().await?,
        };
        let mut so_far = vec![first];
        loop {
            match self
                .launch_spec
                .resolved
                .next_step(&self.launch_spec.launch, opening, &so_far)
                .await?
            {
                OpeningStep::Call(call) => so_far.push(self.exchange(call).await?),
                OpeningStep::Ready(evidence) => {
                    check_evidence(&self.launch_spec.launch, &evidence)?;
                    self.sessions.push(evidence.session.clone());
                    return Ok(evidence);
                }
            }
        }
    }

    /// Whether it has said that it can resume sessions. Before `initialize`, perhaps.
    pub(super) fn may_load(&self) -> bool {
        self.initialized
            .as_ref()
            .is_none_or(|first| greeting(first)["agentCapabilities"]["loadSession"] == true)
    }

    /// Puts a file into its TMPDIR, and into the next prompt too if it is an image that the harness takes.
    pub(super) fn attach(&mut self, name: &str, mime: &str, bytes: &[u8]) -> Result<PathBuf> {
        folders::write_files(&self.temporary, &[(name.to_owned(), bytes)])?;
        let takes_images = self.initialized.as_ref().is_some_and(|first| {
            greeting(first)["agentCapabilities"]["promptCapabilities"]["image"] == true
        });
        if takes_images && IMAGES.contains(&mime) && bytes.len() <= IMAGE_LIMIT {
            self.attachments.push(
                json!({ "type": "image", "mimeType": mime, "data": BASE64_STANDARD.encode(bytes) }),
            );
        }
        Ok(self.temporary.join(name))
    }

    /// Returns when no process of its tree is left.
    pub async fn stop(mut self) {
        self.pass = None;
        self.keeper.stop().await;
    }

    /// Cancel-safe. Fails with a `Refused` error on drift, and an `Unavailable` one when the harness is gone.
    pub(super) async fn next(&mut self) -> Result<Incoming> {
        loop {
            self.watch().await?;
            match self.acp.next().await {
                Ok(Some(Incoming::Update { session, update })) if !acp::is_content(&update) => {
                    self.unwatched = self.sessions.contains(&session).then(|| update.to_string());
                }
                Ok(Some(incoming)) => return Ok(incoming),
                Ok(None) => {
                    let exit = timeout(LAST_WORDS, self.keeper.exited()).await;
                    if !self.stderr_reader.is_finished() {
                        let _ = timeout(LAST_WORDS, &mut self.stderr_reader).await;
                    }
                    return Err(self.error_with_stderr(
                        &exit.map_or("closed its output".into(), |exit| exit.to_string()),
                    ));
                }
                Err(error) => {
                    return Err(
                        self.error_with_stderr(&format!("broke the protocol: {}", error.message))
                    );
                }
            }
        }
    }

    /// Shows the contract the update that it has yet to see. Cancel-safe.
    pub(super) async fn watch(&mut self) -> Result<()> {
        let Some(update) = &self.unwatched else { return Ok(()) };
        let watched = self.launch_spec.resolved.watch(&self.launch_spec.launch, update).await;
        self.unwatched = None;
        Ok(watched?)
    }

    /// Keeps watch between turns, when nothing may use a tool. Cancel-safe.
    pub(super) async fn idle(&mut self) -> Error {
        loop {
            match self.next().await {
                Ok(Incoming::Permission(permission)) => self.acp.decide(permission, None),
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }

    /// What the harness did wrong, with the last of its standard error.
    pub(super) fn error_with_stderr(&self, what: &str) -> Error {
        let (last, mut message) = (self.stderr.lines().join("\n"), format!("the harness {what}"));
        if !last.is_empty() {
            message += &format!(", after writing:\n{}\n", fenced(&self.redact(&last)));
        }
        Error::unavailable(message, LOGS)
    }

    /// A shell command can print the worker's token, and an answer or a post can repeat it.
    pub(super) fn redact(&self, text: &str) -> String {
        match &self.pass {
            Some(pass) => text.replace(pass.token().expose_secret(), "[token]"),
            None => text.into(),
        }
    }

    pub(super) fn redact_json(&self, value: &mut Value) {
        *value = serde_json::from_str(&self.redact(&value.to_string())).unwrap_or_default();
    }

    async fn initialize(&mut self) -> Result<Exchange> {
        let params = Connection::initialize_params().to_string();
        let first = self.exchange(AcpCall { method: "initialize".into(), params }).await?;
        let version = &greeting(&first)["protocolVersion"];
        if first.answer.is_ok() && *version != acp::VERSION {
            let message = format!(
                "the harness speaks protocol {}, not {}",
                quoted(&version.to_string()),
                acp::VERSION
            );
            return Err(Error::refused(message, "run `beehive harness list`"));
        }
        Ok(self.initialized.insert(first).clone())
    }

    async fn exchange(&mut self, call: AcpCall) -> Result<Exchange> {
        let params =
            serde_json::from_str(&call.params).context("the contract's parameters are not JSON")?;
        let id = self.acp.call(&call.method, params);
        loop {
            match self.next().await? {
                Incoming::Answer(answered, answer) if answered == id => {
                    let text = |value: Value| self.redact(&value.to_string());
                    return Ok(Exchange { call, answer: answer.map(text).map_err(text) });
                }
                Incoming::Permission(permission) => self.acp.decide(permission, None),
                // A loaded session replays its history.
                _ => {}
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let (keeper, held) = (self.keeper.clone(), std::mem::take(&mut self.held));
        self.stderr_reader.abort();
        self.tracker.spawn(async move {
            keeper.stop().await;
            drop(held);
        });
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

fn greeting(first: &Exchange) -> Value {
    first.answer.as_ref().ok().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
