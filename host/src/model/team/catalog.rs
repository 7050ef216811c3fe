//! The tables of a team file that make up the operator's catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Amount, Choice, Count, SECRET, WithSecrets, is_default};
use crate::model::agent::budget::DollarBudget;
use crate::model::catalog::effort::Effort;
use crate::model::catalog::forge::{Forge, ForgeKind};
use crate::model::catalog::model_data::{ModelOverrides, ModelSizes, Rates};
use crate::model::catalog::network::{HostRule, NetworkMode, NetworkRules};
use crate::model::catalog::package_registry::{PackageRegistry, RegistryKind};
use crate::model::catalog::plugin::Plugin;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Digest, ModelId, Name};

/// As `beehive plugin install`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginEntry {
    /// A `.wasm` file, its HTTPS address, or `oci://HOST/NAME[:VERSION]`.
    pub source: String,
    /// The file's SHA-256. Without it, each `apply` fetches the source again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: Option<Digest>,
    /// The minisign key that must have signed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub public_key: Option<String>,
}

/// As the file of `beehive harness add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HarnessEntry {
    /// The program: a path, or a name on PATH.
    pub executable: PathBuf,
    /// Its arguments. Each may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// By default its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// The template that runs it; by default `acp`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contract: Option<String>,
    /// What to show if the program is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_hint: String,
    /// The HTTPS address of its installation guide.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_url: String,
    /// Its variables. Each value may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// The contract's own keys, such as `profile` and `dialects`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// As `beehive provider add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProviderEntry {
    /// Which service it is.
    pub kind: Choice<ProviderKind>,
    /// Its address; needed for openai-compatible, azure and databricks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Bedrock: the region, in place of `url`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<String>,
    /// The request formats that it takes, best first; by default those of its kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialects: Vec<Choice<Dialect>>,
    /// Databricks: ask for a personal access token instead of signing in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: bool,
    /// Databricks: ask for the secret of this service principal instead of signing in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_id: Option<String>,
    /// Headers for every request. Each value may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
}

/// As `beehive runtime add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RuntimeEntry {
    /// One of `beehive harness list`.
    pub harness: Name,
    /// By default the harness's own sign-in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<Name>,
    /// The model's exact id.
    pub model: ModelId,
    /// How hard the model thinks; by default the harness's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort: Option<Choice<Effort>>,
    /// Take the model even though the provider does not list it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlisted: bool,
    /// The most tokens in a request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Option<Count>,
    /// The most tokens in one answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_output: Option<Count>,
    /// Whether the model takes images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Option<bool>,
    /// Dollars for a million input tokens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_price: Option<Amount>,
    /// Dollars for a million output tokens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_price: Option<Amount>,
    /// Dollars for a million tokens that are read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_read_price: Option<Amount>,
    /// Dollars for a million tokens that are written to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write_price: Option<Amount>,
    /// The same when they are kept for an hour or longer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_cache_write_price: Option<Amount>,
}

/// As `beehive forge add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ForgeEntry {
    /// The API that it speaks.
    pub kind: Choice<ForgeKind>,
    /// Its front page; by default the public service of its kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// The path on the server that the token is limited to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only: Option<String>,
    /// The name that Git sends with the token.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
}

/// As `beehive registry add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RegistryEntry {
    /// The package managers that it serves.
    pub kind: Choice<RegistryKind>,
    /// Its address.
    pub url: String,
    /// The npm scopes that it serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
    /// Send the token as this user's password.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
}

/// As `beehive workspace add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkspaceEntry {
    /// A Git URL, or a folder. A relative path starts at this file.
    pub location: PathBuf,
    /// Work in the folder itself. What agents write there can run as you.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// Have pushed branches appear in the folder, and not go to its `origin`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_remote: bool,
    /// Further paths that its agents may read and run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read: Vec<PathBuf>,
    /// A shell command that prepares each checkout, with the public internet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Option<String>,
    /// A shell command that work must pass before a pull request is opened or updated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<String>,
    /// Let the repository's own settings for a harness take effect, also those that run programs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trust: bool,
    /// Give its agents none of your toolchains but those of `read`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_toolchains: bool,
    /// Variables for its agents and commands. Each value may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// What its agents may reach, besides what all may.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Option<NetworkEntry>,
}

/// As `beehive tool add`. It has either `command` or `url`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToolEntry {
    /// The program of a stdio server, and its arguments. Each argument may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    /// The address of a server that speaks streamable HTTP. It may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Further paths that the program may read and run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read: Vec<PathBuf>,
    /// The program's variables. Each value may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Headers to send to `url`. Each value may be `<secret>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
}

/// As `beehive skill add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SkillEntry {
    /// A skill's folder, or a folder of those.
    pub path: PathBuf,
}

/// As `beehive driver add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DriverEntry {
    /// The path of `buzz-acp`, or its name on PATH.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acp: Option<PathBuf>,
    /// The path of Buzz's command line, or its name on PATH.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cli: Option<PathBuf>,
}

/// As `beehive network set` and `allow`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NetworkEntry {
    /// By default `listed`, and in a workspace the host's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<Choice<NetworkMode>>,
    /// Each is `HOST` or `HOST:PORT`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: BTreeSet<HostRule>,
}

/// As `beehive budget set`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct BudgetEntry {
    /// For a UTC day.
    #[serde(default, skip_serializing_if = "is_default")]
    pub daily_dollars: Option<Amount>,
    /// For a UTC month.
    #[serde(default, skip_serializing_if = "is_default")]
    pub monthly_dollars: Option<Amount>,
}

