//! Puts a contract's pinned npm packages into the managed folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::installation::Executable;
use super::interpreter::Node;
use super::managed::{Changing, Lease};
use super::search::Leads;
use super::survey::{State, Survey, by_hand};
use super::{Discovery, probe};
use crate::contract::{Harness, NpmPackage, Program, ResolvedHarness};
use crate::model::text::line;
use crate::model::{Context, Error, Result};
use crate::store::files;

/// The largest pinned harness is a download of some 150 MB.
const DEADLINE: Duration = Duration::from_secs(30 * 60);
/// Bytes in one line of npm's log.
const LINE_LIMIT: usize = 1024 * 1024;
/// Characters of npm's complaint that are shown.
const COMPLAINT_LIMIT: usize = 800;
const MANIFEST: &str = "package.json";

/// The registry, proxy and certificates stay the operator's. These outrank the
/// settings that would run scripts, install elsewhere or leave parts out.
const NPM_ARGS: &[&str] = &[
    "install",
    "--ignore-scripts",
    "--engine-strict",
    "--global=false",
    "--location=project",
    "--workspaces=false",
    "--install-strategy=hoisted",
    "--include=optional",
    "--dry-run=false",
    "--package-lock-only=false",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--color=false",
    "--json=false",
    "--loglevel=http",
];

pub enum Progress<'a> {
    /// A step begins.
    Step(&'a str),
    /// How many of npm's requests have been answered.
    Fetched(usize),
}

/// The name and version of each package that `harness install` installs on this platform.
pub fn packages(harness: &Harness) -> Result<BTreeMap<&str, &str>> {
    let pinned = harness.programs.iter().filter_map(package);
    let pinned: BTreeMap<_, _> =
        pinned.map(|package| (package.name.as_str(), package.version.as_str())).collect();
    if pinned.is_empty()
        || harness
            .programs
            .iter()
            .any(|one| one.required && !one.npm.is_empty() && package(one).is_none())
    {
        let message = format!("the harness `{}` has no npm package for {}", harness.id, platform());
        let hint = format!("{}, then run `beehive harness list`", by_hand(harness));
        return Err(Error::refused(message, hint));
    }
    Ok(pinned)
}

