//! Short, bounded runs of other programs, each under a keeper.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

use super::Installation;
use crate::contract::Command;
use crate::keeper::{Launcher, Mark, Sandbox, Spec};
use crate::model::text::line;
use crate::model::{Context, Error, ErrorKind, Result};

/// Node takes seconds to load a large package from a cold disk.
const PROBE_DEADLINE: Duration = Duration::from_secs(20);
/// For a login shell, and for Node to give its version.
const OPERATOR_DEADLINE: Duration = Duration::from_secs(10);
/// Bytes on each of a probe's streams.
const OUTPUT_LIMIT: usize = 64 * 1024;
/// Characters of a failed program's complaint that are shown.
const COMPLAINT_LIMIT: usize = 400;

pub struct Prober<'a>(pub &'a Launcher);

impl Prober<'_> {
    /// Runs a harness's program in the sandbox, with an empty home and none of the operator's variables.
    pub async fn probe(
        &self,
        installation: &Installation,
        command: &Command,
        path: &Path,
    ) -> Result<String> {
        let scratch = tempfile::Builder::new().prefix("beehive-probe").tempdir();
        let scratch = scratch.context("cannot make a folder for a probe")?;
        let home = scratch.path().canonicalize().context("cannot make a folder for a probe")?;
        let (program, args) = installation.command(command)?;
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
                sockets: Vec::new(),
            }),
        };
        self.run(spec, PROBE_DEADLINE, path).await.map_err(|error| match error.kind {
            // Old programs take arguments that they do not know for a prompt.
            ErrorKind::Unavailable => error.within("update required"),
            _ => error,
        })
    }

    /// Runs one of the operator's own tools as a terminal in the home folder would.
    pub async fn as_operator(&self, program: &Path, args: &[&str]) -> Result<String> {
        let home = dirs::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        self.run(operators(program, args, home), OPERATOR_DEADLINE, program).await
    }

    /// None if the shell fails or hangs: the search goes on without it.
    pub async fn login_path(&self) -> Option<String> {
        let from_account = || Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.shell);
        let shell = std::env::var_os("SHELL").map(PathBuf::from).or_else(from_account)?;
        // A profile may print anything first. These commands mean the same in sh, zsh and fish.
        let output = self
            .as_operator(&shell, &["-l", "-c", "echo; echo path-follows; /usr/bin/printenv PATH"])
            .await;
        output.ok()?.lines().skip_while(|line| *line != "path-follows").nth(1).map(String::from)
    }

    /// The standard output of a program that succeeds. Errors name `path`, since the program may be its interpreter.
    async fn run(&self, spec: Spec, deadline: Duration, path: &Path) -> Result<String> {
        let (name, hint) = (path.display(), "run it by hand to see why");
        match self.0.output(spec, deadline, OUTPUT_LIMIT).await {
            Ok(output) if output.success => Ok(output.stdout),
            Ok(output) => {
                let complaint = [&output.stderr, &output.stdout]
                    .into_iter()
                    .find(|text| !text.trim().is_empty());
                let complaint = complaint
                    .map_or("it printed nothing".into(), |text| line(text, COMPLAINT_LIMIT));
                Err(Error::refused(format!("{name} failed: {complaint}"), hint))
            }
            Err(error) if error.kind == ErrorKind::Unavailable => Err(Error::unavailable(
                format!("{name} was ended after {deadline:?} without an answer"),
                hint,
            )),
            Err(error) => Err(error.within(format_args!("{name} failed"))),
        }
    }
}

/// With the operator's whole environment and no sandbox, so never for a harness.
pub fn operators(program: &Path, args: &[&str], cwd: PathBuf) -> Spec {
    let text = |(name, value): (OsString, OsString)| -> Option<(String, SecretString)> {
        Some((name.into_string().ok()?, value.into_string().ok()?.into()))
    };
    let (args, env) =
        (args.iter().map(OsString::from).collect(), std::env::vars_os().filter_map(text).collect());
    Spec { program: program.into(), args, env, cwd, mark: Mark::random(), sandbox: None }
}
