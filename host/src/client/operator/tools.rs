//! The operator's MCP servers, and the programs of the external driver.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Operator;
use crate::contract::check_variable;
use crate::discovery::needs_of_command;
use crate::keeper::{Launcher, Mark};
use crate::model::buzz::tools::SERVER;
use crate::model::catalog::server_url;
use crate::model::catalog::tool_server::{
    Bridge, NewToolServer, ServerAddress, ToolProgram, ToolServer, Transport,
};
use crate::model::text::quoted;
use crate::model::{Context, Error, Name, Result};
use crate::run::{HostContext, try_tool_server};
use crate::store::files::remove_tree;
use crate::vault::SecretId;

/// Arguments, variables, headers and readable paths of one server, each.
const LIST_LIMIT: usize = 128;
/// Bytes in all of a server's values.
const VALUES_LIMIT: usize = 16 * 1024;
const TRIALS_AT_ONCE: usize = 8;
/// The client sets these itself.
const OWN_HEADERS: [&str; 6] =
    ["accept", "connection", "content-length", "content-type", "host", "transfer-encoding"];

impl Operator {
    /// Adds none unless all can be added. The values go to the vault. Each program may read `readable`.
    pub async fn add_tools(
        &self,
        new: Vec<NewToolServer>,
        readable: &[PathBuf],
    ) -> Result<Vec<ToolServer>> {
        let mut checked: Vec<(ToolServer, SecretString)> = Vec::new();
        for new in new {
            let name = new.name.clone();
            if self.computer.store.get::<ToolServer>(&name)?.is_some()
                || checked.iter().any(|(earlier, _)| earlier.name == name)
            {
                let hint = format!("choose another name, or run `beehive tool remove {name}`");
                return Err(Error::conflict(format!("the tool `{name}` exists already"), hint));
            }
            let record = self.checked(new, readable);
            checked.push(record.map_err(|error| error.within(format_args!("`{name}`")))?);
        }
        for (server, secret) in &checked {
            self.store_tool(server, secret, || self.computer.store.insert(server)).await?;
        }
        Ok(checked.into_iter().map(|(server, _)| server).collect())
    }

    /// Adds a server, or replaces the one of that name, whose homes it keeps.
    pub(in crate::client) async fn put_tool(
        &self,
        new: NewToolServer,
        readable: &[PathBuf],
    ) -> Result<()> {
        let (server, secret) = self.checked(new, readable)?;
        let old = self.computer.store.get::<ToolServer>(&server.name)?;
        self.store_tool(&server, &secret, || self.computer.store.put(&server)).await?;
        let Some(old) = old else { return Ok(()) };
        let [from, to] = [&old, &server].map(|it| self.computer.layout.tool_homes(it.credential));
        if from.exists() {
            std::fs::rename(from, to).context("cannot hand the server's homes over")?;
        }
        match old.has_secret() {
            true => self.computer.vault()?.remove(SecretId::Tool(old.credential)).await,
            false => Ok(()),
        }
    }

    async fn store_tool(
        &self,
        server: &ToolServer,
        secret: &SecretString,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !server.has_secret() {
            return commit();
        }
        self.computer.add_credential(SecretId::Tool(server.credential), secret, commit).await
    }

    /// Deletes its values and its homes too.
    pub async fn remove_tool(&self, name: &Name) -> Result<()> {
        let server: ToolServer = self.computer.store.require(name)?;
        self.check_unselected(name, "tools", |selection| &selection.tools)?;
        // The secret goes first: a record without one can be seen, and removed again.
        if server.has_secret() {
            self.computer.vault()?.remove(SecretId::Tool(server.credential)).await?;
        }
        remove_tree(&self.computer.layout.tool_homes(server.credential))?;
        self.computer.store.remove::<ToolServer>(name)
    }

    /// Deletes all that the server has kept, for every agent and channel.
    pub fn reset_tool(&self, name: &Name) -> Result<()> {
        let server: ToolServer = self.computer.store.require(name)?;
        for slot in self.computer.store.slots()? {
            if slot.run.iter().any(|run| run.selection.tools.contains(name)) {
                let message = format!("the agent {} is running with `{name}`", slot.name);
                let hint = format!("run `beehive agent stop {}` first", slot.name);
                return Err(Error::conflict(message, hint));
            }
        }
        remove_tree(&self.computer.layout.tool_homes(server.credential))
    }

    /// Starts or calls each server, as for the first agent that selects it, and counts its tools.
    pub async fn try_tools(&self) -> Result<Vec<(Name, Result<usize>)>> {
        let (layout, store) = (self.computer.layout.clone(), &self.computer.store);
        let (servers, slots) = (store.list::<ToolServer>()?, store.slots()?);
        if servers.is_empty() {
            return Ok(Vec::new());
        }
        let context = HostContext::new(layout, store.clone(), Launcher::current(), Mark::random());
        let context = context.await?;
        let catalog = context.catalog.current();
        let trial = async |server: ToolServer| {
            let slot = slots.iter().find(|slot| slot.selection().tools.contains(&server.name));
            let agent = slot.map_or(context.settings.owner, |slot| slot.agent);
            let name = slot.and_then(|slot| slot.selection().workspace.as_ref());
            let workspace = catalog.workspaces.iter().find(|it| Some(&it.name) == name);
            (server.name.clone(), try_tool_server(&context, server, agent, workspace).await)
        };
        Ok(stream::iter(servers).map(&trial).buffered(TRIALS_AT_ONCE).collect().await)
    }

