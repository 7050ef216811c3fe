//! Paths as people type or paste them where no shell has read them.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::secret_input::unquoted;

/// The file that `typed` means, from `folder` if it is relative.
///
/// One that exists as it is spelt comes first. Else it is taken without spaces or quotes around
/// it and with `~` as the home folder, and other systems' spellings of it are tried.
pub fn typed_path(folder: &Path, typed: &Path) -> PathBuf {
    let literal = folder.join(typed);
    let Some(text) = typed.to_str().filter(|_| !literal.exists()) else { return literal };
    let text = unquoted(text.trim_start_matches('\u{feff}'));
    let whole = |text: &str| match (Path::new(text).strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(text),
    };
    // An accent is one character or two, and a dragged file comes with its spaces escaped.
    let spellings: [String; 5] = [
        text.into(),
        text.nfc().collect(),
        text.nfd().collect(),
        text.replace("\\ ", " "),
        text.replace('\\', "/"),
    ];
    let found = spellings.iter().map(|spelling| whole(spelling)).find(|path| path.exists());
    found.unwrap_or_else(|| whole(text))
}