impl From<&Plugin> for PluginEntry {
    fn from(plugin: &Plugin) -> Self {
        Self {
            source: plugin.source.clone(),
            sha256: Some(plugin.digest.clone()),
            public_key: plugin.signer.clone(),
        }
    }
}

impl From<&Provider> for ProviderEntry {
    fn from(provider: &Provider) -> Self {
        let kind = provider.kind;
        let gives_it = |typed: Option<&str>| kind.base(typed).is_ok_and(|url| url == provider.url);
        // An address with no version would get one, unless a route follows it.
        let spellings = [provider.route(""), provider.route(Dialect::OpenaiChat.path())];
        let url = spellings.iter().find(|url| gives_it(Some(url))).unwrap_or(&spellings[0]);
        let dialects = provider.dialects.iter().filter(|_| provider.dialects != kind.dialects());
        let plain = provider.headers.iter().map(|(name, value)| (name.to_string(), value.clone()));
        let secret = provider.secret_headers.iter().map(|name| (name.to_string(), SECRET.into()));
        Self {
            kind: Choice(kind),
            url: (!gives_it(None)).then(|| url.clone()),
            region: None,
            dialects: dialects.copied().map(Choice).collect(),
            token: false,
            client_id: None,
            headers: plain.chain(secret).collect(),
        }
    }
}

impl From<&Runtime> for RuntimeEntry {
    fn from(runtime: &Runtime) -> Self {
        let ModelOverrides { sizes, rates } = runtime.overrides;
        Self {
            harness: runtime.harness.clone(),
            provider: runtime.provider.clone(),
            model: runtime.model.clone(),
            effort: runtime.effort.map(Choice),
            unlisted: false,
            context: sizes.context.map(Count),
            max_output: sizes.output.map(Count),
            images: sizes.images,
            input_price: rates.input.map(Amount),
            output_price: rates.output.map(Amount),
            cache_read_price: rates.cache_read.map(Amount),
            cache_write_price: rates.cache_write.map(Amount),
            long_cache_write_price: rates.cache_write_hour.map(Amount),
        }
    }
}

impl RuntimeEntry {
    pub fn runtime(&self, name: Name) -> Runtime {
        let sizes = ModelSizes {
            context: self.context.map(|it| it.0),
            output: self.max_output.map(|it| it.0),
            images: self.images,
        };
        let rates = Rates {
            input: self.input_price.map(|it| it.0),
            output: self.output_price.map(|it| it.0),
            cache_read: self.cache_read_price.map(|it| it.0),
            cache_write: self.cache_write_price.map(|it| it.0),
            cache_write_hour: self.long_cache_write_price.map(|it| it.0),
        };
        Runtime {
            name,
            harness: self.harness.clone(),
            provider: self.provider.clone(),
            model: self.model.clone(),
            effort: self.effort.map(|it| it.0),
            retired: false,
            overrides: ModelOverrides { sizes, rates },
        }
    }
}

impl From<&Forge> for ForgeEntry {
    fn from(forge: &Forge) -> Self {
        let url = forge.url.as_str().trim_end_matches('/');
        Self {
            kind: Choice(forge.kind),
            url: (Some(url) != forge.kind.public_url()).then(|| url.into()),
            only: forge.only.clone(),
            user: forge.user.clone(),
        }
    }
}

impl From<&PackageRegistry> for RegistryEntry {
    fn from(PackageRegistry { index, user, .. }: &PackageRegistry) -> Self {
        Self {
            kind: Choice(index.kind),
            url: index.url.to_string(),
            scopes: index.scopes.clone(),
            user: user.clone(),
        }
    }
}

impl From<&NetworkRules> for NetworkEntry {
    fn from(rules: &NetworkRules) -> Self {
        let allow = rules.allowed.iter().map(|allowed| allowed.rule.clone()).collect();
        Self { mode: rules.mode.map(Choice), allow }
    }
}

impl From<DollarBudget> for BudgetEntry {
    fn from(DollarBudget { daily, monthly }: DollarBudget) -> Self {
        Self { daily_dollars: daily.map(Amount), monthly_dollars: monthly.map(Amount) }
    }
}

impl BudgetEntry {
    pub fn budget(&self) -> DollarBudget {
        let daily = self.daily_dollars.map(|it| it.0);
        let monthly = self.monthly_dollars.map(|it| it.0);
        DollarBudget::default().changed(DollarBudget { daily, monthly })
    }
}

impl WithSecrets for HarnessEntry {
    fn values_mut(&mut self) -> Vec<(String, &mut String)> {
        numbered("args", &mut self.args).chain(named("env", &mut self.env)).collect()
    }
}

impl WithSecrets for WorkspaceEntry {
    fn values_mut(&mut self) -> Vec<(String, &mut String)> {
        named("env", &mut self.env).collect()
    }
}

impl WithSecrets for ToolEntry {
    fn values_mut(&mut self) -> Vec<(String, &mut String)> {
        let arguments = numbered("command", &mut self.command).skip(1);
        let url = self.url.iter_mut().map(|url| ("url".to_owned(), url));
        let values = named("env", &mut self.env).chain(named("headers", &mut self.headers));
        arguments.chain(url).chain(values).collect()
    }
}

fn numbered<'a>(
    key: &'static str,
    values: &'a mut [String],
) -> impl Iterator<Item = (String, &'a mut String)> {
    values.iter_mut().zip(1..).map(move |(value, number)| (format!("{key}.{number}"), value))
}

fn named<'a>(
    key: &'static str,
    values: &'a mut BTreeMap<String, String>,
) -> impl Iterator<Item = (String, &'a mut String)> {
    values.iter_mut().map(move |(name, value)| (format!("{key}.{name}"), value))
}
