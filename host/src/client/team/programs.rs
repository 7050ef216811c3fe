//! What the tables that name a program share: its path, its arguments, and the grant to run it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::planner::Planner;
use crate::client::typed_path::typed_path;

impl Planner<'_> {
    /// A program of the file. A bare name stays, to be looked for on PATH, and so do links.
    pub(super) fn program_path(&self, typed: &Path) -> PathBuf {
        match typed.to_string_lossy().trim() {
            name if !name.contains('/') => name.into(),
            _ => typed_path(&self.folder, typed).components().collect(),
        }
    }

    /// An argument such as `server.py` may name a file beside the team file, and programs start elsewhere.
    pub(super) fn complete_argument(&self, argument: &mut String) {
        let path = self.folder.join(&*argument);
        if Path::new(argument).is_relative() && argument.contains(['.', '/']) && path.is_file() {
            *argument = PathBuf::from_iter(path.components()).display().to_string();
        }
    }
}

/// The variables that say which server a program talks to, and so where its secrets go.
pub(super) fn addresses(env: &BTreeMap<String, String>) -> Vec<(&String, &String)> {
    let words = ["URL", "URI", "HOST", "ENDPOINT", "SERVER", "ADDR", "DOMAIN", "BASE", "PROXY"];
    let is_named_so =
        |name: &str| words.iter().any(|word| name.to_ascii_uppercase().contains(word));
    env.iter().filter(|(name, value)| is_named_so(name) || value.contains("://")).collect()
}

/// A grant to run a command. It is whole and escaped, so that nothing can hide in it.
pub(super) fn runs<'a>(
    command: impl IntoIterator<Item = &'a String>,
    env: &BTreeMap<String, String>,
) -> String {
    let words: Vec<_> = command.into_iter().map(|word| format!("{word:?}")).collect();
    let variables: String = env.iter().map(|(name, value)| format!(", {name}={value:?}")).collect();
    format!("runs {}{variables}", words.join(" "))
}
