//! The state of one harness on this computer, and the fix.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::installation::{Executable, Installation, Program};
use super::managed::Lease;
use super::reach::Reach;
use super::search::Leads;
use super::{Discovery, distinct, install};
use crate::contract::{self, Command, Harness, ResolvedHarness};
use crate::model::{Error, ErrorKind, Result};

/// The one program of a custom harness.
const DEFINED: &str = "main";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Available,
    /// Installed, but no contract can start it.
    DiagnosticOnly,
    Missing,
    Incompatible,
}

#[derive(Clone, Debug)]
pub struct Survey {
    pub state: State,
    pub detail: String,
    /// None when it is available.
    pub fix: Option<String>,
    /// What was passed over, and why.
    pub notes: Vec<String>,
    /// As much as was found.
    pub installation: Installation,
}

impl Survey {
    pub fn is_managed(&self) -> bool {
        self.installation.lease.is_some()
    }

    pub(super) fn available(self, resolved: &ResolvedHarness) -> Result<Installation> {
        let Some(fix) = self.fix else { return Ok(self.installation) };
        let hint =
            format!("{fix}; `beehive harness inspect {}` checks it again", resolved.harness.id);
        let kind =
            if self.state == State::Missing { ErrorKind::NotFound } else { ErrorKind::Refused };
        let message =
            format!("the harness `{}` is {}: {}", resolved.harness.id, self.state, self.detail);
        Err(Error { kind, message, hint })
    }
}

