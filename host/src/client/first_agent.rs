//! The short way from a new host to a running agent: what is offered at each question, and what
//! each answer adds. A face only asks.

use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::computer::ThisComputer;
use super::operator::{HarnessReport, Operator, SavedWorkspace, WorkspaceChanges};
use super::owner::{Owner, SelectionChanges};
use super::target::Agent;
use crate::contract::HarnessState;
use crate::model::catalog::provider::{Provider, ProviderKind};
use crate::model::catalog::runtime::Runtime;
use crate::model::{Error, ModelId, Name, Result};

/// A host that has its owner's key, and so far no agent.
pub struct FirstAgent {
    pub operator: Operator,
    pub owner: Owner,
}

/// A folder that the first agent could work in.
pub struct OfferedFolder {
    pub path: PathBuf,
    /// Agents get checkouts of it. Else they could change the folder itself.
    pub is_repository: bool,
}

impl FirstAgent {
    pub fn new(computer: ThisComputer) -> Self {
        Self { operator: Operator::new(computer.clone()), owner: Owner::new(computer) }
    }

    /// Those that are installed, then those that Beehive can install.
    pub async fn harnesses(&self) -> Result<Vec<HarnessReport>> {
        let (mut reports, _) = self.operator.harnesses().await?;
        reports.retain(|it| it.state == HarnessState::Available || !it.packages.is_empty());
        reports.sort_by_key(|report| report.state != HarnessState::Available);
        Ok(reports)
    }

    /// Fails unless it can start afterwards.
    pub async fn install(&self, harness: &HarnessReport) -> Result<HarnessReport> {
        let (report, _) =
            self.operator.install_harness(&harness.id.parse()?, false, &|_| ()).await?;
        match &report.fix {
            Some(fix) => Err(Error::refused(format!("`{}`: {}", report.id, report.detail), fix)),
            None => Ok(report),
        }
    }

    /// The kinds of provider that can serve it. A server of the operator's own may speak anything.
    pub fn provider_kinds(harness: &HarnessReport) -> Vec<ProviderKind> {
        let serves = |kind: &ProviderKind| match kind {
            ProviderKind::OpenaiCompatible => !harness.dialects.is_empty(),
            kind => kind.dialects().iter().any(|dialect| harness.dialects.contains(dialect)),
        };
        ProviderKind::VARIANTS.iter().copied().filter(serves).collect()
    }

    /// One that is named after its kind, for [`Operator::add_provider`].
    pub fn provider(
        harness: &HarnessReport,
        kind: ProviderKind,
        url: Option<&str>,
    ) -> Result<Provider> {
        let is_spoken = kind.dialects().iter().any(|dialect| harness.dialects.contains(dialect));
        let dialects = harness.dialects.iter().take(1).filter(|_| !is_spoken).copied().collect();
        Ok(Provider::new(kind.to_string().parse()?, kind, kind.base(url)?, dialects))
    }

    /// Adds a runtime that is named after its harness, and returns that name.
    pub async fn add_runtime(
        &self,
        harness: &HarnessReport,
        provider: Option<Name>,
        model: ModelId,
        may_be_unlisted: bool,
    ) -> Result<Name> {
        let name: Name = harness.id.parse()?;
        let runtime = Runtime {
            name: name.clone(),
            harness: name.clone(),
            provider,
            model,
            effort: None,
            retired: false,
            overrides: Default::default(),
        };
        self.operator.add_runtime(runtime, may_be_unlisted).await.map(|_| name)
    }

    /// The repository that `here` lies in, or else `here`. Never the home folder, or one that holds it.
    pub fn folder(&self, here: &Path) -> Option<OfferedFolder> {
        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
        let is_narrow = |path: &&Path| home.as_ref().is_none_or(|home| !home.starts_with(path));
        let here = here.canonicalize().ok()?;
        let top = here.ancestors().take_while(is_narrow).find(|path| path.join(".git").exists());
        let path = top.or(Some(here.as_path()).filter(is_narrow))?;
        Some(OfferedFolder {
            path: self.operator.shareable(path).ok()?,
            is_repository: top.is_some(),
        })
    }

    /// That of the folder or repository, where that is a name.
    pub fn workspace_name(location: &Path) -> Result<Name> {
        let name = location.file_name().unwrap_or_default().to_string_lossy();
        name.trim_end_matches(".git").parse().or_else(|_| "project".parse())
    }

    pub async fn add_folder(&self, folder: &OfferedFolder) -> Result<SavedWorkspace> {
        let name = Self::workspace_name(&folder.path)?;
        let changes =
            WorkspaceChanges { location: Some(folder.path.clone()), ..Default::default() };
        self.operator.add_workspace(name, changes).await
    }

    /// It is stopped, since one on its harness's own sign-in must sign in first.
    pub async fn add_agent(
        &self,
        name: Name,
        runtime: Name,
        workspace: Option<Name>,
    ) -> Result<Agent> {
        let changes = SelectionChanges {
            runtime: Some(runtime),
            workspace: Some(workspace),
            ..SelectionChanges::default()
        };
        Ok(self.owner.add_agent(self.owner.local_host()?, name, None, changes).await?.0)
    }
}
