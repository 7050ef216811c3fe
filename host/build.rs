//! Embeds the bundled components and the files of a new contract, so that no source file lists them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    embed("bundled", |path| path.strip_suffix(".wasm"))?;
    // `cargo package` leaves out a folder that has a `Cargo.toml`, hence the suffix.
    embed("scaffold", |path| Some(path.trim_end_matches(".in")))
}

/// Writes `FOLDER.rs`: a slice of the name and bytes of each file that `name` picks.
fn embed(folder: &str, name: fn(&str) -> Option<&str>) -> Result<()> {
    let mut rows = String::new();
    for file in files(folder.as_ref())? {
        if let Some(name) = name(&file.strip_prefix(folder)?.to_string_lossy()) {
            let file = Path::new("/").join(&file);
            rows += &format!(
                "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {file:?}))),\n"
            );
        }
    }
    let out = PathBuf::from(env::var("OUT_DIR")?).join(format!("{folder}.rs"));
    Ok(fs::write(out, format!("&[\n{rows}]"))?)
}

/// Sorted, and through links.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    println!("cargo::rerun-if-changed={}", path.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        found.extend(files(&entry?.path())?);
    }
    found.sort();
    Ok(found)
}
