//! Embeds every component in `bundled/`, so that no source file names one.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=bundled");
    let mut rows = Vec::new();
    for entry in fs::read_dir("bundled")? {
        if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".wasm") {
            let path = format!("/bundled/{name}.wasm");
            rows.push(format!(
                "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n"
            ));
        }
    }
    rows.sort();
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("bundled.rs"),
        format!("&[\n{}]", rows.concat()),
    )?)
}
