//! Embeds the bundled components and the files of a new contract, so that no source file lists them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    mark_missing_sandbox();
    embed("bundled", |path| path.strip_suffix(".wasm"))?;
    // `cargo package` leaves out a folder that has a `Cargo.toml`, hence the suffix.
    embed("scaffold", |path| Some(path.trim_end_matches(".in")))
}

/// Sets `cfg(no_sandbox)` where Beehive has none, so that the tests which need one are reported
/// as ignored: the test runner cannot decide that later. Only tests may use it. With `CI=true`
/// on Linux it is never set, and those tests fail.
fn mark_missing_sandbox() {
    println!("cargo::rustc-check-cfg=cfg(no_sandbox)");
    if !has_landlock() {
        println!("cargo::rerun-if-env-changed=CI");
        if !cfg!(target_os = "linux") || env::var_os("CI").is_none_or(|value| value != "true") {
            println!("cargo::rustc-cfg=no_sandbox");
        }
    }
}

/// Whether the kernel has Landlock 2, the least that the sandbox needs.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn has_landlock() -> bool {
    use std::ffi::c_long;

    const CREATE_RULESET: c_long = 444;
    const ASK_VERSION: c_long = 1;
    unsafe extern "C" {
        fn syscall(number: c_long, ...) -> c_long;
    }
    // SAFETY: asked for its version, the call reads and writes no memory.
    unsafe { syscall(CREATE_RULESET, 0 as c_long, 0 as c_long, ASK_VERSION) >= 2 }
}

#[cfg(not(target_os = "linux"))]
fn has_landlock() -> bool {
    false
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
