//! Private files that survive a crash, and text files that users wrote.

use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::model::{Context, Error, Result};

/// Creates an owner-only folder and its parents, unless it exists.
pub fn private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.context(format_args!("cannot create {}", path.display()))
}

/// Replaces `path` with an owner-only file, whole or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    private_folder(folder)?;
    let write = || {
        let mut staged = tempfile::NamedTempFile::new_in(folder)?;
        staged.write_all(bytes)?;
        staged.as_file().sync_all()?;
        staged.persist(path).map_err(std::io::Error::from)
    };
    write().context(format_args!("cannot write {}", path.display()))?;
    sync(folder)
}

/// A path to `socket` that is short enough for its address, and the link that it may go through.
pub fn short_path(socket: &Path) -> Result<(PathBuf, Option<TempDir>)> {
    // The longest that every system takes.
    if socket.as_os_str().len() <= 100 {
        return Ok((socket.into(), None));
    }
    let link = |shortcut: TempDir| {
        let folder = shortcut.path().join("to");
        std::os::unix::fs::symlink(socket.parent().unwrap_or(socket), &folder)?;
        Ok((folder.join(socket.file_name().unwrap_or_default()), Some(shortcut)))
    };
    TempDir::new_in("/tmp")
        .and_then(link)
        .context(format_args!("cannot reach {}", socket.display()))
}

/// Makes a folder's entries durable.
pub fn sync(folder: &Path) -> Result<()> {
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .context(format_args!("cannot sync {}", folder.display()))
}

/// A text file of at most `limit` bytes, as [`decode_text`] reads it.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let name = path.display();
    let unreadable = |cause| {
        Error::invalid(format!("cannot read {name}: {cause}"), "check the path and try again")
    };
    // UTF-16 with CRLF takes up to four bytes for each that remains.
    let most = 4 * limit + 4;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    let too_long =
        || Error::invalid(format!("{name} is over {limit} bytes"), "shorten it and try again");
    if bytes.len() > most {
        return Err(too_long());
    }
    let not_text = || {
        Error::invalid(
            format!("{name} is not UTF-8 text, or has a NUL byte"),
            "save it as UTF-8 and try again",
        )
    };
    let text = decode_text(&bytes).ok_or_else(not_text)?;
    if text.len() > limit { Err(too_long()) } else { Ok(text) }
}

/// UTF-8, or the encoding that a byte order mark names, with every line end as LF.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}
