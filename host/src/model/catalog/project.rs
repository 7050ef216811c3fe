//! What a workspace's project needs in order to be built and tested.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::text::{is_secret_key, quoted};
use crate::model::{Error, Result};

/// Variables of one workspace.
pub const VARIABLES_LIMIT: usize = 64;
/// Bytes in a command or in a variable's value.
const TEXT_LIMIT: usize = 8192;
/// Bytes in a variable's name.
const NAME_LIMIT: usize = 128;

/// Each program of an agent's gets its own value of these.
const HOST_VARIABLES: &str =
    "HOME PATH TMPDIR SHELL USER HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";
/// How the words end that mark a variable as a secret, as in `API_KEY` and `PGPASSWORD`.
const SECRET_WORDS: &str =
    "TOKEN SECRET PASSWORD PASSWD PASSPHRASE PASS PWD KEY KEYS CREDENTIAL CREDENTIALS AUTH DSN";

/// The tools, variables and commands of a workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    /// In the order of their folders on `PATH`.
    pub toolchains: Vec<Toolchain>,
    /// The operator wants none but those that are given.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_toolchains: bool,
    pub env: BTreeMap<String, String>,
    pub secret_env: Option<SecretVariables>,
    /// The shell command that prepares a new checkout.
    pub setup: Option<String>,
    /// The shell command that says whether a checkout's work is good.
    pub check: Option<String>,
    /// The operator lets the repository's own settings for a harness take effect.
    pub trust: bool,
}

/// Programs of the operator's that a workspace's agents may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    /// Such as `rust` or `node`.
    pub name: String,
    /// It comes from `--read`, and not from a look at the project.
    pub is_given: bool,
    /// The folders that it adds to `PATH`.
    pub path: Vec<PathBuf>,
    /// What the sandbox lets agents read and run, apart from the credentials in it.
    pub readable: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

/// Variables whose values are in the secret store, as one JSON object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretVariables {
    pub names: BTreeSet<String>,
    pub credential: Uuid,
}

/// A command for a shell, as it is stored.
pub fn shell_command(typed: &str) -> Result<String> {
    let command = typed.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned();
    if command.is_empty() || command.len() > TEXT_LIMIT || command.contains('\0') {
        return Err(Error::invalid(
            format!("a command has from 1 to {TEXT_LIMIT} bytes, and no NUL"),
            "put a long one in a script of the repository, or pass `--no-setup` or `--no-check` for none",
        ));
    }
    if command.contains('\u{a0}') {
        return Err(Error::invalid(
            "the command has a no-break space, at which a shell does not part words",
            "type its spaces again",
        ));
    }
    Ok(command)
}

/// Fails for a variable that a workspace cannot have. The error never has the value.
pub fn check_project_variable(name: &str, value: &str) -> Result<()> {
    let is_name = name.len() <= NAME_LIMIT
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_hosts = HOST_VARIABLES.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    if !is_name {
        Err(Error::invalid(
            format!(
                "a variable's name has up to {NAME_LIMIT} letters, digits and `_`, and no digit first"
            ),
            "run the command with `--env NAME=VALUE`",
        ))
    } else if is_hosts || name.starts_with("BEEHIVE_") {
        Err(Error::invalid(
            format!("Beehive sets {} itself", quoted(name)),
            "run the command without it. `--read FOLDER` puts a folder of programs on `PATH`",
        ))
    } else if value.len() > TEXT_LIMIT || value.contains('\0') {
        Err(Error::invalid(
            format!("the value of `{name}` is over {TEXT_LIMIT} bytes, or has a NUL"),
            "put it in a file, and give that with `--read`",
        ))
    } else {
        Ok(())
    }
}

/// Whether a variable belongs in the secret store, by its name or its value.
pub fn looks_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_named_so =
        name.split('_').any(|word| SECRET_WORDS.split(' ').any(|end| word.ends_with(end)));
    let has_password = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    let is_random = |word: &str| {
        word.len() >= 20
            && word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    is_named_so
        || has_password
        || is_secret_key(value)
        || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}
