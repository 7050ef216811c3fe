//! `beehive provider`.

use oauth2::AuthorizationCode;
use secrecy::SecretString;

use super::Terminal;
use super::keyboard::Keyboard;
use crate::cli::values::one_of;
use crate::client::{CredentialMethod, KeyKind, Operator, ProviderQuestions, SavedProvider};
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::{Error, Name, Result, text};
use crate::provider::oauth::{PasteError, SignIn};
use crate::store::Layout;

/// The verbs of `beehive provider`.
#[derive(clap::Subcommand)]
pub(super) enum ProviderCommand {
    /// Add a model service, with its key from a hidden prompt or standard input
    Add(ProviderAddArgs),
    /// List the providers
    List,
    /// List the models that a provider offers
    Models {
        /// One of `beehive provider list`
        name: Name,
    },
    /// Sign in to a Databricks workspace again, in the browser
    Login {
        /// One of `beehive provider list`
        name: Name,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Replace the key, from a hidden prompt or standard input; running agents use the new one at once
    SetKey {
        /// One of `beehive provider list`
        name: Name,
        /// Databricks: the key is the secret of this service principal
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
    },
    /// Remove a provider and its credential
    Remove {
        /// One of `beehive provider list`
        name: Name,
    },
}

/// The arguments of `beehive provider add`.
#[derive(clap::Args)]
pub(super) struct ProviderAddArgs {
    /// What to call it in `runtime add --provider`
    name: Name,
    /// Which service it is
    #[arg(long, ignore_case = true, value_parser = one_of::<ProviderKind>())]
    kind: ProviderKind,
    /// The service's address, with or without /v1; needed for openai-compatible and databricks
    #[arg(long)]
    url: Option<String>,
    /// A request format that the service takes, best first [default: those of its kind]
    #[arg(long = "dialect", value_name = "DIALECT", ignore_case = true, value_parser = one_of::<Dialect>(), value_delimiter = ',')]
    dialects: Vec<Dialect>,
    /// Agree to plain HTTP to a private address
    #[arg(long)]
    allow_http: bool,
    /// Databricks: read a personal access token instead of signing in
    #[arg(long, group = "databricks")]
    token: bool,
    /// Databricks: read the secret of this service principal instead of signing in
    #[arg(long, value_name = "ID", group = "databricks")]
    client_id: Option<String>,
    /// Databricks: only print the address to open
    #[arg(long, group = "databricks")]
    no_browser: bool,
}

impl ProviderCommand {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let operator = if matches!(self, Self::List) {
            Operator::browse(layout)
        } else {
            Operator::open(layout)
        }?;
        match self {
            Self::Add(add) => add.run(&operator, terminal).await,
            Self::List => terminal.table(
                &operator.list::<Provider>()?,
                "No providers yet. Run `beehive provider add NAME --kind KIND`.",
                ["NAME", "KIND", "URL", "DIALECTS"],
                |each| {
                    [
                        each.name.to_string(),
                        each.kind.to_string(),
                        each.route(""),
                        text::list(&each.dialects),
                    ]
                },
            ),
            Self::Models { name } => models(&operator, &name, terminal).await,
            Self::Login { name, no_browser } => {
                let mut answers = TerminalAnswers { no_browser, ..TerminalAnswers::new(terminal) };
                let saved = operator
                    .replace_credential(&name, Some(CredentialMethod::Browser), &mut answers)
                    .await?;
                show(&saved, "Signed in to", terminal)
            }
            Self::SetKey { name, client_id } => {
                let method = if client_id.is_some() {
                    CredentialMethod::Principal
                } else {
                    CredentialMethod::Key
                };
                let mut answers = TerminalAnswers { client_id, ..TerminalAnswers::new(terminal) };
                let saved = operator.replace_credential(&name, Some(method), &mut answers).await?;
                show(&saved, "Replaced the key of", terminal)
            }
            Self::Remove { name } => {
                let removed = operator.remove_provider(&name).await?;
                terminal.show(&removed, || {
                    format!("Removed the provider {} and its credential.", removed.name)
                })
            }
        }
    }
}