impl Discovery<'_> {
    /// Gives the result, and whether anything was installed. A failure leaves the earlier install in use.
    pub async fn install(
        &self,
        resolved: &ResolvedHarness,
        again: bool,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(Survey, bool)> {
        let packages = packages(&resolved.harness)?;
        let (leads, mut notes) = (self.terminal_leads(resolved), Vec::new());
        let node = self.node(true, &leads, &mut notes).await?;
        let waiting = || progress(Progress::Step("waiting for another install of it"));
        let changing = self.managed(resolved).change(waiting).await?;
        let needed =
            again || !changing.current().is_some_and(|lease| is_current(&resolved.harness, &lease));
        let mut survey = if needed {
            changing.sweep()?;
            let names = crate::model::text::list(
                packages.iter().map(|(name, version)| format!("{name}@{version}")),
            );
            progress(Progress::Step(&format!("installing {names} with Node {}", node.version)));
            self.replace(resolved, &changing, &node, &leads, progress).await
        } else {
            self.survey(resolved).await
        };
        if let Ok(survey) = &mut survey {
            survey.notes = super::distinct(notes.into_iter().chain(survey.notes.drain(..)));
        }
        let swept = changing.sweep();
        let survey = survey.map_err(|error| {
            error.within(format_args!("cannot install `{}`", resolved.harness.id))
        })?;
        swept.map(|()| (survey, needed))
    }

    /// Whether there was an install. Runs that use it keep their files.
    pub async fn uninstall(&self, harness: &str) -> Result<bool> {
        let managed = super::Managed::of(self.layout, harness);
        if !managed.exists() {
            return Ok(false);
        }
        let changing = managed.change(|| ()).await?;
        let withdrawn = changing.withdraw()?;
        changing.sweep().map(|()| withdrawn)
    }

    async fn replace(
        &self,
        resolved: &ResolvedHarness,
        changing: &Changing,
        node: &Node,
        leads: &Leads,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Survey> {
        let staged = changing.stage()?;
        files::write_private(
            &staged.folder.join(MANIFEST),
            manifest(&resolved.harness).to_string().as_bytes(),
        )?;
        let npm =
            tokio::time::timeout(DEADLINE, self.npm(node, &staged.folder, leads, progress)).await;
        npm.map_err(|_| {
            Error::unavailable("npm did not finish in time", "run `npm ping` to check the registry")
        })??;

        progress(Progress::Step("checking the programs"));
        let report = "tell the plugin's author; `beehive plugin list` shows which it is";
        if let Some(package) = lacking(&resolved.harness, &staged) {
            return Err(Error::refused(
                format!("{} has no executable file {}", package.name, package.path),
                report,
            ));
        }
        let survey = self.examine(resolved, Some(staged.clone()), leads).await;
        // What is missing is a program that npm does not have, and the operator may add later.
        if survey.state == State::Incompatible {
            return Err(Error::refused(
                format!("what npm installed does not work: {}", survey.detail),
                report,
            ));
        }
        changing.publish(&staged)?;
        self.remember(resolved, &survey.installation, survey.state == State::Available)
            .map(|()| survey)
    }

    async fn npm(
        &self,
        node: &Node,
        folder: &Path,
        leads: &Leads,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<()> {
        let beside = node.file.entry.parent().unwrap_or(folder);
        let leads = Leads { before: vec![beside.into()], ..leads.clone() };
        let npm = self.search.first(&self.prober, &leads, &["npm"]).await.ok_or_else(|| {
            let message = format!("{} has no npm", node.file.entry.display());
            Error::not_found(message, "install npm, then run this command again")
        })?;
        // An `.npmrc` may name any variable, so npm gets them all; it runs none of the packages' code.
        let mut spec = probe::operators(&npm.entry, NPM_ARGS, folder.into());
        spec.env.retain(|(name, _)| name != "PATH");
        let path = format!(
            "{}:{}",
            beside.display(),
            std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into())
        );
        spec.env.push(("PATH".into(), path.into()));
        let (keeper, mut pipes) = self.prober.0.spawn(spec).await?;
        drop(pipes.stdin);

        let (mut fetched, mut complaint) = (0, String::new());
        let mut lines = FramedRead::new(pipes.stderr, LinesCodec::new_with_max_length(LINE_LIMIT));
        let log = async {
            while let Some(text) = lines.next().await {
                let text = text.unwrap_or_default();
                if text.starts_with("npm http ") {
                    fetched += 1;
                    progress(Progress::Fetched(fetched));
                } else if !text.starts_with("npm warn ") && complaint.len() < LINE_LIMIT {
                    complaint += text.trim_start_matches("npm error");
                    complaint.push(' ');
                }
            }
        };
        let mut sink = tokio::io::sink();
        tokio::join!(log, tokio::io::copy(&mut pipes.stdout, &mut sink))
            .1
            .context("cannot read from npm")?;
        let exit = keeper.exited().await;
        if exit.success() {
            return Ok(());
        }
        let hint = match complaint.contains("EBADENGINE") {
            true => "install a newer Node from https://nodejs.org, then run this command again",
            false => {
                "run `npm ping` to check npm's registry, proxy and certificates, then run this command again"
            }
        };
        Err(Error::unavailable(
            format!("{} {exit}: {}", npm.entry.display(), line(&complaint, COMPLAINT_LIMIT)),
            hint,
        ))
    }
}

/// Whether an install has the pinned versions, and each of their programs.
pub(super) fn is_current(harness: &Harness, install: &Lease) -> bool {
    let found = std::fs::read(install.folder.join(MANIFEST)).unwrap_or_default();
    let found: Value = serde_json::from_slice(&found).unwrap_or_default();
    let versions = |manifest: &Value| manifest["dependencies"].clone();
    versions(&found) == versions(&manifest(harness)) && lacking(harness, install).is_none()
}

/// The program's file among the packages of `folder`.
pub(super) fn file(program: &Program, folder: &Path) -> Option<Executable> {
    let package = package(program)?;
    Executable::at(&folder.join("node_modules").join(&package.name).join(&package.path))
}

fn lacking<'a>(harness: &'a Harness, install: &Lease) -> Option<&'a NpmPackage> {
    harness
        .programs
        .iter()
        .filter(|program| file(program, &install.folder).is_none())
        .find_map(package)
}

fn manifest(harness: &Harness) -> Value {
    json!({ "private": true, "dependencies": packages(harness).unwrap_or_default() })
}

fn package(program: &Program) -> Option<&NpmPackage> {
    let made_for = |platform: &str| program.npm.iter().find(|package| package.platform == platform);
    made_for(&platform()).or_else(|| made_for("any"))
}

/// As Node spells it.
pub fn platform() -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    format!(
        "{system}-{}",
        std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
    )
}
