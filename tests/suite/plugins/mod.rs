//! `beehive plugin`, as an operator and an author use it.

mod download;
mod install;
mod kit;
mod refusals;
mod service;

use crate::support::Computer;

/// The catalog's records and the folder's files.
fn installed(
    computer: &Computer,
) -> (Vec<beehive::model::catalog::plugin::Plugin>, Vec<std::ffi::OsString>) {
    let files = computer.layout().plugins().read_dir().into_iter().flatten();
    (computer.store().list().unwrap(), files.map(|entry| entry.unwrap().file_name()).collect())
}

impl Computer {
    /// Writes `component` to a file, and installs it with `--yes` and `flags`.
    async fn install(&self, component: &[u8], flags: &[&str]) -> crate::support::Ran {
        let file = self.write("plugin.wasm", component);
        self.run(&[&["plugin", "install", &file, "--yes"], flags].concat(), "").await
    }
}
