//! The lasting homes of the operator's servers: one for each agent and channel, so that what a
//! server is told in one channel reaches no other.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::checkout::folder_size;
use crate::model::catalog::limits::Limit;
use crate::model::catalog::tool_server::ToolServer;
use crate::model::{Error, Key, Result};
use crate::run::HostContext;
use crate::run::tool_scope::ToolScope;
use crate::store::files::{private_folder, remove_tree};
use crate::task::blocking;

/// The home in which a server is only asked what it offers. All agents share it.
const LISTING: &str = "listing";

/// Makes the home if it is new, and refuses one that has outgrown its limit.
pub(super) async fn open(
    context: &HostContext,
    server: &ToolServer,
    agent: Key,
    scope: Option<ToolScope>,
) -> Result<PathBuf> {
    let all = context.layout.tool_homes(server.credential);
    let home =
        scope.map_or(all.join(LISTING), |scope| all.join(agent.short()).join(scope.folder()));
    let (most, name) = (context.limits().get(Limit::ToolHome), server.name.clone());
    blocking("opening a tool server's home", move || {
        private_folder(&home)?;
        if folder_size(&home) > most << 20 {
            let reset = format!("`beehive tool reset {name}`");
            return Err(Error::refused(
                format!("its home {} is over {most} MiB; {reset} empties it", home.display()),
                format!("run {reset}, or `beehive limit set tool-home MIB`"),
            ));
        }
        Ok(home)
    })
    .await
}

/// Deletes the homes of servers and agents that have been removed.
pub(in crate::run) async fn sweep_tool_homes(context: &HostContext) -> Result<()> {
    let root = context.layout.tools();
    // The folders are listed first, so that one which is made meanwhile is not among them.
    let found = blocking("listing tool servers' homes", move || {
        Ok(entries(&root).into_iter().map(|it| (entries(&it), it)).collect::<Vec<_>>())
    });
    let found = found.await?;
    let (servers, agents) =
        context.db.read(|store| Ok((store.list::<ToolServer>()?, store.slots()?))).await?;
    let servers: HashSet<_> =
        servers.iter().map(|server| context.layout.tool_homes(server.credential)).collect();
    let keys = agents.iter().flat_map(|slot| [Some(slot.agent), slot.successor()]).flatten();
    let kept: HashSet<_> = keys.map(|agent| agent.short()).chain([LISTING.into()]).collect();
    let is_kept = |home: &PathBuf| {
        home.file_name().is_some_and(|name| kept.contains(&*name.to_string_lossy()))
    };
    let mut gone = Vec::new();
    for (homes, server) in found {
        match servers.contains(&server) {
            true => gone.extend(homes.into_iter().filter(|home| !is_kept(home))),
            false => gone.push(server),
        }
    }
    blocking("deleting tool servers' homes", move || gone.iter().try_for_each(|it| remove_tree(it)))
        .await
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
