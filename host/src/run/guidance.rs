//! Puts guidance where a harness finds it: the operator's skills, and links to the workspace's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::launch_spec::LaunchSpec;
use super::{HostContext, folders};
use crate::contract::GuidancePlaces;
use crate::model::agent::selection::Run;
use crate::model::catalog::skills::SkillFolder;
use crate::model::{Context, Error, Key, Result};
use crate::store::files::remove_tree_in;
use crate::task::blocking;

/// Entries in one folder of skills.
const ENTRY_LIMIT: usize = 1000;

/// Makes the links in the worker's home, and lets it read the selected skills.
/// A folder of skills that has gone is logged and left out.
pub(super) async fn give_guidance(
    context: &HostContext,
    agent: Key,
    run: &Run,
    launch_spec: &mut LaunchSpec,
) -> Result<()> {
    let is_trusted = run.workspace.project.trust;
    launch_spec.resolved.set_trust(is_trusted);
    let names = run.selection.skills.clone();
    let reading =
        context.db.read(move |store| names.iter().map(|name| store.require(name)).collect());
    let folders: Vec<SkillFolder> = reading.await?;
    let listing = blocking("listing skills", move || {
        Ok(folders.into_iter().map(|folder| (skills_in(&folder), folder)).collect::<Vec<_>>())
    });
    let mut skills = BTreeMap::new();
    for (found, folder) in listing.await? {
        match found {
            Ok(found) => {
                for (name, path) in found {
                    skills.entry(name).or_insert(path);
                }
                launch_spec.readable.push(folder.path);
            }
            Err(error) => context.log(agent, format!("it has no `{}`: {error}", folder.name)),
        }
    }
    let places = launch_spec.resolved.harness.guidance.clone();
    let (home, workspace) = (launch_spec.launch.home.clone(), launch_spec.launch.workspace.clone());
    blocking("linking guidance", move || {
        make_links(&places, home.as_ref(), workspace.as_ref(), is_trusted, &skills)
            .context("cannot link skills in the agent's home")
    })
    .await
}

/// The name and path of each skill that the folder has now. A link in it is not followed.
pub fn skills_in(folder: &SkillFolder) -> Result<BTreeMap<OsString, PathBuf>> {
    let SkillFolder { name, path } = folder;
    let shown = path.display();
    let hint = format!("mend the folder, or run `beehive skill remove {name}`");
    let entries = path.read_dir().ok();
    let Some(entries) = entries.filter(|_| path.canonicalize().is_ok_and(|real| real == *path))
    else {
        return Err(Error::not_found(format!("{shown} is no folder, or has become a link"), hint));
    };
    let is_skill = |folder: &Path| folder.join("SKILL.md").is_file();
    if is_skill(path) {
        return Ok([(path.file_name().unwrap_or_default().into(), path.clone())].into());
    }
    let entries: Vec<_> = entries.flatten().take(ENTRY_LIMIT + 1).collect();
    if entries.len() > ENTRY_LIMIT {
        return Err(Error::invalid(format!("{shown} has over {ENTRY_LIMIT} entries"), hint));
    }
    let folders = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let skills: BTreeMap<_, _> = folders
        .map(|entry| (entry.file_name(), entry.path()))
        .filter(|(_, path)| is_skill(path))
        .collect();
    if skills.is_empty() {
        let message = format!("neither {shown} nor any folder in it has a SKILL.md");
        return Err(Error::invalid(message, hint));
    }
    Ok(skills)
}

pub(super) fn make_links(
    places: &GuidancePlaces,
    home: &Path,
    workspace: &Path,
    is_trusted: bool,
    skills: &BTreeMap<OsString, PathBuf>,
) -> io::Result<()> {
    let home = Dir::open_ambient_dir(home, ambient_authority())?;
    for link in &places.links {
        let target = (is_trusted || !link.needs_trust).then(|| workspace.join(&link.workspace));
        set_link(&home, link.home.as_ref(), target.as_deref())?;
    }
    let Some(folder) = places.skills.as_ref().map(Path::new) else { return Ok(()) };
    // Links are those of an earlier selection. A skill that the agent wrote there stays.
    let linked = folders::folder_of(&home, &folder.join("any"))?;
    for entry in linked.entries()?.flatten() {
        if entry.file_type()?.is_symlink() && !skills.contains_key(&entry.file_name()) {
            entry.remove_file()?;
        }
    }
    skills.iter().try_for_each(|(name, path)| set_link(&home, &folder.join(name), Some(path)))
}

/// Removes whatever is at `path`, and with a `target` makes a link there.
fn set_link(home: &Dir, path: &Path, target: Option<&Path>) -> io::Result<()> {
    let folder = folders::folder_of(home, path)?;
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    match folder.symlink_metadata(name) {
        // Another worker may be reading through it, where conversations have one home.
        Ok(_) if target.is_some() && folder.read_link_contents(name).ok().as_deref() == target => {
            return Ok(());
        }
        Ok(found) if found.is_dir() => remove_tree_in(folder.try_clone()?, name)?,
        Ok(_) => folder.remove_file(name)?,
        Err(_) => {}
    }
    target.map_or(Ok(()), |target| folder.symlink_contents(target, name))
}
