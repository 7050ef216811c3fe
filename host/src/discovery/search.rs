//! The folders in which programs are looked for, in order.

use std::env;
use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use super::installation::Executable;
use super::probe::Prober;

/// When set, its folders are the only ones searched.
const ONLY: &str = "BEEHIVE_SEARCH_PATH";
/// Folders taken from one PATH or one pattern.
const FOLDERS_LIMIT: usize = 256;

/// Where installers and version managers put programs. `*` is any folder, the newest version first.
const USUAL: &[&str] = &[
    "~/.local/bin",
    "~/.bun/bin",
    "~/.cargo/bin",
    "~/.npm-global/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.config/nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/Library/Application Support/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/shims",
    "~/.asdf/shims",
    "~/.nodenv/shims",
    "~/.volta/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/Applications/Buzz.app/Contents/MacOS",
];

/// Beside a version manager's shims: the folders that they stand for.
const BEHIND_SHIMS: &[&str] = &[
    "installs/*/*/bin",
    "versions/*/bin",
    "tools/image/node/*/bin",
    "tools/image/packages/*/bin",
    "tools/image/packages/*/*/bin",
];

/// The far folders cost a login shell, and are searched only when the near ones fail.
#[derive(Clone, Copy)]
pub enum Round {
    Near,
    Far,
}

/// Folders that one harness's search adds around PATH.
#[derive(Clone, Default)]
pub struct Leads {
    pub before: Vec<PathBuf>,
    pub after: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Search {
    far: OnceCell<Vec<PathBuf>>,
}

impl Search {
    pub async fn first(
        &self,
        prober: &Prober<'_>,
        leads: &Leads,
        names: &[&str],
    ) -> Option<Executable> {
        for round in [Round::Near, Round::Far] {
            if let Some(found) = self.all(prober, round, leads, names).await.into_iter().next() {
                return Some(found);
            }
        }
        None
    }

    /// Every program of these names in a round's folders, best first.
    pub async fn all(
        &self,
        prober: &Prober<'_>,
        round: Round,
        leads: &Leads,
        names: &[&str],
    ) -> Vec<Executable> {
        let folders = match (env::var_os(ONLY), round) {
            (Some(only), Round::Near) => split(only),
            (Some(_), Round::Far) => Vec::new(),
            (None, Round::Near) => [
                leads.before.clone(),
                split(env::var_os("PATH").unwrap_or_default()),
                leads.after.clone(),
            ]
            .concat(),
            (None, Round::Far) => self.far.get_or_init(|| far(prober)).await.clone(),
        };
        let folders = super::distinct(folders.into_iter().flat_map(without_shims));
        let entries =
            names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        entries.filter_map(|entry| Executable::at(&entry)).collect()
    }
}

async fn far(prober: &Prober<'_>) -> Vec<PathBuf> {
    let usual = USUAL.iter().flat_map(|pattern| match pattern.strip_prefix("~/") {
        Some(pattern) => dirs::home_dir().map(|home| expand(&home, pattern)).unwrap_or_default(),
        None => vec![pattern.into()],
    });
    split(prober.login_path().await.unwrap_or_default()).into_iter().chain(usual).collect()
}

/// A relative folder would make the result depend on where the command was typed.
fn split(path: impl AsRef<std::ffi::OsStr>) -> Vec<PathBuf> {
    env::split_paths(&path).filter(|folder| folder.is_absolute()).take(FOLDERS_LIMIT).collect()
}

/// A shim picks its program by the working folder and the real HOME, so it
/// would obey a workspace's pinned version, and fail in an agent's home.
fn without_shims(folder: PathBuf) -> Vec<PathBuf> {
    match folder
        .parent()
        .filter(|_| folder.ends_with("shims") || folder.join("volta-shim").exists())
    {
        Some(manager) => BEHIND_SHIMS.iter().flat_map(|pattern| expand(manager, pattern)).collect(),
        None => vec![folder],
    }
}

fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((fixed, rest)) = pattern.split_once("*/") else { return vec![root.join(pattern)] };
    let entries = root.join(fixed).read_dir().into_iter().flatten().flatten().take(FOLDERS_LIMIT);
    let mut folders: Vec<_> = entries.map(|entry| entry.path()).collect();
    folders.sort_by_cached_key(|folder| {
        let version =
            folder.file_name().and_then(|name| name.to_str()?.trim_start_matches('v').parse().ok());
        (std::cmp::Reverse::<Option<semver::Version>>(version), folder.clone())
    });
    folders.iter().flat_map(|folder| expand(folder, rest)).take(FOLDERS_LIMIT).collect()
}
