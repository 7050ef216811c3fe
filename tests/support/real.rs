//! The real harnesses, as `tests/real` installed them.

use std::path::PathBuf;

use beehive::contract::Registry;
use beehive::discovery::Installation;
use beehive::keeper::Launcher;
use beehive::model::Result;
use beehive::store::AsyncStore;

use super::{BEEHIVE, Computer, repository};

impl Computer {
    /// After `init`, with every pinned harness installed.
    pub async fn with_real_harnesses() -> Self {
        let mut computer = Self::new().await;
        computer.give_real_harnesses();
        computer
    }

    /// Shares the installs with every other test, so never install or remove one
    /// here. No other program of this computer can be found.
    pub fn give_real_harnesses(&mut self) {
        beehive::store::files::private_folder(self.layout().root()).unwrap();
        std::os::unix::fs::symlink(installed("managed"), self.layout().harnesses()).unwrap();
        self.env.push(("BEEHIVE_SEARCH_PATH", tools().into()));
    }
}

/// What a service would launch that has none of the computer's variables. Let
/// a command find the harness first, or this process's own PATH is searched.
pub async fn locate(computer: &Computer, harness: &str) -> Result<Installation> {
    let (layout, store) = (computer.layout(), computer.store());
    let resolved = Registry::load(&layout, &store)?.resolve(&harness.parse()?).await?;
    let launcher = Launcher::new(BEEHIVE.into()).hiding(&layout);
    let db = AsyncStore::start(store)?;
    let locate =
        async move { beehive::discovery::locate(&layout, &db, &launcher, &resolved).await };
    Ok(tokio::spawn(locate).await.unwrap()?)
}

/// A folder with only `node` and `npm`.
pub fn tools() -> PathBuf {
    installed("bin")
}

/// A file of a pinned harness, such as `program("pi", "pi-acp/dist/index.js")`.
pub fn program(harness: &str, in_node_modules: &str) -> PathBuf {
    installed(&format!("managed/{harness}/current/node_modules/{in_node_modules}"))
}

/// A file of a package that no contract pins.
pub fn other(in_node_modules: &str) -> PathBuf {
    installed(&format!("others/node_modules/{in_node_modules}"))
}

/// `linux-x64` and the like, which end the names of packages that hold a native program.
pub use beehive::contract::platform;

fn installed(name: &str) -> PathBuf {
    let folder = repository().join(".harnesses");
    let path = folder.join("installed").metadata().and_then(|_| folder.join(name).canonicalize());
    path.unwrap_or_else(|_| panic!(".harnesses/{name} is not installed: run `tests/real`"))
}
