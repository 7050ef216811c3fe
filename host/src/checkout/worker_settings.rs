//! The settings of a worker's Git: who commits, who asked, and where `origin` is.
//!
//! They are in a folder of the host's that the worker can only read, and a variable names them.
//! So a checkout holds no port, and the operator's repository is not changed for work in place.

use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::repository::{GitSettings, author_address, relative};
use super::{Checkouts, Source};
use crate::model::text::{line, shell_word};
use crate::model::{Context, Key, Name, Result};

/// The hooks that Git runs in a working tree.
const HOOKS: [&str; 13] = [
    "applypatch-msg",
    "commit-msg",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-rewrite",
    "pre-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "prepare-commit-msg",
];

/// What the settings are made from.
pub struct WorkerSettings {
    /// Where they are written.
    pub folder: PathBuf,
    pub author: Name,
    /// Where the worker works. They hold for no repository elsewhere.
    pub place: PathBuf,
    /// The Git folder of `place`, if that is a linked worktree or a submodule.
    pub git_folders: Vec<PathBuf>,
    /// None: `place` has no upstream.
    pub endpoint: Option<EndpointAddress>,
}

/// How Git reaches the host's endpoint.
pub struct EndpointAddress {
    pub url: String,
    pub authorization: String,
    /// The URL that the repository's own settings have for `origin`.
    pub replaces: String,
}

impl Checkouts {
    /// What a checkout in `place` has as the URL of `origin`.
    pub fn mirror_url(&self, source: &Source, place: &Path) -> String {
        relative(place, &self.mirror(source).repository(Path::new("")))
    }
}

impl WorkerSettings {
    /// The variable that makes Git read them after the repository's own settings. Git hands its
    /// `-c` options to its children in it. Some harnesses withhold `GIT_CONFIG_KEY_0`, for its name.
    pub fn variable(&self) -> (String, String) {
        let setting = format!("include.path={}", self.folder.join("config").display());
        ("GIT_CONFIG_PARAMETERS".into(), shell_word(&setting))
    }

    /// The file that holds the trailer of new commits.
    pub fn asker_file(folder: &Path) -> PathBuf {
        folder.join("asker")
    }

    /// Names a person by what they call themselves, and by their key, which proves it.
    pub fn trailer(name: &str, key: Key) -> String {
        format!("Requested-by: {} <{key}>\n", line(&name.replace(['<', '>'], " "), 64))
    }

    /// Blocks.
    pub fn write(&self) -> Result<()> {
        self.write_files().context("cannot write the settings of a worker's Git")
    }

    fn write_files(&self) -> io::Result<()> {
        let hooks = self.folder.join("hooks");
        std::fs::create_dir_all(&hooks)?;
        let script = self.folder.join("hook");
        std::fs::write(&script, include_str!("hook.sh"))?;
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o500))?;
        HOOKS.iter().try_for_each(|name| symlink("../hook", hooks.join(name)))?;

        let mut identity = GitSettings::default();
        let address = author_address(self.author.as_str());
        for role in ["user", "author", "committer"] {
            identity.set(role, "name", self.author.as_str()).set(role, "email", &address);
        }
        // The operator's repository may ask for a signature by a key that the worker lacks.
        identity.set("commit", "gpgSign", "false").set("tag", "gpgSign", "false");
        identity.set("core", "hooksPath", &hooks.to_string_lossy());

        let mut config = GitSettings::default();
        let mut include = |file: &str, pattern: String| {
            config.set_of("includeIf", &format!("gitdir:{pattern}"), "path", file);
        };
        for folder in [&self.place.join(".git")].into_iter().chain(&self.git_folders) {
            let folder = literal_pattern(folder);
            include("identity", folder.clone());
            include("identity", format!("{folder}/"));
            // A submodule's Git folder is in there too, and has another origin.
            include("remote", format!("{folder}/worktrees/*"));
            include("remote", folder);
        }
        // In a plain folder, the agent may make or find repositories further down.
        let place = literal_pattern(&self.place);
        if self.endpoint.is_none() {
            include("identity", format!("{place}/"));
        }
        let files = [("config", config), ("identity", identity), ("remote", self.remote())];
        files.iter().try_for_each(|(name, it)| std::fs::write(self.folder.join(name), it.text()))
    }

    fn remote(&self) -> GitSettings {
        let mut settings = GitSettings::default();
        let Some(EndpointAddress { url, authorization, replaces }) = &self.endpoint else {
            return settings;
        };
        let large_files = format!("{url}/info/lfs");
        settings
            .set_of("url", url, "insteadOf", replaces)
            .set_of("remote", "origin", "pushUrl", url)
            .set_of("http", url, "extraHeader", &format!("Authorization: {authorization}"))
            .set("push", "default", "current")
            .set("push", "autoSetupRemote", "true")
            .set("fetch", "recurseSubmodules", "false")
            .set("lfs", "url", &large_files)
            .set("lfs", "pushUrl", &large_files)
            .set("lfs", "locksVerify", "false");
        settings
    }
}

/// A pattern that matches only `path`.
fn literal_pattern(path: &Path) -> String {
    let escape = |c: char| if r"*?[\".contains(c) { format!("\\{c}") } else { c.to_string() };
    path.to_string_lossy().chars().map(escape).collect()
}
