//! Plans the tools, the skills and the driver.

use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use super::plan::Step;
use super::planner::{AtKey, Checked, Planner, invalid};
use super::programs::{addresses, runs};
use crate::model::catalog::skills::SkillFolder;
use crate::model::catalog::tool_server::{
    Bridge, NewToolServer, ServerAddress, ToolServer, Transport,
};
use crate::model::team::{DriverEntry, SECRET, SkillEntry, ToolEntry, WithSecrets};
use crate::model::{CatalogEntry, Name, Result};

impl Planner<'_> {
    pub(super) async fn tools(&mut self) -> Result<()> {
        let file = self.file;
        let removal = |it: &ToolServer| Some(Step::RemoveTool(it.name.clone()));
        self.section("tools", &file.tools, removal, Self::tool).await?;
        let removal = |it: &SkillFolder| Some(Step::RemoveSkills(it.name.clone()));
        self.section("skills", &file.skills, removal, Self::skill).await?;
        let wanted = file.driver.iter().map(|entry| (Bridge::only_name(), entry)).collect();
        let bridges = self.present(&wanted, |_: &Bridge| Some(Step::SetDriver(None)))?;
        if let Some(entry) = &file.driver {
            let outcome = self.driver(entry, bridges.values().next());
            self.check(&["driver"], outcome);
        }
        Ok(())
    }

    async fn tool(&mut self, name: &Name, entry: &ToolEntry, old: Option<&ToolServer>) -> Checked {
        let stored = match old {
            Some(old) => Some(self.stored.tool(old).await?),
            None => None,
        };
        if stored.as_ref().is_some_and(|stored| stored.veiled(Some(entry)) == *entry) {
            return Ok(());
        }
        let (server, wanted) = self.checked_tool(name, entry)?;
        let before = stored.as_ref().map(|stored| stored.veiled(Some(&wanted)));
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let is_same_server = |old: &ToolEntry| {
            old.command == wanted.command
                && old.url == wanted.url
                && addresses(&old.env) == addresses(&wanted.env)
        };
        let kept = stored.filter(|_| before.as_ref().is_some_and(is_same_server));
        let mut grants = Vec::new();
        let recipient = match (&server.transport, wanted.url.as_deref()) {
            (Transport::Program(program), _) => {
                grants.push(runs(&wanted.command, &wanted.env));
                grants.extend(wanted.read.iter().map(|path| format!("reads and runs {path:?}")));
                program.program.display().to_string()
            }
            (_, url) => {
                let url = url.filter(|url| *url != SECRET).unwrap_or("its secret address");
                grants.push(format!("sends its headers and agents' calls to {url}"));
                url.into()
            }
        };
        self.need_values(("tools", name), &wanted, kept.as_ref(), &recipient);
        self.rehearsal.store.put(&server)?;
        self.changed.insert((ToolServer::KIND, name.clone()));
        let step = Step::SetTool(name.clone(), wanted.clone().into());
        self.set(ToolServer::KIND, name, (before.as_ref(), &wanted), step).grants = grants;
        Ok(())
    }

    /// The record that `entry` would become, and `entry` as that record spells it.
    fn checked_tool(&self, name: &Name, entry: &ToolEntry) -> Checked<(ToolServer, ToolEntry)> {
        let mut entry = entry.clone();
        match (&entry.url, entry.command.split_first_mut()) {
            (None, Some((program, arguments))) if entry.headers.is_empty() => {
                *program = self.program_path(program.as_ref()).display().to_string();
                arguments.iter_mut().for_each(|argument| self.complete_argument(argument));
            }
            (Some(_), None) if entry.env.is_empty() && entry.read.is_empty() => {}
            _ => {
                let message = "a tool has `command` with `env` and `read`, or `url` with `headers`";
                return invalid("url", message);
            }
        }
        let read: Vec<_> = entry.read.iter().map(|path| self.real_path(path)).collect();
        let secret_places = entry.values();
        entry.url = entry.url.map(|url| url.replace(SECRET, "https://secret.invalid"));
        let (server, values) = self.team.operator.checked(tool_of(name, entry), &read)?;
        let mut checked = self.stored.tool_entry(&server, values.expose_secret());
        for (place, value) in checked.values_mut() {
            if secret_places.get(&place).is_some_and(|typed| typed == SECRET) {
                *value = SECRET.into();
            }
        }
        Ok((server, checked))
    }

    async fn skill(
        &mut self,
        name: &Name,
        entry: &SkillEntry,
        old: Option<&SkillFolder>,
    ) -> Checked {
        let path = self.real_path(&entry.path);
        if old.is_some_and(|old| old.path == path) {
            return Ok(());
        }
        let path = self.rehearsing().put_skills(name.clone(), &path).at("path")?.path;
        let before = old.map(|old| SkillEntry { path: old.path.clone() });
        let after = SkillEntry { path: path.clone() };
        if before.as_ref() != Some(&after) {
            self.changed.insert((SkillFolder::KIND, name.clone()));
            let grant = format!("lets agents read and run the skills in {path:?}");
            let step = Step::SetSkills(name.clone(), path);
            self.set(SkillFolder::KIND, name, (before.as_ref(), &after), step).grants.push(grant);
        }
        Ok(())
    }

    fn driver(&mut self, entry: &DriverEntry, old: Option<&Bridge>) -> Checked {
        let table =
            |it: &Bridge| DriverEntry { acp: Some(it.acp.clone()), cli: Some(it.cli.clone()) };
        let before = old.map(table);
        if before.as_ref() == Some(entry) {
            return Ok(());
        }
        let program = |typed: &Option<PathBuf>, usual| {
            self.program_path(typed.as_deref().unwrap_or(Path::new(usual)))
        };
        let operator = self.rehearsing();
        let new =
            operator.set_bridge(&program(&entry.acp, "buzz-acp"), &program(&entry.cli, "buzz"))?;
        let after = table(&new);
        if before.as_ref() != Some(&after) {
            let Bridge { name, acp, cli } = new;
            let grant =
                format!("runs {acp:?} and {cli:?} with the keys of the agents that it drives");
            self.changed.insert((Bridge::KIND, name.clone()));
            let step = Step::SetDriver(Some([acp, cli]));
            self.set(Bridge::KIND, name, (before.as_ref(), &after), step).grants.push(grant);
        }
        Ok(())
    }
}

pub(super) fn tool_of(name: &Name, entry: ToolEntry) -> NewToolServer {
    let address = match entry.url {
        Some(url) => ServerAddress::Url(url.into()),
        None => ServerAddress::Command(entry.command),
    };
    let values = entry.env.into_iter().chain(entry.headers);
    let values = values.map(|(name, value)| (name, value.into())).collect();
    NewToolServer { name: name.clone(), address, values }
}
