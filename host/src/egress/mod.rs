//! The way out of a sandbox: an HTTP proxy for each confined program, which connects only to
//! what the policy allows. It intercepts no TLS. The only credentials that it adds are those of
//! private registries.

mod contacts;
mod copy;
mod dial;
mod environment;
mod private_registry;
mod proxy;
mod registries;
mod request;

use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::{mpsc, watch};

pub use self::dial::{own_addresses, resolve};
pub use self::environment::{OperatorEnvironment, proxy_variables, read_settings};
use self::private_registry::RegistryClient;
pub use self::proxy::{Proxy, ProxyUser};
pub use self::registries::{PrivateRegistries, Registries, RegistryToken};
pub use self::request::serve_requests;
use crate::model::Result;
use crate::model::catalog::network::{NetworkContact, NetworkSettings};
use crate::outgoing::proxy_for_workers;
use crate::store::{AsyncStore, Durability};
use crate::task;
use crate::vault::Vault;

/// Connections that may wait to be logged. Further ones are left out of the log.
const BACKLOG_LIMIT: usize = 4096;

/// What the proxies of one host share.
#[derive(Clone)]
pub struct Egress {
    db: AsyncStore,
    /// With the catalog's revision at which they were read.
    settings: watch::Sender<(u64, Arc<NetworkSettings>)>,
    /// The operator's own proxy, and what is not sent through it.
    upstream: Arc<Matcher>,
    registries: Arc<RegistryClient>,
    log: mpsc::Sender<NetworkContact>,
}

impl Egress {
    pub fn start(db: AsyncStore, vault: Vault) -> Self {
        let (log, backlog) = mpsc::channel(BACKLOG_LIMIT);
        task::spawn("the network's log", write_log(db.clone(), backlog));
        Self {
            db,
            settings: watch::Sender::default(),
            upstream: proxy_for_workers().into(),
            registries: RegistryClient::new(vault).into(),
            log,
        }
    }

    /// The settings as they are stored now. If they have changed, every open connection is judged again.
    pub async fn refresh(&self) -> Result<Arc<NetworkSettings>> {
        let known = self.settings.borrow().0;
        let newer = self.db.read(move |store| {
            let revision = store.catalog_revision()?;
            (revision != known).then(|| Ok((revision, Arc::new(store.network()?)))).transpose()
        });
        if let Some(read) = newer.await? {
            // Another call may have read still newer ones meanwhile.
            self.settings.send_if_modified(|current| {
                let is_newer = read.0 > current.0;
                if is_newer {
                    *current = read;
                }
                is_newer
            });
        }
        Ok(self.settings.borrow().1.clone())
    }
}

/// Stores, in one write, all that has gathered during the last.
async fn write_log(db: AsyncStore, mut backlog: mpsc::Receiver<NetworkContact>) {
    let mut gathered = Vec::new();
    while backlog.recv_many(&mut gathered, BACKLOG_LIMIT).await > 0 {
        let batch = std::mem::take(&mut gathered);
        let written = db.write(Durability::Lazy, move |store| store.add_network_contacts(&batch));
        if let Err(error) = written.await {
            tracing::error!("cannot write the network's log: {error}");
        }
    }
}
