//! Where each key of a team file stands.

use std::collections::BTreeMap;

use toml::de::DeTable;

use crate::model::text::quoted;
use crate::model::{Error, Result};

/// A section, a name in it, and a key of that name's table.
const DEPTH: usize = 3;

/// The line of each section, table and key, by its path without regard to case.
#[derive(Default)]
pub struct Lines(BTreeMap<Vec<String>, usize>);

impl Lines {
    /// Refuses two names that differ only in case, since one table would silently replace the other.
    pub(super) fn of(text: &str, root: &DeTable<'_>) -> Result<Self> {
        let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut lines = BTreeMap::new();
        let mut tables = vec![(Vec::new(), root)];
        while let Some((parent, table)) = tables.pop() {
            for (key, value) in table {
                let line = 1 + breaks.partition_point(|at| *at < key.span().start);
                let path = [parent.clone(), vec![folded(key.get_ref())]].concat();
                if let Some(other) = lines.insert(path.clone(), line).filter(|_| path.len() == 2) {
                    let (first, second) = (line.min(other), line.max(other));
                    let name = quoted(key.get_ref());
                    return Err(Error::invalid(
                        format!("line {second}: {name} is on line {first} already"),
                        "remove one or rename it; the case of a name does not count",
                    ));
                }
                if let Some(inner) = value.get_ref().as_table().filter(|_| path.len() < DEPTH) {
                    tables.push((path, inner));
                }
            }
        }
        Ok(Self(lines))
    }

    /// None if the file has no such key.
    pub fn exactly(&self, path: &[&str]) -> Option<usize> {
        self.0.get(&path.iter().map(|part| folded(part)).collect::<Vec<_>>()).copied()
    }

    /// The line of a key, or else of the nearest table around it.
    pub fn nearest(&self, path: &[&str]) -> usize {
        (1..=path.len()).rev().find_map(|length| self.exactly(&path[..length])).unwrap_or(1)
    }
}

fn folded(key: &str) -> String {
    key.trim().to_lowercase()
}
