//! A relay, a host, a repository and an agent in temporary folders.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::computer::{InitOptions, ThisComputer};
use super::operator::{HarnessReport, Operator, WorkspaceChanges};
use super::owner::{Owner, SelectionChanges};
use super::target::Agent;
use crate::acp::practice;
use crate::checkout::Checkouts;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Context, ModelId, Name, Result, Secrets};
use crate::provider::Credential;
use crate::service::Process;
use crate::store::Layout;
use crate::task::Panicked;

/// The name of the demo's workspace.
const SAMPLE: &str = "sample";

/// A temporary host. Its service runs in this process, so nothing outlives it.
pub struct Demo {
    pub computer: ThisComputer,
    pub operator: Operator,
    pub owner: Owner,
    stop: CancellationToken,
    service: JoinHandle<Result<()>>,
    _folder: TempDir,
    /// The repository that its agent works in. None where Git is missing.
    sample: Option<TempDir>,
}

impl Demo {
    /// It can use the harnesses that are installed in `usual`, and touches nothing else there.
    pub async fn begin(usual: &Layout) -> Result<Self> {
        let folder =
            TempDir::with_prefix("beehive-demo-").context("cannot make a temporary folder")?;
        let setup = InitOptions {
            name: Some("demo".parse()?),
            relay: None,
            owner: None,
            secrets: Secrets::File,
        };
        let computer = ThisComputer::init(Layout::at(folder.path())?, setup).await?;
        // If this process's service fails, no detached one may take its place and outlive the demo.
        let computer = computer.never_starting_service();
        if usual.harnesses().is_dir() {
            std::os::unix::fs::symlink(usual.harnesses(), computer.layout.harnesses())
                .context("cannot link the harnesses")?;
        }
        let service = computer.start_service_here().await?;
        let process = Process::default();
        let stop = process.stop.clone();
        let mut demo = Self {
            service: tokio::spawn(async { service.run(process).await.map(drop) }),
            operator: Operator::new(computer.clone()),
            owner: Owner::new(computer.clone()),
            computer,
            stop,
            _folder: folder,
            sample: None,
        };
        match demo.add_sample().await {
            Ok(()) => Ok(demo),
            Err(error) => demo.end().await.and(Err(error)),
        }
    }

    /// Adds a repository with a failing test as a workspace, if Git is installed.
    async fn add_sample(&mut self) -> Result<()> {
        let checkouts = Checkouts::for_command(&self.computer.layout);
        if checkouts.git_version().await.is_err() {
            return Ok(());
        }
        let folder =
            TempDir::with_prefix("beehive-sample-").context("cannot make a temporary folder")?;
        checkouts.make_sample(folder.path(), &practice::SAMPLE).await?;
        let location = Some(folder.path().into());
        let changes = WorkspaceChanges { location, ..WorkspaceChanges::default() };
        self.operator.add_workspace(SAMPLE.parse()?, changes).await?;
        self.sample = Some(folder);
        Ok(())
    }

    /// The folder of the repository that its agent works in, if it has one.
    pub fn sample(&self) -> Option<&Path> {
        self.sample.as_ref().map(TempDir::path)
    }

    /// The commits that have been pushed there, with their patches.
    pub async fn pushed(&self) -> Result<String> {
        let Some(folder) = self.sample() else { return Ok(String::new()) };
        Checkouts::for_command(&self.computer.layout).review_sample(folder).await
    }

    /// Defines the practice agent as any operator would a custom harness, and returns its id and model.
    pub async fn define_practice(&self) -> Result<(Name, ModelId)> {
        let definition = Definition {
            id: "practice".parse()?,
            label: "Practice agent".into(),
            executable: std::env::current_exe().context("cannot find this program")?,
            args: vec!["practice-agent".into()],
            env: BTreeMap::new(),
            credential: None,
            install_hint: String::new(),
            install_url: String::new(),
            contract: "acp".into(),
            options: [("profile".into(), "system-prompt".into())].into_iter().collect(),
        };
        self.operator.add_definition(definition.clone()).await?;
        Ok((definition.id, practice::MODEL.parse()?))
    }

    /// A provider for `harness`, of `kind` or else of the kind that serves its best dialect.
    pub fn provider_for(
        harness: &HarnessReport,
        kind: Option<ProviderKind>,
        url: Option<&str>,
    ) -> Result<Provider> {
        let kind = kind.unwrap_or(match harness.dialects.first() {
            Some(Dialect::AnthropicMessages) => ProviderKind::Anthropic,
            _ => ProviderKind::Openai,
        });
        Ok(Provider::new(kind.to_string().parse()?, kind, kind.base(url)?, vec![]))
    }

    /// Adds `provider` with a key, which is the only credential that a demo takes.
    pub async fn add_provider(&self, provider: Provider, key: SecretString) -> Result<Name> {
        Ok(self.operator.store_provider(provider, Credential::key(key)).await?.provider.name)
    }

    /// A stopped agent with its harness's name.
    pub async fn add_agent(
        &self,
        harness: Name,
        provider: Option<Name>,
        model: ModelId,
    ) -> Result<Agent> {
        let name = harness.clone();
        self.operator
            .add_runtime(
                Runtime {
                    name: name.clone(),
                    harness,
                    provider,
                    model,
                    effort: None,
                    retired: false,
                    overrides: Default::default(),
                },
                true,
            )
            .await?;
        let workspace = self.sample().map(|_| SAMPLE.parse().map(Some)).transpose()?;
        let changes = SelectionChanges {
            runtime: Some(name.clone()),
            workspace,
            ..SelectionChanges::default()
        };
        Ok(self.owner.add_agent(self.owner.local_host()?, name, None, changes).await?.0)
    }

    /// Returns when no process and no file is left. It fails if the service failed.
    pub async fn end(self) -> Result<()> {
        self.stop.cancel();
        self.service.await.map_err(|_| Panicked.in_task("the demo's service"))?
    }
}
