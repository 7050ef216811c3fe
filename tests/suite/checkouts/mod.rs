//! Workspaces, their mirrors and their checkouts, with the real Git.

mod agents;
mod commands;
#[cfg(target_os = "linux")]
mod isolation;
mod kills;
mod mirrors;
mod packing;
mod urls;
mod work;

use std::path::{Path, PathBuf};

use beehive::checkout::{Checkout, Checkouts, Source};
use beehive::keeper::{Launcher, Mark, Sandbox, Spec};
use beehive::store::Layout;
use tempfile::TempDir;

use crate::support::git::{repository, sh};
use crate::support::{BEEHIVE, PATIENCE};

/// A state folder beside the operator's repositories.
struct Host {
    folder: TempDir,
    state: &'static str,
}

impl Host {
    fn new() -> Self {
        Self { folder: TempDir::with_prefix("a \"b\" ").unwrap(), state: "state" }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    fn checkouts(&self) -> Checkouts {
        checkouts(&self.path(self.state), Mark::random())
    }

    fn work(&self, id: &str) -> PathBuf {
        self.path(self.state).join("conversations").join(id).join("work")
    }

    fn at(&self, id: &str) -> Checkout {
        self.checkouts().at(&self.work(id))
    }

    async fn create(&self, id: &str, source: &Source) -> Checkout {
        self.at(id).create(source, &format!("beehive/bee/{id}"), "bee").await.unwrap();
        self.at(id)
    }

    /// The repository `site`, with one commit.
    fn site(&self) -> Source {
        Source::Folder(repository(&self.path("site")))
    }

    /// The same, with the submodule `lib`, which has `inner`. Both have relative URLs.
    fn site_with_submodules(&self) -> Source {
        let add = |name: &str| format!("git submodule -q add ../{name}; git commit -qm {name}");
        repository(&self.path("inner"));
        sh(&repository(&self.path("lib")), &add("inner"));
        let site = self.site();
        sh(&self.path("site"), &(add("lib") + "; git submodule -q update --init --recursive"));
        site
    }

    /// Runs a script as an agent would: in a checkout's sandbox, with no settings and no network.
    async fn agent(&self, id: &str, script: &str) -> String {
        let home = self.work(id).with_file_name("home");
        std::fs::create_dir_all(&home).unwrap();
        let env = [("PATH", "/usr/bin:/bin".into()), ("HOME", home.display().to_string())];
        let read = self.at(id).readable().await.unwrap();
        let spec = Spec {
            program: "/bin/sh".into(),
            args: vec!["-ec".into(), script.into()],
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            cwd: self.work(id),
            mark: Mark::random(),
            sandbox: Some(Sandbox { write: vec![self.work(id), home], read, ..Sandbox::default() }),
        };
        let layout = Layout::at(&self.path(self.state)).unwrap();
        let launcher = Launcher::new(BEEHIVE.into()).hiding(&layout);
        let output = launcher.output(spec, PATIENCE, 1 << 20).await.unwrap();
        assert!(output.success, "{script}\n{}{}", output.stdout, output.stderr);
        output.stdout.trim_end().into()
    }
}

fn checkouts(state: &Path, mark: Mark) -> Checkouts {
    std::fs::create_dir_all(state).unwrap();
    Checkouts::new(&Layout::at(state).unwrap(), Launcher::new(BEEHIVE.into()), mark)
}

/// Prints every object that a repository has or borrows.
const ALL_OBJECTS: &str = "git cat-file --batch-all-objects --batch";
