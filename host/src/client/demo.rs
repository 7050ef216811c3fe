//! A relay, a host and an agent in a temporary folder.

use std::collections::BTreeMap;

use secrecy::SecretString;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::computer::{InitOptions, ThisComputer};
use super::operator::{HarnessReport, Operator};
use super::owner::{Owner, SelectionChanges};
use super::target::Agent;
use crate::acp::practice;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Context, ModelId, Name, Result, Secrets};
use crate::provider::Credential;
use crate::store::Layout;
use crate::task::Panicked;

/// A temporary host. Its service runs in this process, so nothing outlives it.
pub struct Demo {
    pub computer: ThisComputer,
    pub operator: Operator,
    pub owner: Owner,
    stop: CancellationToken,
    service: JoinHandle<Result<()>>,
    _folder: TempDir,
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
        let stop = CancellationToken::new();
        Ok(Self {
            service: tokio::spawn(service.run(stop.clone().cancelled_owned())),
            operator: Operator::new(computer.clone()),
            owner: Owner::new(computer.clone()),
            computer,
            stop,
            _folder: folder,
        })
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
            .add_runtime(Runtime {
                name: name.clone(),
                harness,
                provider,
                model,
                effort: None,
                retired: false,
            })
            .await?;
        let changes =
            SelectionChanges { runtime: Some(name.clone()), ..SelectionChanges::default() };
        Ok(self.owner.add_agent(self.owner.local_host()?, name, None, changes).await?.0)
    }

    /// Returns when no process and no file is left. It fails if the service failed.
    pub async fn end(self) -> Result<()> {
        self.stop.cancel();
        self.service.await.map_err(|_| Panicked.in_task("the demo's service"))?
    }
}