impl Discovery<'_> {
    pub(super) async fn examine(
        &self,
        resolved: &ResolvedHarness,
        managed: Option<Lease>,
        leads: &Leads,
    ) -> Survey {
        let mut notes = Vec::new();
        if managed.as_ref().is_some_and(|lease| !install::is_current(&resolved.harness, lease)) {
            let id = &resolved.harness.id;
            notes.push(format!("the install differs from what the contract pins; run `beehive harness install {id}`"));
        }
        let mut installation = Installation { lease: managed, ..Installation::default() };
        let judged = self.gather(resolved, &mut installation, leads, &mut notes).await;
        if let Some(earlier) = self.memory(resolved) {
            installation.keep_digests(&earlier.installation);
        }
        let (state, detail, fix) = match judged {
            Ok((State::Available, detail)) => (State::Available, detail, None),
            Ok((state, detail)) => (state, detail, Some(fix(resolved, state, &installation))),
            Err(Error { kind: ErrorKind::NotFound, message, hint }) => {
                (State::Missing, message, Some(hint))
            }
            Err(Error { message, hint, .. }) => (State::Incompatible, message, Some(hint)),
        };
        Survey { state, detail, fix, notes: distinct(notes), installation }
    }

    /// Fills `installation` in, and gives the contract's verdict on it. An error is the host's own verdict.
    async fn gather(
        &self,
        resolved: &ResolvedHarness,
        installation: &mut Installation,
        leads: &Leads,
        notes: &mut Vec<String>,
    ) -> Result<(State, String)> {
        let mut absent = None;
        for wanted in &resolved.harness.programs {
            let Some(file) = self.find(resolved, wanted, installation, leads).await else {
                absent = absent.or(wanted.required.then_some(&wanted.name));
                continue;
            };
            match self.add(resolved, wanted, file, installation, leads, notes).await {
                Err(error) if !wanted.required => {
                    installation.programs.pop();
                    notes.push(format!("`{}` is not used: {}", wanted.name, error.message));
                }
                added => added?,
            }
        }
        installation.folders = self.folders(resolved, installation);
        let verdict = resolved.assess(&installation.found()).await?;
        installation.version = verdict.version;
        Ok(match (verdict.state, absent, &resolved.definition) {
            (_, Some(_), Some(definition)) => (
                State::Missing,
                format!("{} is not an executable file", definition.executable.display()),
            ),
            (contract::State::Missing, ..) => (State::Missing, verdict.detail),
            (contract::State::Incompatible, ..) => (State::Incompatible, verdict.detail),
            (_, Some(name), _) => (State::Missing, format!("`{name}` was not found")),
            (contract::State::Available, ..) if resolved.harness.can_start() => {
                (State::Available, verdict.detail)
            }
            _ => (State::DiagnosticOnly, verdict.detail),
        })
    }

    async fn find(
        &self,
        resolved: &ResolvedHarness,
        wanted: &contract::Program,
        so_far: &Installation,
        leads: &Leads,
    ) -> Option<Executable> {
        if let Some(definition) = resolved.definition.as_ref().filter(|_| wanted.name == DEFINED) {
            return Executable::at(&definition.executable);
        }
        if let Some(file) =
            so_far.lease.as_ref().and_then(|lease| install::file(wanted, &lease.folder))
        {
            return Some(file);
        }
        let names: Vec<_> =
            [&wanted.name].into_iter().chain(&wanted.aliases).map(String::as_str).collect();
        // An adapter may bring its own copy of a CLI, which it finds as Node finds any package.
        let nested = || {
            let adapter = &so_far.programs.first()?.file.path;
            let folders = adapter.ancestors().skip(1);
            let packaged = |folder: &&Path| {
                folder.iter().any(|part| part == "node_modules")
                    || adapter.starts_with(folder.join("node_modules"))
            };
            folders.take_while(packaged).find_map(|folder| install::file(wanted, folder))
        };
        self.search.first(&self.prober, leads, &names).await.or_else(nested)
    }

    /// Appends the program, even when its interpreter or its probe then fails.
    async fn add(
        &self,
        resolved: &ResolvedHarness,
        wanted: &contract::Program,
        file: Executable,
        installation: &mut Installation,
        leads: &Leads,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let (path, position) = (file.entry.clone(), installation.programs.len());
        let interpreter = self.interpreter(&file, !wanted.npm.is_empty(), leads, notes).await;
        installation.programs.push(Program {
            name: wanted.name.clone(),
            file,
            interpreter: None,
            probe_output: None,
        });
        installation.programs[position].interpreter = interpreter?;
        if let Some(args) = wanted.probe.clone() {
            installation.folders = self.folders(resolved, installation);
            let output = self
                .prober
                .probe(installation, &Command { program: wanted.name.clone(), args }, &path)
                .await;
            let output = output.map_err(|error| {
                error.with_hint(fix(resolved, State::Incompatible, installation))
            })?;
            installation.programs[position].probe_output = Some(output);
        }
        Ok(())
    }

    fn folders(&self, resolved: &ResolvedHarness, installation: &Installation) -> Vec<PathBuf> {
        let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
        let reach = Reach { home, state: self.layout.root().into() };
        let programs = installation.programs.iter();
        let executed = programs
            .map(|program| program.interpreter.as_ref().map_or(&program.file, |one| &one.file));
        let paths = executed
            .map(|file| file.entry.as_path())
            .chain(installation.files().map(|file| file.path.as_path()));
        let entries = installation.files().map(|file| file.entry.clone());
        let arguments = resolved.definition.iter().flat_map(|definition| &definition.args);
        let arguments = arguments.flat_map(|argument| reach.of_argument(argument));
        distinct(paths.flat_map(|path| reach.of_program(path)).chain(arguments).chain(entries))
    }
}

fn fix(resolved: &ResolvedHarness, state: State, installation: &Installation) -> String {
    let harness = &resolved.harness;
    if state == State::DiagnosticOnly {
        return "define it with a contract that can start it, and run `beehive harness add FILE`"
            .into();
    }
    let is_found = |wanted: &contract::Program| {
        installation.programs.iter().any(|found| found.name == wanted.name)
    };
    let beyond_npm =
        |wanted: &contract::Program| wanted.required && wanted.npm.is_empty() && !is_found(wanted);
    if install::packages(harness).is_err() || harness.programs.iter().any(beyond_npm) {
        return by_hand(harness);
    }
    let installed =
        installation.lease.as_ref().is_some_and(|lease| install::is_current(harness, lease));
    format!(
        "run `beehive harness install {}{}`",
        harness.id,
        if installed { " --force" } else { "" }
    )
}

/// The contract's own words on installing. They are shown, and never run.
pub(super) fn by_hand(harness: &Harness) -> String {
    let how = match harness.install_hint.trim_end_matches('.') {
        "" => "install or update it",
        hint => hint,
    };
    let url = Some(&harness.install_url).filter(|url| !url.is_empty());
    format!("{how}{}", url.map(|url| format!(" ({url})")).unwrap_or_default())
}
