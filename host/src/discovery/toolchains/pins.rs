//! The versions that a project asks for. They only ever choose among what the operator has
//! installed, since whoever can change the project writes them.

use std::collections::BTreeMap;
use std::path::Path;

use toml_edit::{DocumentMut, Item};

use super::languages::{LANGUAGES, Language};
use crate::egress::read_settings;

/// Folders that are looked into, of a project that is not a repository.
const FOLDERS_LIMIT: usize = 200;
/// Entries that are read of one folder.
const ENTRIES_LIMIT: usize = 2000;
/// Tools of mise and asdf in one project.
const TOOLS_LIMIT: usize = 32;

const TOOL_FILES: [&str; 4] =
    ["mise.toml", ".mise.toml", ".config/mise/config.toml", ".tool-versions"];
const VENV_FILES: [&str; 2] = [".venv/pyvenv.cfg", "venv/pyvenv.cfg"];
const OTHER_FILES: [&str; 4] =
    ["rust-toolchain.toml", "rust-toolchain", "package.json", ".sdkmanrc"];

/// What is read of a project in order to find its toolchains.
#[derive(Default)]
pub struct ProjectFiles {
    /// From its top.
    pub paths: Vec<String>,
    /// Those of [`pin_files`](Self::pin_files) that it has.
    pub texts: BTreeMap<String, String>,
}

impl ProjectFiles {
    /// The files that may name versions.
    pub fn pin_files() -> Vec<&'static str> {
        let own = LANGUAGES.iter().flat_map(|language| language.version_files).copied();
        own.chain(TOOL_FILES).chain(VENV_FILES).chain(OTHER_FILES).collect()
    }

    /// The versions that the files in `folder` name. It lists no paths.
    pub fn pins_in(folder: &Path) -> Self {
        let read = |name: &str| Some((name.to_owned(), read_settings(&folder.join(name))?));
        Self { paths: vec![], texts: Self::pin_files().into_iter().filter_map(read).collect() }
    }

    /// With the files that are nearest to the top of `folder`.
    pub fn of_folder(folder: &Path) -> Self {
        let mut files = Self::pins_in(folder);
        let mut folders = vec![String::new()];
        for at in 0..FOLDERS_LIMIT {
            let Some(inner) = folders.get(at).cloned() else { break };
            let entries = folder.join(&inner).read_dir().into_iter().flatten().flatten();
            for entry in entries.take(ENTRIES_LIMIT) {
                let name = entry.file_name().to_string_lossy().into_owned();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    files.paths.push(format!("{inner}{name}"));
                } else if !name.starts_with('.') && !["node_modules", "target"].contains(&&*name) {
                    folders.push(format!("{inner}{name}/"));
                }
            }
        }
        files
    }

    /// Whether a file in any folder has this name. `*` is any start.
    pub(super) fn has(&self, mark: &str) -> bool {
        let paths = self.paths.iter().chain(self.texts.keys());
        let mut names = paths.filter_map(|path| path.rsplit('/').next());
        names.any(|name| mark.strip_prefix('*').map_or(name == mark, |end| name.ends_with(end)))
    }

    /// The version of `language` that it asks for, as it is written.
    pub(super) fn pin(&self, language: &Language) -> Option<String> {
        let own = language.version_files.iter().find_map(|file| first_word(self.texts.get(*file)?));
        let tools = self.tools();
        let general = || language.aliases.iter().find_map(|name| tools.get(*name).cloned());
        own.or_else(general).or_else(|| match language.name {
            "node" => {
                let package: serde_json::Value =
                    serde_json::from_str(self.texts.get("package.json")?).ok()?;
                package["volta"]["node"].as_str().map(Into::into)
            }
            "java" => setting(self.texts.get(".sdkmanrc")?, "java"),
            _ => None,
        })
    }

    /// The folder of the Python that its virtual environment was made from.
    pub fn venv_home(&self) -> Option<String> {
        VENV_FILES.iter().find_map(|file| setting(self.texts.get(*file)?, "home"))
    }

    /// The toolchain that rustup picks in it.
    pub fn rust_channel(&self) -> Option<String> {
        let text = self.texts.get("rust-toolchain").or(self.texts.get("rust-toolchain.toml"))?;
        match text.parse::<DocumentMut>() {
            Ok(settings) => settings.get("toolchain")?.get("channel")?.as_str().map(Into::into),
            Err(_) => first_word(text),
        }
    }

    /// Each tool that its settings for mise or asdf name, with its version.
    pub fn tools(&self) -> BTreeMap<String, String> {
        let read = |file: &&str| match self.texts.get(*file) {
            Some(text) if file.ends_with(".toml") => mise_tools(text).unwrap_or_default(),
            Some(text) => text.lines().filter_map(asdf_tool).collect(),
            None => Vec::new(),
        };
        // The name becomes a part of a path.
        let is_plain = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let tools = TOOL_FILES.iter().rev().flat_map(read);
        tools.filter(|(name, _)| is_plain(name)).take(TOOLS_LIMIT).collect()
    }
}

fn mise_tools(text: &str) -> Option<Vec<(String, String)>> {
    let settings: DocumentMut = text.parse().ok()?;
    let version = |item: &Item| {
        let first = item.get("version").or(item.get(0)).unwrap_or(item);
        first.as_str().map(String::from)
    };
    let tools = settings.get("tools")?.as_table_like()?.iter();
    Some(tools.filter_map(|(name, item)| Some((name.into(), version(item)?))).collect())
}

fn asdf_tool(line: &str) -> Option<(String, String)> {
    let mut words = line.split('#').next()?.split_whitespace();
    Some((words.next()?.into(), words.next()?.into()))
}

/// Of the first line that is not a comment.
pub(super) fn first_word(text: &str) -> Option<String> {
    let mut lines = text.lines().filter_map(|line| line.split('#').next());
    lines.find_map(|line| line.split_whitespace().next()).map(Into::into)
}

/// The value of a line `name = value`.
pub(super) fn setting(text: &str, name: &str) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}

/// The first dotted number in a version, such as 3, 12 and 1 in `cpython-3.12.1-linux-x86_64`.
pub(super) fn numbers(version: &str) -> Vec<u64> {
    let from_first = version.trim_start_matches(|c: char| !c.is_ascii_digit());
    let dotted = from_first.split(|c: char| !c.is_ascii_digit() && c != '.').next();
    dotted.unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect()
}
