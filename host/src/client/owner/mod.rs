//! What the owner does, on any host: agents, hosts, channels, conversations, profiles and threads.

mod admission;
mod agents;
mod approval;
mod channel;
mod commands;
mod conversations;
mod declared;
mod deploy;
mod desktop_record;
mod files;
mod hosts;
mod invitation;
mod memory;
mod moved_work;
mod operations;
mod placement;
mod profile;
mod records;
mod relay_change;
mod removal;
mod rename;
mod rotation;
mod schedules;
mod selection;
mod thread;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

pub use self::agents::AgentRow;
pub(super) use self::channel::check_channel_name;
pub use self::channel::{ChannelReport, Membership};
pub use self::conversations::{ConversationList, ConversationRow, OtherFolderRow};
pub use self::deploy::answer_desktop;
pub use self::files::{SAVED_FILES, read_attachments};
pub use self::hosts::{HostReport, Pairing};
pub use self::invitation::Invitation;
pub use self::memory::AgentMemory;
pub use self::moved_work::{MovedWork, WorkLeft};
pub use self::operations::{Operation, OperationState};
pub use self::profile::ProfileRevision;
pub use self::relay_change::{CopiedChannel, HostToFollow, OldRelay, RelayChange};
pub use self::rotation::KeyRotation;
pub use self::schedules::{NewSchedule, ScheduleList, ScheduleRow, local_zone};
pub use self::selection::SelectionChanges;
pub use self::thread::{AgentReply, OwnerThread};
use super::computer::ThisComputer;
use super::target::Host;
use crate::model::Result;
use crate::relay::Link;
use crate::store::Layout;

/// How long the relay or a host is waited for, where a command can do without the answer.
const OPTIONAL_WAIT: Duration = Duration::from_secs(3);

/// Looks at agents and commands them. All but looking at this computer's own needs the owner's key.
#[derive(Clone)]
pub struct Owner {
    computer: ThisComputer,
    /// Opened when it is first needed and when the relay has changed, and shared by clones.
    link: Arc<Mutex<Option<Link>>>,
}

impl Owner {
    pub fn new(computer: ThisComputer) -> Self {
        Self { computer, link: Arc::default() }
    }

    /// See [`ThisComputer::open`].
    pub fn open(layout: Layout) -> Result<Self> {
        ThisComputer::open(layout).map(Self::new)
    }

    /// See [`ThisComputer::never_starting_service`].
    pub fn never_starting_service(&self) -> Self {
        Self { computer: self.computer.clone().never_starting_service(), ..self.clone() }
    }

    /// The computer that the owner works from.
    pub fn computer(&self) -> &ThisComputer {
        &self.computer
    }

    /// See [`ThisComputer::local_host`].
    pub fn local_host(&self) -> Result<Host> {
        self.computer.local_host()
    }

    /// A connected link as the owner. An embedded relay is started if need be.
    pub async fn owner_link(&self) -> Result<Link> {
        let mut open = self.link.lock().await;
        let relay = self.computer.settings()?.relay;
        let link = match open.clone().filter(|link| *link.url() == relay) {
            Some(link) => link,
            None => self.computer.open_link(self.computer.owner_keys().await?, None).await?,
        };
        *open = Some(link.clone());
        drop(open);
        link.ready().await.map(|()| link)
    }
}
