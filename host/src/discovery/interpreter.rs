//! What a script runs on. It is chosen once, so that neither a service's PATH
//! nor a workspace's pinned version has a say at launch.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Discovery;
use super::installation::{Executable, Interpreter};
use super::search::{Leads, Round};
use crate::model::text::line;
use crate::model::{Error, Result};

/// The oldest Node that pinned packages are tested with.
const NODE_MAJOR: u64 = 22;
/// Nodes tried in one round of the search.
const NODES_LIMIT: usize = 16;
/// Bytes of a script's first line, as on macOS. Linux reads fewer.
const FIRST_LINE_LIMIT: u64 = 512;

#[derive(Clone)]
pub struct Node {
    /// The program itself, and not a wrapper that led to it.
    pub file: Executable,
    pub version: semver::Version,
}

impl Discovery<'_> {
    /// None for a program that is no script. A `pinned` one refuses an old Node, where others only prefer a new one.
    pub(super) async fn interpreter(
        &self,
        script: &Executable,
        pinned: bool,
        leads: &Leads,
        notes: &mut Vec<String>,
    ) -> Result<Option<Interpreter>> {
        let Some((name, args)) = first_line(&script.path).as_deref().and_then(parse) else {
            return Ok(None);
        };
        let file = if name.contains('/') {
            Some(Path::new(&name)).filter(|path| path.is_absolute()).and_then(Executable::at)
        } else {
            // A package was installed by, and its native parts built for, the interpreter beside it.
            let mut leads = leads.clone();
            leads.before.extend(script.entry.parent().map(PathBuf::from));
            match name.as_str() {
                "node" => Some(self.node(pinned, &leads, notes).await?.file),
                _ => self.search.first(&self.prober, &leads, &[&name]).await,
            }
        };
        let missing = || {
            let message = format!(
                "interpreter missing: {} needs `{}`",
                script.entry.display(),
                line(&name, 200)
            );
            Error::not_found(message, "install it, then run `beehive harness list`")
        };
        Ok(Some(Interpreter { file: file.ok_or_else(missing)?, args }))
    }

    /// The first Node that works and is new enough. Each broken one on the way becomes a note.
    pub(super) async fn node(
        &self,
        pinned: bool,
        leads: &Leads,
        notes: &mut Vec<String>,
    ) -> Result<Node> {
        let (mut tried, mut old, mut broken) = (Vec::new(), Vec::new(), Vec::new());
        for round in [Round::Near, Round::Far] {
            for file in self
                .search
                .all(&self.prober, round, leads, &["node"])
                .await
                .into_iter()
                .take(NODES_LIMIT)
            {
                if tried.contains(&file.path) {
                    continue;
                }
                tried.push(file.path.clone());
                match self.try_node(&file.entry).await {
                    Ok(node) if node.version.major >= NODE_MAJOR => {
                        notes.append(&mut broken);
                        return Ok(node);
                    }
                    Ok(node) => old.push(node),
                    Err(error) => broken.push(error.message),
                }
            }
        }
        let hint =
            format!("install Node {NODE_MAJOR} or later from https://nodejs.org, then try again");
        match old.into_iter().max_by_key(|node| node.version.clone()) {
            Some(node) if !pinned => {
                notes.append(&mut broken);
                Ok(node)
            }
            Some(Node { file, version }) => {
                broken.push(format!(
                    "{} is Node {version}, and {NODE_MAJOR} or later is needed",
                    file.entry.display()
                ));
                Err(Error::refused(broken.join("; "), hint))
            }
            None if broken.is_empty() => {
                Err(Error::not_found("interpreter missing: `node` was not found", hint))
            }
            None => Err(Error::refused(format!("no Node works: {}", broken.join("; ")), hint)),
        }
    }

    /// Each is asked once, however many harnesses need it.
    async fn try_node(&self, entry: &Path) -> Result<Node> {
        let mut known = self.nodes.lock().await;
        if let Some(node) = known.get(entry) {
            return node.clone();
        }
        let answer = self
            .prober
            .as_operator(entry, &["-p", r"process.versions.node + '\n' + process.execPath"])
            .await;
        let node = answer.and_then(|answer| {
            let mut lines = answer.lines().rev();
            let file = lines.next().and_then(|path| Executable::at(path.as_ref()));
            let node = file.zip(lines.next().and_then(|version| version.parse().ok()));
            node.map(|(file, version)| Node { file, version }).ok_or_else(|| {
                Error::system(format!("{} does not answer as Node does", entry.display()))
            })
        });
        known.entry(entry.into()).or_insert(node).clone()
    }
}

fn first_line(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(FIRST_LINE_LIMIT).read_to_end(&mut start).ok()?;
    String::from_utf8_lossy(&start).lines().next().map(String::from)
}

/// The interpreter, as a path or as the name that `env` would look for, and its arguments.
fn parse(first_line: &str) -> Option<(String, Vec<String>)> {
    let line = first_line.strip_prefix("#!")?.trim();
    let (program, rest) =
        line.split_once([' ', '\t']).map_or((line, ""), |(program, rest)| (program, rest.trim()));
    let mut words = rest.strip_prefix("-S").unwrap_or(rest).split_whitespace().map(String::from);
    let only_names = program.ends_with("/env") && !rest.contains(['"', '\'', '\\', '$']);
    match words.next().filter(|name| only_names && !name.starts_with('-') && !name.contains('=')) {
        Some(name) => Some((name, words.collect())),
        // The system passes the rest of the line as one argument.
        None => Some((
            program.into(),
            Some(rest.into()).filter(|_| !rest.is_empty()).into_iter().collect(),
        )),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_first_line_names_the_interpreter_and_its_arguments() {
        for (line, expected) in [
            ("#!/usr/bin/env node", "node"),
            ("#! /usr/bin/env  node \r", "node"),
            (
                "#!/usr/bin/env -S node --no-warnings --stack-size=9",
                "node|--no-warnings|--stack-size=9",
            ),
            ("#!/usr/bin/env -S A=1 node", "/usr/bin/env|-S A=1 node"),
            ("#!/bin/sh -e -u", "/bin/sh|-e -u"),
            ("#!/bin/sh", "/bin/sh"),
        ] {
            let (name, args) = super::parse(line).unwrap();
            assert_eq!([vec![name], args].concat().join("|"), expected);
        }
        assert_eq!(super::parse("\u{7f}ELF"), None);
    }
}
