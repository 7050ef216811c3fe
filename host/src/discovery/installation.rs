//! The files that a harness consists of, and how to start them.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::managed::InstallLease;
use crate::contract::{FoundProgram, ProgramCommand};
use crate::model::text::shell_word;
use crate::model::{Context, Digest, Error, Result};

/// The end of every confined program's PATH.
pub const SYSTEM_FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// The programs of one harness as they were found on this computer.
///
/// Keep it for as long as a run lasts: while it or a clone lives, no update
/// deletes its files. It names local paths, and so stays on this computer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Installation {
    pub(super) programs: Vec<InstalledProgram>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) version: Option<String>,
    #[serde(skip)]
    pub(super) lease: Option<InstallLease>,
}

/// One program of a harness, and what it runs on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstalledProgram {
    /// The contract's name for it.
    pub name: String,
    pub file: Executable,
    pub interpreter: Option<Interpreter>,
    pub probe_output: Option<String>,
}

/// The program that runs a script.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interpreter {
    pub file: Executable,
    /// From the script's first line.
    pub args: Vec<String>,
}

/// A file as it was when it was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Executable {
    /// Where it was found. It is executed by this name, which may be a link
    /// that tells it what to do, or which Python environment it is in.
    pub entry: PathBuf,
    /// Free of links.
    pub path: PathBuf,
    identity: FileIdentity,
    /// None until a launch needs it.
    digest: Option<Digest>,
}

/// Device, inode, size and time of the last change, which no program can set back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct FileIdentity(u64, u64, u64, i64, i64);

impl Installation {
    pub fn found(&self) -> Vec<FoundProgram> {
        let found = |program: &InstalledProgram| FoundProgram {
            program: program.name.clone(),
            path: program.file.path.display().to_string(),
            probe_output: program.probe_output.clone(),
        };
        self.programs.iter().map(found).collect()
    }

    /// The file to execute and its arguments. A script runs on the interpreter that was found with it.
    pub fn command(&self, command: &ProgramCommand) -> Result<(PathBuf, Vec<OsString>)> {
        let program =
            self.programs.iter().find(|program| program.name == command.program).ok_or_else(
                || {
                    Error::not_found(
                        format!("the program `{}` is not installed", command.program),
                        "run `beehive harness list`",
                    )
                },
            )?;
        let args = command.args.iter().map(OsString::from);
        let Some(interpreter) = &program.interpreter else {
            return Ok((program.file.entry.clone(), args.collect()));
        };
        let script =
            interpreter.args.iter().map(OsString::from).chain([program.file.path.clone().into()]);
        Ok((interpreter.file.entry.clone(), script.chain(args).collect()))
    }

    /// If `path` is one of its scripts: a shell script that runs it on the interpreter that was
    /// found with it, whichever comes first on PATH.
    pub fn script_for(&self, path: &str) -> Option<String> {
        let program = self.programs.iter().find(|it| it.file.path == Path::new(path))?;
        let interpreter = program.interpreter.as_ref()?;
        let args = interpreter.args.iter().map(String::as_str);
        let words = [interpreter.file.entry.to_str()?].into_iter().chain(args).chain([path]);
        let words: Vec<_> = words.map(shell_word).collect();
        Some(format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" ")))
    }

    /// The harness's PATH: its interpreters' folders, then the system's.
    pub fn search_path(&self) -> String {
        let interpreters = self.programs.iter().filter_map(|program| program.interpreter.as_ref());
        let mut own: Vec<_> = interpreters
            .filter_map(|interpreter| interpreter.file.entry.parent()?.to_str())
            .collect();
        // `/bin/sh` must not put an old system Node in front of the chosen one.
        own.sort_by_key(|folder| SYSTEM_FOLDERS.contains(folder));
        super::distinct(
            own.into_iter().chain(SYSTEM_FOLDERS).filter(|folder| !folder.contains(':')),
        )
        .join(":")
    }

    /// What the sandbox must let the harness read and run. Some are single files.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.folders.clone()
    }

    /// As the contract read it from the probes.
    pub fn version(&self) -> Option<String> {
        self.version.clone()
    }

    /// The name and hash of each program and interpreter. Having no paths, they may be published.
    pub fn digests(&self) -> Vec<(String, Digest)> {
        let programs = self.programs.iter().map(|program| (program.name.clone(), &program.file));
        let interpreters = self.programs.iter().filter_map(|program| program.interpreter.as_ref());
        let files = programs.chain(interpreters.map(|one| {
            (one.file.entry.file_name().unwrap_or_default().display().to_string(), &one.file)
        }));
        super::distinct(files.filter_map(|(name, file)| Some((name, file.digest.clone()?))))
    }

    pub fn programs(&self) -> &[InstalledProgram] {
        &self.programs
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Executable> {
        self.programs.iter().flat_map(|program| {
            std::iter::once(&program.file)
                .chain(program.interpreter.as_ref().map(|interpreter| &interpreter.file))
        })
    }

    fn files_mut(&mut self) -> impl Iterator<Item = &mut Executable> {
        self.programs.iter_mut().flat_map(|program| {
            std::iter::once(&mut program.file)
                .chain(program.interpreter.as_mut().map(|one| &mut one.file))
        })
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.files().all(|file| {
            FileIdentity::of(&file.entry).is_ok_and(|identity| identity == file.identity)
        })
    }

    pub(super) fn is_hashed(&self) -> bool {
        self.files().all(|file| file.digest.is_some())
    }

    /// Takes over the hashes of the files that have not changed since `earlier`.
    pub(super) fn keep_digests(&mut self, earlier: &Self) {
        for file in self.files_mut() {
            file.digest = earlier
                .files()
                .find(|old| old.identity == file.identity)
                .and_then(|old| old.digest.clone());
        }
    }

    /// Blocks while it reads each file that has no hash yet.
    pub(super) fn hashed(mut self) -> Result<Self> {
        let mut known: Vec<(FileIdentity, Digest)> = Vec::new();
        for file in self.files_mut().filter(|file| file.digest.is_none()) {
            let digest = match known.iter().find(|(identity, _)| *identity == file.identity) {
                Some((_, digest)) => digest.clone(),
                None => {
                    hash(&file.path).context(format_args!("cannot read {}", file.path.display()))?
                }
            };
            known.push((file.identity, digest.clone()));
            file.digest = Some(digest);
        }
        Ok(self)
    }
}

impl Executable {
    /// None unless `entry` leads to a file that may be executed.
    pub(super) fn at(entry: &Path) -> Option<Self> {
        let entry = which::which_in_global(entry, None::<&str>).ok()?.next()?;
        // Some version managers put a link on PATH that lasts only as long as the shell.
        let entry = entry.parent()?.canonicalize().ok()?.join(entry.file_name()?);
        let path = entry.canonicalize().ok()?;
        // Contracts take paths as text.
        entry.to_str().and(path.to_str())?;
        Some(Self { identity: FileIdentity::of(&path).ok()?, entry, path, digest: None })
    }
}

impl FileIdentity {
    fn of(path: &Path) -> std::io::Result<Self> {
        path.metadata()
            .map(|file| Self(file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}

fn hash(path: &Path) -> std::io::Result<Digest> {
    let mut hasher = Sha256::new();
    std::io::copy(&mut std::io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    Ok(hasher.into())
}