    pub fn set_bridge(&self, acp: &Path, cli: &Path) -> Result<Bridge> {
        let real = |wanted| self.shareable(&find_program(wanted)?);
        let bridge = Bridge { name: Bridge::only_name(), acp: real(acp)?, cli: real(cli)? };
        self.computer.store.put(&bridge).map(|()| bridge)
    }

    pub(in crate::client) fn remove_bridge(&self) -> Result<()> {
        self.computer.store.remove::<Bridge>(&Bridge::only_name())
    }

    /// The record, and what the vault is to keep for it.
    pub(in crate::client) fn checked(
        &self,
        NewToolServer { name, address, values }: NewToolServer,
        readable: &[PathBuf],
    ) -> Result<(ToolServer, SecretString)> {
        let hint = "run `beehive tool add NAME -- PROGRAM ARGUMENT…`";
        Self::check_selectable(&name)?;
        let words = if let ServerAddress::Command(command) = &address { command.len() } else { 0 };
        if name == SERVER.parse()?
            || name.as_str().contains('.')
            || words.saturating_sub(1).max(values.len()).max(readable.len()) > LIST_LIMIT
        {
            let message = format!(
                "a server is not called `{SERVER}`, has no `.` in its name, and has at most {LIST_LIMIT} of each list"
            );
            return Err(Error::invalid(message, hint));
        }
        let variables: Vec<_> = values.iter().map(|(name, _)| name.clone()).collect();
        let mut kept: Vec<_> = values.iter().map(|(_, it)| it.expose_secret().to_owned()).collect();
        if kept.concat().len() > VALUES_LIMIT || kept.iter().any(|it| it.contains(['\n', '\0'])) {
            let message =
                format!("a value has several lines or a NUL, or all are over {VALUES_LIMIT} bytes");
            return Err(Error::invalid(message, "put it in a file, and give that with `--read`"));
        }
        let transport = match address {
            ServerAddress::Command(command) => {
                let checked = variables.iter().try_for_each(|name| check_variable(name));
                checked
                    .map_err(|it| it.with_hint("run the command again without that variable"))?;
                let (program, args) = command
                    .split_first()
                    .ok_or_else(|| Error::invalid("no program is given", hint))?;
                Transport::Program(self.tool_program(program.as_ref(), args, readable)?)
            }
            ServerAddress::Url(url) => {
                let url = server_url::parse("server", url.expose_secret())?;
                for (name, value) in variables.iter().zip(&mut kept) {
                    *value = header_value(name, value)?;
                }
                kept.push(url.to_string());
                Transport::Http { origin: url.origin().ascii_serialization() }
            }
        };
        let server = ToolServer { name, transport, variables, credential: Uuid::new_v4() };
        Ok((server, kept.join("\n").into()))
    }

    /// No link is resolved: a virtual environment's Python is one, and knows its packages by its path.
    fn tool_program(
        &self,
        wanted: &Path,
        args: &[String],
        readable: &[PathBuf],
    ) -> Result<ToolProgram> {
        if args.iter().any(|arg| arg.contains('\0')) {
            return Err(Error::invalid("an argument has a NUL", "remove it, and try again"));
        }
        let program = find_program(wanted)?;
        self.shareable(&program)?;
        let args: Vec<_> = args.iter().map(|arg| whole_path(arg).unwrap_or(arg.clone())).collect();
        let mut readable: Vec<_> =
            readable.iter().map(|path| self.shareable(path)).collect::<Result<_>>()?;
        readable.extend(needs_of_command(&self.computer.layout, &program, &args));
        readable.sort();
        readable.dedup();
        let search_path = std::env::var("PATH").unwrap_or_default();
        Ok(ToolProgram { program, args, search_path, readable })
    }
}

/// The absolute path of a name on PATH, or of a path.
pub(in crate::client) fn find_program(wanted: &Path) -> Result<PathBuf> {
    let found = which::which(wanted).ok().and_then(|found| std::path::absolute(found).ok());
    found.filter(|found| found.to_str().is_some()).ok_or_else(|| {
        let message = format!("{} is no program", quoted(&wanted.to_string_lossy()));
        Error::not_found(message, "install it, or give its whole path")
    })
}

/// For an argument such as `server.py` that names a file here, since the server starts elsewhere.
fn whole_path(argument: &str) -> Option<String> {
    let path = Path::new(argument);
    let is_file = path.is_relative() && argument.contains(['.', '/']) && path.is_file();
    is_file.then(|| std::path::absolute(path).ok()?.to_str().map(String::from)).flatten()
}

/// A bare token in `Authorization` is a bearer's.
fn header_value(name: &str, value: &str) -> Result<String> {
    let hint = "run the command with `--header NAME`, and give its value on one line";
    let header = HeaderName::try_from(name).ok();
    let header = header.filter(|it| !OWN_HEADERS.contains(&it.as_str()));
    let Some(header) = header.filter(|it| !it.as_str().starts_with("mcp-")) else {
        return Err(Error::invalid(format!("{} is no header that can be set", quoted(name)), hint));
    };
    if value.is_empty() || !value.is_ascii() || HeaderValue::from_str(value).is_err() {
        let message = format!("the value of `{name}` is empty, or is not plain ASCII");
        return Err(Error::invalid(message, hint));
    }
    let is_bare = header == "authorization" && !value.contains(' ');
    Ok(if is_bare { format!("Bearer {value}") } else { value.into() })
}
