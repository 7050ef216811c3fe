//! Reads the file of a custom harness, which may be one of Buzz Desktop's.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::tools::find_program;
use crate::client::typed_path::typed_path;
use crate::contract::only_placeholders;
use crate::model::catalog::definition::Definition;
use crate::model::{Context, Error, Result};
use crate::store::files;

/// A definition, and what its reader should be told of its file.
pub struct DefinitionFile {
    pub definition: Definition,
    pub notes: Vec<String>,
}

/// Reads a file that no other user can change, since it names a program to run.
pub fn read_definition(path: &Path) -> Result<DefinitionFile> {
    let text = files::read_text(path, Definition::FILE_LIMIT)?;
    let name = path.display();
    let file = path.metadata().context(format_args!("cannot read {name}"))?;
    if ![0, nix::unistd::geteuid().as_raw()].contains(&file.uid()) || file.mode() & 0o022 != 0 {
        let hint = "make it your own, run `chmod 600 FILE`, and add it again";
        return Err(Error::refused(format!("other users can change {name}"), hint));
    }
    let locate = |command: &str| match command.contains('/') {
        true => find_program(&typed_path(path.parent().unwrap_or(path), command.as_ref())),
        false => find_program(command.as_ref()),
    };
    let (definition, is_completed) =
        Definition::parse_with(&text, locate).map_err(|error| error.within(&name))?;
    let mut notes = Vec::new();
    if is_completed {
        notes.push(
            "the file names no contract, so the program gets its profile as ACP's `systemPrompt`, \
             takes no provider, and must report its model. Keys such as `profile` and `dialects` change that"
                .into(),
        );
    }
    if file.mode() & 0o044 != 0 && definition.env != only_placeholders(&definition.env) {
        notes.push(format!(
            "other users can read the values in {name}. If one is secret, run `chmod 600 FILE`"
        ));
    }
    Ok(DefinitionFile { definition, notes })
}
