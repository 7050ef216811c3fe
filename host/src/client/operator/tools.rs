//! The operator's MCP servers, and the programs of the external driver.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Operator;
use crate::contract::check_variable;
use crate::model::buzz::tools::SERVER;
use crate::model::catalog::tool_server::{Bridge, ToolServer};
use crate::model::slot::Slot;
use crate::model::{Error, Name, Result};
use crate::vault::SecretId;

/// Arguments, variables and readable paths of one server, each.
const LIST_LIMIT: usize = 128;

impl Operator {
    /// `command` is a program and its arguments. The values go to the vault.
    pub async fn add_tool(
        &self,
        name: Name,
        command: &[String],
        variables: Vec<(String, SecretString)>,
        readable: &[PathBuf],
    ) -> Result<ToolServer> {
        let hint = "run `beehive tool add NAME -- PROGRAM ARGUMENT…`";
        let (program, args) =
            command.split_first().ok_or_else(|| Error::invalid("no program is given", hint))?;
        if name == SERVER.parse()?
            || name.as_str().contains('.')
            || [args.len(), variables.len(), readable.len()]
                .into_iter()
                .any(|count| count > LIST_LIMIT)
        {
            let message = format!(
                "a server is not called `{SERVER}`, has no `.` in its name, and has at most {LIST_LIMIT} of each list"
            );
            return Err(Error::invalid(message, hint));
        }
        let checked = variables.iter().try_for_each(|(variable, _)| check_variable(variable));
        checked.map_err(|error| error.with_hint("run the command again without that `--env`"))?;
        let server = ToolServer {
            name,
            program: self.program(Path::new(program))?,
            args: args.into(),
            search_path: std::env::var("PATH").unwrap_or_default(),
            variables: variables.iter().map(|(variable, _)| variable.clone()).collect(),
            credential: Uuid::new_v4(),
            readable: readable.iter().map(|path| self.shareable(path)).collect::<Result<_>>()?,
        };
        if variables.is_empty() {
            return self.computer.store.insert(&server).map(|()| server);
        }
        let values = SecretString::from(
            variables.iter().map(|(_, value)| value.expose_secret()).collect::<Vec<_>>().join("\n"),
        );
        self.computer.discard_unrecorded_credentials().await?;
        self.computer
            .vault()?
            .add(SecretId::Tool(server.credential), &values, async || {
                self.computer.store.insert(&server)
            })
            .await?;
        Ok(server)
    }

    pub async fn remove_tool(&self, name: &Name) -> Result<()> {
        let server: ToolServer = self.computer.store.require(name)?;
        let uses = |slot: &&Slot| {
            slot.run
                .iter()
                .map(|run| &run.selection)
                .chain([slot.selection()])
                .any(|selection| selection.tools.contains(name))
        };
        if let Some(Slot { name: agent, .. }) = self.computer.store.slots()?.iter().find(uses) {
            let hint = format!(
                "run `beehive agent save {agent} --tools none` and `beehive agent restart {agent}` first"
            );
            return Err(Error::conflict(format!("the agent {agent} uses `{name}`"), hint));
        }
        // The secret goes first: a record without one can be seen, and removed again.
        if !server.variables.is_empty() {
            self.computer.vault()?.remove(SecretId::Tool(server.credential)).await?;
        }
        self.computer.store.remove::<ToolServer>(name)
    }

    pub fn set_bridge(&self, acp: &Path, cli: &Path) -> Result<Bridge> {
        let bridge =
            Bridge { name: Bridge::only_name(), acp: self.program(acp)?, cli: self.program(cli)? };
        self.computer.store.put(&bridge).map(|()| bridge)
    }

    /// A name on PATH, or a path.
    fn program(&self, wanted: &Path) -> Result<PathBuf> {
        let missing = |_| {
            Error::not_found(
                format!("{} is no program", wanted.display()),
                "install it, or give its whole path",
            )
        };
        self.shareable(&which::which(wanted).map_err(missing)?)
    }
}
