//! Each conversation's private clone of a repository, and the mirror that it borrows from.
//!
//! Only the host writes a mirror, and only an agent's own conversation a checkout. Git runs
//! the programs that a repository's settings name, so the host runs Git on a checkout only in
//! a sandbox, and with settings of its own. `docs/workspaces.md` says what users see.

mod archive;
mod clone;
mod credentials;
mod fetch;
mod folder;
mod git;
mod head;
mod index;
mod inspect;
mod listing;
mod lock;
mod mirror;
mod origin;
mod place;
mod prepared;
mod repository;
mod sample;
mod submodules;
mod survey;
mod worker_settings;

use std::path::Path;
use std::time::Duration;

pub use self::archive::size as folder_size;
pub use self::credentials::forge_token;
pub use self::fetch::{Destination, Fetched};
pub use self::folder::{Checkout, CheckoutAge, CheckoutState};
use self::git::Git;
pub use self::listing::TrackedFile;
pub use self::mirror::Base;
use self::mirror::{Freshness, Mirror};
pub use self::origin::{GitService, LargeFile, Origin, UpstreamState};
pub use self::place::{Place, Source, kind, place};
pub use self::survey::FolderSurvey;
pub use self::worker_settings::{EndpointAddress, WorkerSettings};
use crate::keeper::{Launcher, Mark};
use crate::model::Result;
use crate::store::Layout;

/// How long a new checkout waits for news from a server.
const REFRESH_WAIT: Duration = Duration::from_secs(1);

/// The mirrors and checkouts of one state folder.
#[derive(Clone, Debug)]
pub struct Checkouts {
    layout: Layout,
    git: Git,
}

impl Checkouts {
    pub fn new(layout: &Layout, launcher: Launcher, mark: Mark) -> Self {
        Self { layout: layout.clone(), git: Git::new(layout, launcher, mark) }
    }

    /// For a command, which runs outside the service.
    pub fn for_command(layout: &Layout) -> Self {
        Self::new(layout, Launcher::current(), Mark::random())
    }

    /// Brings the mirror of `source` up to date. A server is asked at most once a minute.
    /// After an error, checkouts are still made from the mirror's last state.
    pub async fn refresh(&self, source: &Source) -> Result<Base> {
        self.mirror(source).refresh(Freshness::Recent).await
    }

    /// Asks the source now, and tries again for all that the mirror lacks.
    pub async fn refresh_now(&self, source: &Source) -> Result<Base> {
        self.mirror(source).refresh(Freshness::Now).await
    }

    /// A refresh for which someone is waiting. A slow one goes on in the background.
    pub async fn refresh_briefly(&self, source: &Source) {
        self.mirror(source).refresh_within(REFRESH_WAIT).await;
    }

    /// The checkout in `folder`, which need not exist yet. Its record and its pack are kept
    /// beside the folder, so no sandbox may be given the folder's parent.
    pub fn at(&self, folder: &Path) -> Checkout {
        Checkout::new(self.clone(), folder.into())
    }

    /// Deletes the mirror of `source`, unless a conversation's checkout borrows from it.
    pub async fn release(&self, source: &Source) -> Result<()> {
        let mirror = self.mirror(source);
        let conversations = self.layout.conversations();
        let source = source.clone();
        mirror.remove_unless(move || folder::any_borrows(&conversations, &source)).await
    }

    /// The version of Git, if it is installed and new enough.
    pub async fn git_version(&self) -> Result<String> {
        self.git.version().await
    }

    fn mirror(&self, source: &Source) -> Mirror {
        Mirror::new(&self.layout, self.git.clone(), source.clone())
    }
}
