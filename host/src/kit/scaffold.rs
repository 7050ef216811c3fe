//! A new contract's crate, with its own copy of the SDK and the interface.

use std::fs;
use std::path::Path;

use crate::model::text::quoted;
use crate::model::{Context, Error, Name, Result};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/scaffold.rs"));
/// What those files call the harness.
const STAND_IN: &str = "my-harness";

/// Writes the crate into a new or empty `folder`, whose name gives the harness's id.
pub fn scaffold(folder: &Path) -> Result<Name> {
    let shown = folder.display();
    let absolute = std::path::absolute(folder).context(format_args!("cannot find {shown}"))?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    // Cargo takes no dot in a package's name.
    let words: Vec<_> = name.split([' ', '.']).filter(|word| !word.is_empty()).collect();
    let id: Name = words.join("-").parse().map_err(|error: Error| Error {
        message: format!("the folder's name, {}, cannot be a harness's id", quoted(&name)),
        ..error
    })?;
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::conflict(
            format!("{shown} exists, and is no empty folder"),
            "choose a new folder",
        ));
    }
    for (path, bytes) in FILES {
        let path = folder.join(path);
        let text = String::from_utf8_lossy(bytes).replace(STAND_IN, id.as_str());
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text));
        written.context(format_args!("cannot write {}", path.display()))?;
    }
    Ok(id)
}
