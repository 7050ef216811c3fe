//! The operator's workspaces, and the paths that an agent may be given.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Operator;
use super::project::ProjectChanges;
use crate::checkout::{self, Base, Checkouts, FolderSurvey, Place, Source};
use crate::keeper;
use crate::model::catalog::git_url::GitUrl;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::{Error, Name, Result, Workspace};

/// Further readable paths of one workspace.
const READABLE_LIMIT: usize = 64;

/// What to set in a workspace. What is None stays as it is.
#[derive(Clone, Debug, Default)]
pub struct WorkspaceChanges {
    /// A folder or a Git URL, as it was typed.
    pub location: Option<PathBuf>,
    pub in_place: Option<bool>,
    /// Branches are to appear in the folder, whatever remote it has.
    pub no_remote: bool,
    pub readable: Option<Vec<PathBuf>>,
    pub project: ProjectChanges,
}

/// A workspace that was just added or changed.
#[derive(Debug, Serialize)]
pub struct SavedWorkspace {
    #[serde(flatten)]
    pub workspace: Workspace,
    /// The branch that checkouts start from now, if it gives checkouts and has a commit.
    pub branch: Option<String>,
    /// Says where its conversations' branches go, if they can push.
    #[serde(skip)]
    pub pushes: Option<String>,
    /// What checkouts lack, and the toolchains that were not found.
    pub gaps: Vec<Error>,
    /// A set-up that suits its lockfiles, if it has none.
    pub proposed_setup: Option<String>,
}

