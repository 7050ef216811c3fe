//! One session as a contract sees it, recorded from a real harness or written by hand.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::contract::{
    self, Access, EndedTurn, Found, Gateway, Launch, Opening, Outcome, ResolvedHarness,
};
use crate::model::catalog::definition::Definition;
use crate::model::catalog::effort::Effort;
use crate::model::catalog::provider::{Dialect, ProviderKind};
use crate::model::text::line;
use crate::model::{Context, Error, ModelId, Permissions, Result};
use crate::store::files;

const FOLDER: &str = "transcripts";
const SIZE_LIMIT: usize = 8 * 1024 * 1024;

// A replay's stand-ins for what differs from one recording to the next.
pub const HOME: &str = "/kit/home";
pub const WORKSPACE: &str = "/kit/workspace";
pub const PROGRAMS: &str = "/kit/programs";
pub const GATEWAY: &str = "http://gateway.invalid";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Transcript {
    /// The program and version that was recorded, or what a hand-written one rests on.
    pub origin: String,
    /// A harness, or the template of `definition`.
    pub harness: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Custom>,
    /// None: the harness uses its own sign-in.
    pub dialect: Option<Dialect>,
    pub model: ModelId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    pub permissions: Permissions,
    #[serde(default)]
    pub sandboxed: bool,
    pub profile: String,
    /// The session to load, in place of a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<String>,
    /// `initialize`, then each call of the contract.
    pub calls: Vec<Answered>,
    /// Words of the refusal that the calls must end in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Updates that `watch` must let pass.
    #[serde(default)]
    pub updates: Vec<Value>,
    #[serde(default)]
    pub turns: Vec<Turn>,
}

/// The part of a custom harness's definition that its contract sees.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Custom {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Answered {
    pub method: String,
    /// None: any will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Result(Value),
    Error(Value),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub messages: Vec<String>,
    #[serde(default)]
    pub used_tools: bool,
    #[serde(flatten)]
    pub answer: Answer,
    pub provider_status: Option<u16>,
    pub outcome: Judged,
}

/// An outcome, without the words that describe a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judged {
    Reply(String),
    NeedsSignIn,
    OutOfQuota,
    Retry,
    Failed,
}

impl Transcript {
    /// The transcripts of the contract in `folder`, by file name.
    pub fn read_all(folder: &Path) -> Result<Vec<(String, Self)>> {
        let folder = folder.join(FOLDER);
        let mut transcripts = Vec::new();
        if folder.exists() {
            for entry in folder
                .read_dir()
                .context(format_args!("cannot read {}", folder.display()))?
                .flatten()
            {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.to_ascii_lowercase().ends_with(".json") && !name.starts_with('.') {
                    transcripts.push((name, Self::read(&entry.path())?));
                }
            }
        }
        transcripts.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(transcripts)
    }

    fn read(path: &Path) -> Result<Self> {
        let invalid = |why: String| {
            let message = format!("{} is no transcript: {}", path.display(), line(&why, 300));
            Error::invalid(
                message,
                "mend it, or record it again with `beehive plugin test DIR --live`",
            )
        };
        let text = files::read_text(path, SIZE_LIMIT)?;
        let transcript: Self =
            serde_json::from_str(&text).map_err(|cause| invalid(cause.to_string()))?;
        if transcript.calls.first().is_none_or(|first| first.method != "initialize") {
            return Err(invalid("its first call is not `initialize`".into()));
        }
        Ok(transcript)
    }

    pub(super) fn write(&self, folder: &Path, name: &str) -> Result<()> {
        let (folder, text) =
            (folder.join(FOLDER), serde_json::to_string_pretty(self).context("cannot encode")?);
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join(name), text + "\n"));
        written.context(format_args!("cannot write {name} in {}", folder.display()))
    }

    /// Whether the harness said that it loads sessions.
    pub(super) fn can_load(&self) -> bool {
        let hello = self.calls.first().map(|call| &call.answer);
        matches!(hello, Some(Answer::Result(hello)) if hello["agentCapabilities"]["loadSession"] == true)
    }

    pub(super) fn definition(&self) -> Result<Option<Definition>> {
        let Some(Custom { args, env, options }) = self.definition.clone() else { return Ok(None) };
        Ok(Some(Definition {
            id: "custom".parse()?,
            label: "Custom".into(),
            executable: Path::new(PROGRAMS).join("main"),
            args,
            env,
            install_hint: String::new(),
            install_url: String::new(),
            contract: self.harness.clone(),
            options,
        }))
    }

    pub(super) fn launch(&self, resolved: &ResolvedHarness) -> Launch {
        let found = |name: &String| Found {
            program: name.clone(),
            path: format!("{PROGRAMS}/{name}"),
            probe_output: None,
        };
        let gateway = |dialect: Dialect| Gateway {
            url: GATEWAY.into(),
            dialects: vec![dialect.into()],
            provider_kind: ProviderKind::OpenaiCompatible.to_string(),
        };
        Launch {
            harness: resolved.harness.id.clone(),
            definition: resolved.wit_definition(),
            programs: resolved
                .harness
                .programs
                .iter()
                .map(|program| found(&program.name))
                .collect(),
            access: self.dialect.map(gateway).map_or(Access::OwnLogin, Access::Gateway),
            model: self.model.to_string(),
            effort: self.effort.map(|effort| effort.to_string()),
            profile: self.profile.clone(),
            instructions: Vec::new(),
            permissions: self.permissions.into(),
            sandboxed: self.sandboxed,
            home: HOME.into(),
            workspace: WORKSPACE.into(),
            tools: Vec::new(),
        }
    }

    pub(super) fn opening(&self) -> Opening {
        self.load.clone().map_or(Opening::New, Opening::Load)
    }
}

impl Custom {
    /// Of each value, which may be a secret, only the placeholders are kept.
    pub fn withholding(definition: &Definition) -> Self {
        let placeholders = |variable: contract::DefinedVariable| {
            (
                variable.name,
                variable.placeholders.iter().map(|name| format!("{{{{{name}}}}}")).collect(),
            )
        };
        let env = contract::Definition::from(definition)
            .variables
            .into_iter()
            .map(placeholders)
            .collect();
        Self { args: definition.args.clone(), env, options: definition.options.clone() }
    }
}

impl Answer {
    /// JSON-RPC's "invalid params".
    pub fn rejection() -> Self {
        Self::Error(serde_json::json!({ "code": -32602, "message": "Invalid params" }))
    }

    pub fn to_wit(&self) -> Result<String, String> {
        match self {
            Self::Result(result) => Ok(result.to_string()),
            Self::Error(error) => Err(error.to_string()),
        }
    }
}

impl From<&Turn> for EndedTurn {
    fn from(turn: &Turn) -> Self {
        let Turn { messages, used_tools, provider_status, .. } = turn.clone();
        Self { messages, used_tools, answer: turn.answer.to_wit(), provider_status }
    }
}

impl From<Outcome> for Judged {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Reply(text) => Self::Reply(text),
            Outcome::NeedsSignIn => Self::NeedsSignIn,
            Outcome::OutOfQuota(_) => Self::OutOfQuota,
            Outcome::Retry(_) => Self::Retry,
            Outcome::Failed(_) => Self::Failed,
        }
    }
}
