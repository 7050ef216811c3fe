//! The operator's workspaces, and the paths that an agent may be given.

use std::path::{Path, PathBuf};

use super::Operator;
use crate::keeper;
use crate::model::{Error, Name, Result, Workspace};

/// Further readable paths of one workspace.
const READABLE_LIMIT: usize = 64;

impl Operator {
    pub fn add_workspace(
        &self,
        name: Name,
        folder: &Path,
        readable: &[PathBuf],
    ) -> Result<Workspace> {
        let path = self.shareable(folder)?;
        if !path.is_dir() {
            return Err(Error::invalid(
                format!("{} is not a folder", path.display()),
                "run the command with a folder",
            ));
        }
        if readable.len() > READABLE_LIMIT {
            return Err(Error::invalid(
                format!("a workspace has at most {READABLE_LIMIT} readable paths"),
                "name the folder that holds them",
            ));
        }
        let workspace = Workspace {
            name,
            path,
            readable: readable.iter().map(|path| self.shareable(path)).collect::<Result<_>>()?,
        };
        self.computer.store.insert(&workspace).map(|()| workspace)
    }

    /// The folder itself stays.
    pub fn remove_workspace(&self, name: &Name) -> Result<()> {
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
                    format!("run `beehive channel add {id} {agent} --default-workspace` first"),
                ));
            }
        }
        self.computer.store.remove::<Workspace>(name)
    }

    /// `path` with no link in it, if an agent may be given it.
    pub(super) fn shareable(&self, path: &Path) -> Result<PathBuf> {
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