impl Operator {
    /// In order of name, and each with its kind.
    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        let with_kind = |stored| Workspace { kind: Some(checkout::kind(&stored)), ..stored };
        Ok(self.list()?.into_iter().map(with_kind).collect())
    }

    /// A repository is fetched first, so one that cannot be read is not added.
    pub async fn add_workspace(
        &self,
        name: Name,
        changes: WorkspaceChanges,
    ) -> Result<SavedWorkspace> {
        if let Some(taken) = self.computer.store.get::<Workspace>(&name)? {
            return Err(Error::conflict(
                format!("the workspace `{}` exists already", taken.name),
                format!("choose another name, or run `beehive workspace set {name}`"),
            ));
        }
        let project = changes.project.clone();
        let wants_toolchains = project.toolchains.or(Some(true));
        let mut workspace = self.changed(Workspace::shared(name, PathBuf::new()), changes).await?;
        let secrets = self.change_project(&mut workspace, project).await?;
        let base = self.first_fetch(&workspace).await?;
        let (missing, proposed_setup) =
            self.find_toolchains(&mut workspace, &base, wants_toolchains).await?;
        self.store_workspace(&workspace, secrets, || self.computer.store.insert(&workspace))
            .await?;
        let mut gaps = [base.gaps, missing].concat();
        gaps.extend(self.checkouts().origin_fault(&workspace).await);
        let pushes = self.upstream_of(&workspace)?.map(|upstream| upstream.in_words());
        Ok(SavedWorkspace { workspace, pushes, branch: base.branch, gaps, proposed_setup })
    }

    /// Checkouts that were made already stay as they are.
    pub async fn set_workspace(
        &self,
        name: &Name,
        changes: WorkspaceChanges,
    ) -> Result<SavedWorkspace> {
        let before: Workspace = self.entry(name)?;
        let project = changes.project.clone();
        let mut workspace = self.changed(before.clone(), changes).await?;
        let wants_toolchains =
            project.toolchains.or((workspace.location() != before.location()).then_some(true));
        let secrets = self.change_project(&mut workspace, project).await?;
        let is_moved = source(&workspace) != source(&before);
        let base = match self.first_fetch(&workspace).await {
            Err(error) if !is_moved && wants_toolchains != Some(true) => {
                let mut base = Base::default();
                base.gaps.push(error);
                base
            }
            fetched => fetched?,
        };
        let (missing, proposed_setup) =
            self.find_toolchains(&mut workspace, &base, wants_toolchains).await?;
        let replace = |stored: &mut Workspace| {
            *stored = workspace.clone();
            Ok(())
        };
        self.store_workspace(&workspace, secrets, || {
            self.computer.store.update(name, replace).map(drop)
        })
        .await?;
        self.release_project(&before, Some(&workspace)).await?;
        self.release_mirror(&before).await?;
        let mut gaps = [base.gaps, missing].concat();
        gaps.extend(self.checkouts().origin_fault(&workspace).await);
        let pushes = self.upstream_of(&workspace)?.map(|upstream| upstream.in_words());
        Ok(SavedWorkspace { workspace, pushes, branch: base.branch, gaps, proposed_setup })
    }

    /// The record with all of `changes` but those of its project. Nothing is stored or fetched.
    pub(in crate::client) async fn changed(
        &self,
        mut workspace: Workspace,
        changes: WorkspaceChanges,
    ) -> Result<Workspace> {
        let WorkspaceChanges { location, in_place, no_remote, readable, .. } = changes;
        let reads_remote = location.is_some() && !no_remote;
        workspace.origin.take_if(|_| no_remote || location.is_some());
        if let Some(readable) = readable {
            if readable.len() > READABLE_LIMIT {
                return Err(Error::invalid(
                    format!("a workspace has at most {READABLE_LIMIT} readable paths"),
                    "name the folder that holds them",
                ));
            }
            workspace.readable =
                readable.iter().map(|path| self.shareable(path)).collect::<Result<_>>()?;
        }
        let is_url = match &location {
            Some(location) => matches!(self.locate(location)?, Source::Url(_)),
            None => workspace.url.is_some(),
        };
        if no_remote && is_url {
            let hint = "run the command without `--no-remote`, or with the folder of a clone";
            return Err(Error::invalid("a URL has no folder for branches to appear in", hint));
        }
        let was_in_place = workspace.kind == Some(WorkspaceKind::InPlace);
        let source = match (location, &workspace.url, &workspace.path) {
            (Some(location), ..) => self.locate(&location)?,
            (None, ..) if in_place.is_none() || (was_in_place && in_place == Some(true)) => {
                return Ok(Workspace { kind: Some(checkout::kind(&workspace)), ..workspace });
            }
            (None, Some(url), _) => Source::Url(url.clone()),
            (None, None, path) => self.locate(&path.clone().unwrap_or_default())?,
        };
        workspace.git_folders.clear();
        match source {
            Source::Url(_) if in_place == Some(true) => Err(Error::invalid(
                "a URL has no folder to work in",
                "run the command without `--in-place`, or with the folder of a clone",
            )),
            Source::Url(url) => {
                let kind = Some(WorkspaceKind::Checkout);
                Ok(Workspace { path: None, url: Some(url), kind, ..workspace })
            }
            Source::Folder(folder) => {
                if reads_remote {
                    workspace.origin = self.checkouts().origin_of(&folder).await;
                }
                let kind = if in_place.unwrap_or(was_in_place) {
                    let outside = self.checkouts().git_folder_outside(&folder).await?;
                    workspace
                        .git_folders
                        .extend(outside.map(|it| self.shareable(&it)).transpose()?);
                    WorkspaceKind::InPlace
                } else {
                    self.kind_of(&folder).await?
                };
                Ok(Workspace { path: Some(folder), url: None, kind: Some(kind), ..workspace })
            }
        }
    }

    /// A folder that exists comes before a URL of the same spelling.
    fn locate(&self, typed: &Path) -> Result<Source> {
        let text = typed.to_string_lossy();
        let file_url = url::Url::parse(&text).ok().filter(|url| url.scheme() == "file");
        let folder = match file_url.and_then(|url| url.to_file_path().ok()) {
            Some(folder) => folder,
            None if !typed.exists() && GitUrl::is_meant(&text) => {
                return text.parse().map(Source::Url);
            }
            None => typed.into(),
        };
        let folder = self.shareable(&folder)?;
        if !folder.is_dir() {
            return Err(Error::invalid(
                format!("{} is not a folder", folder.display()),
                "run the command with a folder or a Git URL",
            ));
        }
        Ok(Source::Folder(folder))
    }

    /// The kind of a folder that is not to be worked on in place.
    async fn kind_of(&self, folder: &Path) -> Result<WorkspaceKind> {
        let shown = folder.display();
        let or_in_place = "or with `--in-place` to let agents change this folder itself";
        match self.checkouts().survey(folder).await? {
            FolderSurvey::Repository => Ok(WorkspaceKind::Checkout),
            FolderSurvey::Plain => Ok(WorkspaceKind::Shared),
            FolderSurvey::PartOf(top) => Err(Error::refused(
                format!("{shown} is a part of the repository {}", top.display()),
                format!("run the command with that repository, {or_in_place}"),
            )),
            FolderSurvey::Holds(inner) => Err(Error::refused(
                format!("{shown} holds the repository {}", inner.display()),
                format!("run the command with one repository, {or_in_place}"),
            )),
        }
    }

    /// What checkouts of `workspace` start from. A failure leaves no mirror behind.
    async fn first_fetch(&self, workspace: &Workspace) -> Result<Base> {
        let Some(source) = source(workspace) else { return Ok(Base::default()) };
        self.checkouts().git_version().await?;
        let fetched = self.checkouts().refresh_now(&source).await;
        if fetched.is_err() {
            self.release_mirror(workspace).await?;
        }
        fetched
    }

    /// Deletes the mirror that `workspace` had, unless a workspace or a checkout still needs it.
    async fn release_mirror(&self, workspace: &Workspace) -> Result<()> {
        let needed: Vec<_> = self.list::<Workspace>()?.iter().filter_map(mirrored).collect();
        match mirrored(workspace).filter(|source| !needed.contains(source)) {
            Some(source) => self.checkouts().release(&source).await,
            None => Ok(()),
        }
    }

    fn checkouts(&self) -> Checkouts {
        Checkouts::for_command(&self.computer.layout)
    }

    /// Its folder and the checkouts that were made of it stay.
    pub async fn remove_workspace(&self, name: &Name) -> Result<()> {
        if let Some(slot) = self
            .computer
            .store
            .slots()?
            .iter()
            .find(|slot| slot.selection().workspace.as_ref() == Some(name))
        {
            let hint = format!("run `beehive agent save {} --workspace OTHER` first", slot.name);
            return Err(Error::conflict(
                format!("the agent {} works in `{name}`", slot.name),
                hint,
            ));
        }
        for slot in self.computer.store.slots()?.iter().filter(|slot| slot.is_holder()) {
            let mut channels = slot.channel_workspaces.iter();
            if let Some((id, chosen)) = channels.find(|(_, chosen)| chosen.workspace == *name) {
                let agent = &slot.name;
                return Err(Error::conflict(
                    format!("the agent {agent} works in `{name}` in {}", chosen.channel()),
                    format!(
                        "first run `beehive channel add {id} {agent} --default-workspace`, or `beehive channel remove {id} {agent}`"
                    ),
                ));
            }
        }
        let workspace = self.entry(name)?;
        // First, so that a later workspace of this name can never inherit them.
        self.computer.store.change_network(|settings| Ok(settings.workspaces.remove(name)))?;
        self.computer.store.remove::<Workspace>(name)?;
        self.release_project(&workspace, None).await?;
        self.release_mirror(&workspace).await
    }

    /// `path` with no link in it, if an agent may be given it.
    pub(in crate::client) fn shareable(&self, path: &Path) -> Result<PathBuf> {
        let shown = path.display();
        let real = path.canonicalize().map_err(|cause| {
            Error::invalid(
                format!("cannot use {shown}: {cause}"),
                "create it, then run the command again",
            )
        })?;
        if real.to_str().is_none() {
            return Err(Error::invalid(
                format!("the path {shown} is not UTF-8"),
                "rename it, then run the command again",
            ));
        }
        if keeper::exposes(&real, &self.computer.layout) {
            let message = format!(
                "{shown} would expose the state folder {}",
                self.computer.layout.root().display()
            );
            return Err(Error::refused(
                message,
                "run the command with a folder that neither holds it nor lies in it",
            ));
        }
        Ok(real)
    }
}

/// The repository that `workspace` gives checkouts of, if it does.
fn source(workspace: &Workspace) -> Option<Source> {
    match checkout::place(&workspace.clone().into()) {
        Place::Checkout(source) => Some(source),
        _ => None,
    }
}

/// The repository of which `workspace` needs a mirror. Work in place needs its remote's, to push.
fn mirrored(workspace: &Workspace) -> Option<Source> {
    source(workspace).or_else(|| workspace.origin.clone().map(Source::Url))
}
