//! `beehive provider`.

use super::Terminal;
use super::keyboard::Keyboard;
use crate::cli::values::one_of;
use crate::client::Client;
use crate::client::provider::Saved;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::{Error, ErrorKind, Name, Result, text};
use crate::provider::Credential;
use crate::provider::oauth::SignIn;
use crate::store::Layout;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a model service, with its key from a hidden prompt or standard input
    Add(Add),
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

#[derive(clap::Args)]
pub struct Add {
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

impl Command {
    pub async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let client =
            if matches!(self, Self::List) { Client::browse(layout) } else { Client::open(layout) }?;
        match self {
            Self::Add(add) => add.run(&client, terminal).await,
            Self::List => terminal.table(
                &client.store.list::<Provider>()?,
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
            Self::Models { name } => models(&client, &name, terminal).await,
            Self::Login { name, no_browser } => {
                let provider = client.store.require(&name)?;
                only_databricks(&provider, "a browser sign-in")?;
                client.vault()?.health().await?;
                let credential = sign_in(&provider, no_browser, terminal).await?;
                show(&client.set_credential(&name, credential).await?, "Signed in to", terminal)
            }
            Self::SetKey { name, client_id } => {
                let credential = read_key(&client.store.require(&name)?, client_id, terminal)?;
                show(
                    &client.set_credential(&name, credential).await?,
                    "Replaced the key of",
                    terminal,
                )
            }
            Self::Remove { name } => {
                let removed = client.remove_provider(&name).await?;
                terminal.show(&removed, || {
                    format!("Removed the provider {} and its credential.", removed.name)
                })
            }
        }
    }
}

impl Add {
    async fn run(self, client: &Client, terminal: &Terminal) -> Result<()> {
        let provider = Provider::new(
            self.name,
            self.kind,
            self.kind.base(self.url.as_deref())?,
            self.dialects,
        );
        client.can_add_provider(&provider.name).await?;
        if provider.is_exposed() && !self.allow_http {
            let question =
                format!("Send the key and all prompts to {} unencrypted?", provider.route(""));
            terminal.confirm(&question, "--allow-http")?;
        }
        let credential = match self.kind {
            _ if self.token || self.client_id.is_some() => {
                read_key(&provider, self.client_id, terminal)?
            }
            ProviderKind::Databricks => sign_in(&provider, self.no_browser, terminal).await?,
            ProviderKind::Mesh => Credential::key("".into()),
            _ => read_key(&provider, None, terminal)?,
        };
        show(&client.add_provider(provider, credential).await?, "Added the provider", terminal)
    }
}

async fn models(client: &Client, name: &Name, terminal: &Terminal) -> Result<()> {
    let progress = terminal.progress(format!("Asking {name}"));
    let listing = client.provider_models(name).await.map_err(|error| match error.kind {
        ErrorKind::Unavailable => error
            .with_hint("try again; `beehive runtime add` also takes a model that is not listed"),
        _ => error,
    })?;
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

fn show(saved: &Saved, done: &str, terminal: &Terminal) -> Result<()> {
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

fn read_key(
    provider: &Provider,
    client_id: Option<String>,
    terminal: &Terminal,
) -> Result<Credential> {
    if let Some(id) = client_id {
        only_databricks(provider, "a service principal")?;
        return Ok(Credential::principal(id.trim().into(), terminal.secret("Client secret")?));
    }
    let what = match provider.kind {
        ProviderKind::Databricks => "Personal access token",
        ProviderKind::OpenaiCompatible | ProviderKind::Mesh => "API key, if the server takes one",
        _ => "API key",
    };
    terminal.secret(what).map(Credential::key)
}

fn only_databricks(provider: &Provider, what: &str) -> Result<()> {
    if provider.kind == ProviderKind::Databricks {
        return Ok(());
    }
    Err(Error::invalid(
        format!("only Databricks has {what}, and `{}` is of kind {}", provider.name, provider.kind),
        format!("give it a key, as with `beehive provider set-key {}`", provider.name),
    ))
}

async fn sign_in(provider: &Provider, no_browser: bool, terminal: &Terminal) -> Result<Credential> {
    let sign_in = SignIn::begin(provider).await?;
    terminal.note(format!(
        "Sign in at this address:\n\n{}\n\nIf the browser is on another computer, it ends at a page that does not load. Paste that page's address here.",
        sign_in.url
    ));
    if !no_browser && terminal.is_interactive() {
        sign_in.open_browser();
    }
    let pasted = async {
        let mut keyboard = Keyboard::default();
        while let Some(line) = keyboard.line().await {
            match sign_in.pasted(&line) {
                // Without a terminal, it is most likely a token that was meant for `--token`.
                Err(error) if error.kind == ErrorKind::Invalid && !terminal.is_interactive() => {
                    return Err(error.with_hint("pipe in the address that the browser ended at, or give a token with `--token`"));
                }
                Err(error) if error.kind == ErrorKind::Invalid => terminal.note(error.to_string()),
                code => return code,
            }
        }
        std::future::pending().await
    };
    let code = tokio::select! {
        code = sign_in.redirected() => code?,
        code = pasted => code?,
    };
    sign_in.finish(code).await
}
