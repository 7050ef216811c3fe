//! Compiled components on disk. An entry is a checksum, then native code; one that
//! cannot be trusted is compiled again.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest as _, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::model::{Context, Digest, Result};
use crate::store::{Layout, files};

/// Past this many bytes, the oldest entries go.
const SIZE_LIMIT: u64 = 512 * 1024 * 1024;

pub(super) fn read(layout: &Layout, engine: &Engine, digest: &Digest) -> Option<Component> {
    let name = entry_name(engine, digest);
    let mut file = File::open(layout.cache().join(&name)).ok()?;
    let metadata = file.metadata().ok()?;
    if metadata.uid() != nix::unistd::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return None;
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let (found, code) = bytes.split_first_chunk()?;
    if *found != checksum(&name, code) {
        return None;
    }
    // SAFETY: only this user can have written the file, and its checksum shows that
    // it is the whole, unchanged output of `Component::serialize` for this name.
    #[allow(unsafe_code)]
    unsafe { Component::deserialize(engine, code) }.ok()
}

/// Writes nothing before the state folder is set up.
pub(super) fn write(layout: &Layout, digest: &Digest, component: &Component) -> Result<()> {
    if !layout.database().exists() && !layout.cache().exists() {
        return Ok(());
    }
    let name = entry_name(component.engine(), digest);
    let code = component.serialize().context("cannot keep a compiled contract")?;
    files::write_private(
        &layout.cache().join(&name),
        &[&checksum(&name, &code)[..], &code].concat(),
    )?;
    prune(&layout.cache(), SIZE_LIMIT).context("cannot prune the compile cache")
}

fn entry_name(engine: &Engine, digest: &Digest) -> String {
    let engine = BuildHasherDefault::<DefaultHasher>::default()
        .hash_one(engine.precompile_compatibility_hash());
    format!("{digest}-{engine:016x}")
}

fn checksum(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(name).chain_update(code).finalize().into()
}

fn prune(folder: &Path, limit: u64) -> std::io::Result<()> {
    // Another process may be renaming or removing an entry.
    let mut entries: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .collect();
    entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut size = 0;
    for (metadata, path) in entries {
        size += metadata.len();
        if size > limit {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn pruning_keeps_the_newest_entries_that_fit() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("a", 20), ("b", 30), ("c", 10)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        prune(folder.path(), 200).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| folder.path().join(name).exists()),
            [true, false, true]
        );
    }
}
