//! Short, bounded runs of other programs, each under a keeper.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

use super::error::LocateError;
use super::installation::Installation;
use crate::contract::ProgramCommand;
use crate::keeper::{Launcher, Mark, Sandbox, Spec};
use crate::model::text::line;
use crate::model::{Context, Error, ErrorKind};

/// Node takes seconds to load a large package from a cold disk.
const PROBE_DEADLINE: Duration = Duration::from_secs(20);
/// For a login shell, and for Node to give its version.
const OPERATOR_DEADLINE: Duration = Duration::from_secs(10);
/// Bytes on each of a probe's streams.
const OUTPUT_LIMIT: usize = 64 * 1024;
/// Characters of a failed program's complaint that are shown.
const COMPLAINT_LIMIT: usize = 400;

/// Why a short run of a program gave no usable output.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ProbeError {
    /// An old program may take an argument that it does not know for a prompt, and wait.
    #[error("{} was ended after {deadline:?} without an answer: the computer is busy, or the program needs an update", .path.display())]
    TimedOut { path: PathBuf, deadline: Duration },
    /// The system did not start it.
    #[error("{}", .0.message)]
    NotRun(#[source] Error),
    /// It ran, and failed or printed something else than it should.
    #[error("{0}")]
    Failed(String),
}

impl ProbeError {
    /// Whether the same program may answer the next time.
    pub(super) fn is_passing(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }
}

impl From<ProbeError> for LocateError {
    fn from(error: ProbeError) -> Self {
        let hint = "run it by hand to see why";
        match error.is_passing() {
            true => Self::Passing(Error::unavailable(error.to_string(), hint)),
            false => Self::Incompatible(Error::refused(error.to_string(), hint)),
        }
    }
}

pub(super) struct Prober<'a>(pub(super) &'a Launcher);

impl Prober<'_> {
    /// Runs a harness's program in the sandbox, with no network, an empty home and none of the operator's variables.
    pub(super) async fn probe(
        &self,
        installation: &Installation,
        command: &ProgramCommand,
        path: &Path,
    ) -> Result<String, ProbeError> {
        let scratch = tempfile::Builder::new().prefix("beehive-probe").tempdir();
        let scratch =
            scratch.context("cannot make a folder for a probe").map_err(ProbeError::NotRun)?;
        let home = scratch
            .path()
            .canonicalize()
            .context("cannot make a folder for a probe")
            .map_err(ProbeError::NotRun)?;
        let (program, args) = installation.command(command).map_err(ProbeError::NotRun)?;
        let folder = home.display().to_string();
        let env =
            [("PATH", installation.search_path()), ("HOME", folder.clone()), ("TMPDIR", folder)];
        let spec = Spec {
            program,
            args,
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            cwd: home.clone(),
            mark: Mark::random(),
            sandbox: Some(Sandbox {
                write: vec![home],
                read: installation.folders(),
                ..Sandbox::default()
            }),
        };
        self.run(spec, PROBE_DEADLINE, path).await
    }

    /// Runs one of the operator's own tools as a terminal in the home folder would.
    pub(super) async fn as_operator(
        &self,
        program: &Path,
        args: &[&str],
    ) -> Result<String, ProbeError> {
        let home = dirs::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        self.run(operator_spec(program, args, home), OPERATOR_DEADLINE, program).await
    }

    /// The PATH that the operator's login shell sets. Empty if there is no shell, or it prints none.
    pub(super) async fn login_path(&self) -> Result<String, ProbeError> {
        let from_account = || Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.shell);
        let Some(shell) = std::env::var_os("SHELL").map(PathBuf::from).or_else(from_account) else {
            return Ok(String::new());
        };
        // A profile may print anything first. These commands mean the same in sh, zsh and fish.
        let args = ["-l", "-c", "echo; echo path-follows; /usr/bin/printenv PATH"];
        let output = self.as_operator(&shell, &args).await?;
        Ok(output
            .lines()
            .skip_while(|line| *line != "path-follows")
            .nth(1)
            .unwrap_or_default()
            .into())
    }

    /// The standard output of a program that succeeds. Errors name `path`, since the program may be its interpreter.
    async fn run(&self, spec: Spec, deadline: Duration, path: &Path) -> Result<String, ProbeError> {
        let failed = |why: &str| ProbeError::Failed(format!("{} failed: {why}", path.display()));
        let output = self.0.output(spec, deadline, OUTPUT_LIMIT).await;
        let output = output.map_err(|error| match error.kind {
            ErrorKind::Unavailable => ProbeError::TimedOut { path: path.into(), deadline },
            ErrorKind::Invalid => failed(&error.message),
            _ => ProbeError::NotRun(error.within(format_args!("{} failed", path.display()))),
        })?;
        if output.success {
            return Ok(output.stdout);
        }
        let complaint =
            [&output.stderr, &output.stdout].into_iter().find(|text| !text.trim().is_empty());
        Err(failed(
            &complaint.map_or("it printed nothing".into(), |text| line(text, COMPLAINT_LIMIT)),
        ))
    }
}

/// With the operator's whole environment and no sandbox, so never for a harness.
pub(super) fn operator_spec(program: &Path, args: &[&str], cwd: PathBuf) -> Spec {
    let text = |(name, value): (OsString, OsString)| -> Option<(String, SecretString)> {
        Some((name.into_string().ok()?, value.into_string().ok()?.into()))
    };
    let args = args.iter().map(OsString::from).collect();
    let env = std::env::vars_os().filter_map(text).collect();
    Spec { program: program.into(), args, env, cwd, mark: Mark::random(), sandbox: None }
}
