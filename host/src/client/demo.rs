//! A relay, a host and an agent in a temporary folder.

use std::collections::BTreeMap;

use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Client;
use super::agents::Agent;
use super::setup::Setup;
use super::steering::Changes;
use crate::acp::practice;
use crate::keeper::Launcher;
use crate::model::catalog::definition::Definition;
use crate::model::catalog::runtime::Runtime;
use crate::model::{Context, ModelId, Name, Result, Secrets};
use crate::service::Service;
use crate::store::Layout;

/// The service runs in this process, so nothing outlives it.
pub struct Demo {
    pub client: Client,
    stop: CancellationToken,
    service: JoinHandle<()>,
    _folder: TempDir,
}

impl Demo {
    /// It can use the harnesses that are installed in `usual`, and touches nothing else there.
    pub async fn begin(usual: &Layout) -> Result<Self> {
        let folder =
            TempDir::with_prefix("beehive-demo-").context("cannot make a temporary folder")?;
        let setup =
            Setup { name: Some("demo".parse()?), relay: None, owner: None, secrets: Secrets::File };
        let client = Client::init(Layout::at(folder.path())?, setup).await?;
        if usual.harnesses().is_dir() {
            std::os::unix::fs::symlink(usual.harnesses(), client.layout.harnesses())
                .context("cannot link the harnesses")?;
        }
        let service =
            Service::start(client.layout.clone(), client.store.clone(), Launcher::current())
                .await?;
        let stop = CancellationToken::new();
        Ok(Self {
            service: tokio::spawn(service.run(stop.clone().cancelled_owned())),
            client,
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
            install_hint: String::new(),
            install_url: String::new(),
            contract: "acp".into(),
            options: [("profile".into(), "system-prompt".into())].into_iter().collect(),
        };
        self.client.add_definition(definition.clone()).await?;
        Ok((definition.id, practice::MODEL.parse()?))
    }

    /// A stopped agent with its harness's name.
    pub async fn add_agent(
        &self,
        harness: Name,
        provider: Option<Name>,
        model: ModelId,
    ) -> Result<Agent> {
        let name = harness.clone();
        self.client
            .add_runtime(Runtime {
                name: name.clone(),
                harness,
                provider,
                model,
                effort: None,
                retired: false,
            })
            .await?;
        let changes = Changes { runtime: Some(name.clone()), ..Changes::default() };
        Ok(self.client.add_agent(self.client.local_host()?, name, None, changes).await?.0)
    }

    /// Returns when no process and no file is left.
    pub async fn end(self) {
        self.stop.cancel();
        let _ = self.service.await;
    }
}