impl ProviderAddArgs {
    async fn run(self, operator: &Operator, terminal: &Terminal) -> Result<()> {
        let provider = Provider::new(
            self.name,
            self.kind,
            self.kind.base(self.url.as_deref())?,
            self.dialects,
        );
        let Self { allow_http, token, client_id, no_browser, .. } = self;
        let method = match client_id {
            Some(_) => Some(CredentialMethod::Principal),
            None => token.then_some(CredentialMethod::Key),
        };
        let mut answers = TerminalAnswers { terminal, allow_http, client_id, no_browser };
        show(
            &operator.add_provider(provider, method, &mut answers).await?,
            "Added the provider",
            terminal,
        )
    }
}

async fn models(operator: &Operator, name: &Name, terminal: &Terminal) -> Result<()> {
    let progress = terminal.progress(format!("Asking {name}"));
    let listing = operator.provider_models(name).await?;
    drop(progress);
    if let Some(why) = &listing.incomplete {
        terminal.note(format!("The list may be incomplete: {why}"));
    }
    terminal.show(&listing, || match listing.models.as_slice() {
        [] => "It lists no models. `beehive runtime add` also takes a model that is not listed."
            .into(),
        models => models.iter().map(|model| format!("{model}\n")).collect(),
    })
}

fn show(saved: &SavedProvider, done: &str, terminal: &Terminal) -> Result<()> {
    if let Some(why) = &saved.unchecked {
        terminal.note(format!("The credential is stored, but unchecked: {why}"));
    }
    if let Some(warning) = &saved.warning {
        terminal.note(format!("warning: {warning}"));
    }
    let Provider { name, kind, .. } = &saved.provider;
    let url = saved.provider.route("");
    terminal.show(saved, || {
        format!(
            "{done} {name} ({kind}, {url}).\n`beehive provider models {name}` lists its models."
        )
    })
}

/// Answers the questions of a provider's set-up from the flags, or else from the terminal.
struct TerminalAnswers<'a> {
    terminal: &'a Terminal,
    allow_http: bool,
    client_id: Option<String>,
    no_browser: bool,
}

impl<'a> TerminalAnswers<'a> {
    fn new(terminal: &'a Terminal) -> Self {
        Self { terminal, allow_http: false, client_id: None, no_browser: false }
    }
}

impl ProviderQuestions for TerminalAnswers<'_> {
    type Halt = Error;

    async fn agree_to_plain_http(&mut self, provider: &Provider) -> Result<()> {
        if self.allow_http {
            return Ok(());
        }
        let question =
            format!("Send the key and all prompts to {} unencrypted?", provider.route(""));
        self.terminal.confirm(&question, "--allow-http")
    }

    /// No flag named one, so it is the usual one.
    async fn method(&mut self, methods: &[CredentialMethod]) -> Result<CredentialMethod> {
        Ok(methods[0])
    }

    async fn key(&mut self, KeyKind { name, is_optional }: KeyKind) -> Result<SecretString> {
        let condition = if is_optional { ", if the server takes one" } else { "" };
        self.terminal.secret(&format!("{name}{condition}"))
    }

    async fn principal(&mut self) -> Result<(String, SecretString)> {
        Ok((self.client_id.clone().unwrap_or_default(), self.terminal.secret("Client secret")?))
    }

    async fn pasted_code(&mut self, sign_in: &SignIn) -> Result<AuthorizationCode> {
        let terminal = self.terminal;
        terminal.note(format!(
            "Sign in at this address:\n\n{}\n\nIf the browser is on another computer, it ends at a page that does not load. Paste that page's address here.",
            sign_in.url
        ));
        if !self.no_browser && terminal.is_interactive() {
            sign_in.open_browser();
        }
        let mut keyboard = Keyboard::default();
        while let Some(line) = keyboard.line().await {
            match sign_in.pasted(&line) {
                // Without a terminal, it is most likely a token that was meant for `--token`.
                Err(PasteError::WrongAddress(error)) if !terminal.is_interactive() => {
                    return Err(error.with_hint("pipe in the address that the browser ended at, or give a token with `--token`"));
                }
                Err(PasteError::WrongAddress(error)) => terminal.note(error.to_string()),
                code => return Ok(code?),
            }
        }
        // With no more input, only a browser on this computer can end the sign-in.
        std::future::pending().await
    }
}
