//! The operator's folders of skills.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Operator;
use crate::model::catalog::skills::SkillFolder;
use crate::model::{Error, Name, Result};
use crate::run::skills_in;

/// A folder of skills, and what it holds now.
#[derive(Serialize)]
pub struct SkillReport {
    pub name: Name,
    pub path: PathBuf,
    pub skills: Vec<String>,
    /// Why it gives no skills.
    pub problem: Option<Error>,
}

impl SkillReport {
    fn of(folder: SkillFolder) -> Self {
        let found = skills_in(&folder);
        let names = found.iter().flatten().map(|(name, _)| name.to_string_lossy().into_owned());
        let skills = names.collect();
        Self { name: folder.name, path: folder.path, skills, problem: found.err() }
    }
}

impl Operator {
    /// The folder is not copied: each new worker gets what it holds then.
    pub fn add_skills(&self, name: Name, path: &Path) -> Result<SkillReport> {
        let folder = self.skill_folder(name, path)?;
        self.computer.store.insert(&folder)?;
        Ok(SkillReport::of(folder))
    }

    /// Adds a folder, or replaces the one of that name.
    pub(in crate::client) fn put_skills(&self, name: Name, path: &Path) -> Result<SkillFolder> {
        let folder = self.skill_folder(name, path)?;
        self.computer.store.put(&folder).map(|()| folder)
    }

    fn skill_folder(&self, name: Name, path: &Path) -> Result<SkillFolder> {
        Self::check_selectable(&name)?;
        let mut path = self.shareable(path)?;
        if path.ends_with("SKILL.md") {
            path.pop();
        }
        let folder = SkillFolder { name, path: self.shareable(&path)? };
        let hint = "run `beehive skill add NAME DIR` with a skill's folder, or a folder of those; \
            a link in it is not followed";
        skills_in(&folder).map_err(|error| error.with_hint(hint))?;
        Ok(folder)
    }

    pub fn skills(&self) -> Result<Vec<SkillReport>> {
        Ok(self.list()?.into_iter().map(SkillReport::of).collect())
    }

    /// The folder itself stays.
    pub fn remove_skills(&self, name: &Name) -> Result<()> {
        self.check_unselected(name, "skills", |selection| &selection.skills)?;
        self.computer.store.remove::<SkillFolder>(name)
    }
}
