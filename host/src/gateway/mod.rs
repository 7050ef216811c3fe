//! The loopback server between harnesses and providers. It holds the keys, admits
//! one model for each token, counts what is used and sees each true status.

mod admission;
mod answer;
mod content;
mod cure;
mod diagnosis;
mod dialect;
mod exchange;
mod failure;
mod fault;
mod fields;
mod gate;
mod ledger;
mod listener;
mod meter;
mod outgoing;
mod patience;
mod record;
mod reply;
mod serve;
mod state;
mod token;
mod usage;
mod validate;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::Router;
use tokio::sync::broadcast;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::admission::Admission;
pub use self::cure::{Backoff, Cure, Wait};
pub use self::fault::Fault;
pub use self::gate::ToolGate;
pub(crate) use self::listener::LimitedListener;
pub use self::meter::Meter;
pub use self::patience::Setback;
pub use self::record::TurnRecord;
use self::state::GatewayState;
pub use self::token::TokenGuard;
pub use self::validate::{ValidRequest, validate_request};
use crate::keeper::Port;
use crate::model::agent::budget::BudgetUse;
use crate::model::catalog::model_data::ModelSizes;
use crate::model::catalog::provider::Provider;
use crate::model::{Context, Key, ModelId, Result};
use crate::store::{AsyncStore, Store, now};
use crate::task;
use crate::vault::Vault;

/// Connections at once in one worker's sandbox, and from all workers that have no network of their own.
const WORKER_CONNECTIONS: usize = 256;
const SHARED_CONNECTIONS: usize = 4096;

/// A host's gateway. It stops listening when its last clone is dropped.
#[derive(Clone)]
pub struct Gateway {
    port: u16,
    state: Arc<GatewayState>,
    _stop: Arc<DropGuard>,
}

impl Gateway {
    pub async fn start(db: AsyncStore, vault: Vault) -> Result<Self> {
        const FAILED: &str = "cannot start the gateway";
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .and_then(tokio::net::TcpListener::into_std)
            .context(FAILED)?;
        let port = listener.local_addr().context(FAILED)?.port();
        let owner = db.read(Store::settings).await?.owner;
        let state = Arc::new(GatewayState::new(db, vault, owner));
        let stop = CancellationToken::new();
        task::spawn(
            "the gateway",
            keep_serving(listener, SHARED_CONNECTIONS, state.clone(), stop.clone()),
        );
        Ok(Self { port, state, _stop: stop.drop_guard().into() })
    }

    /// An origin with no final slash.
    pub fn url(&self) -> String {
        format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.port)
    }

    /// The port of [`url`](Self::url) in a worker's sandbox. It is served until `token` is dropped.
    pub fn port_for(&self, token: &TokenGuard) -> Port {
        let (port, pending) = Port::at(self.port);
        let state = self.state.clone();
        let revoked = token.revoked();
        task::spawn("a worker's gateway", async move {
            match pending.listener().await.map(tokio::net::TcpListener::into_std) {
                Some(Ok(listener)) => {
                    keep_serving(listener, WORKER_CONNECTIONS, state, revoked).await
                }
                Some(Err(error)) => tracing::error!("the gateway cannot serve a worker: {error}"),
                None => {}
            }
        });
        port
    }

    pub fn admit(&self, admission: Admission) -> TokenGuard {
        self.state.tokens.issue(admission)
    }

    /// Proves the credential without spending tokens, and keeps it in memory for the
    /// requests to come. A service that gives no verdict does not fail it.
    pub async fn check(&self, admission: &Admission) -> Result<()> {
        if let Err(unproven) = self.state.account(&admission.provider).await?.check().await? {
            tracing::info!("a credential is unchecked: {}", unproven.message);
        }
        Ok(())
    }

    /// What the provider's own server says of a model. None: it may say more later.
    pub async fn served_sizes(&self, provider: &Provider, model: &ModelId) -> Option<ModelSizes> {
        self.state.account(provider).await.ok()?.served_sizes(model).await
    }

    /// The budget that would refuse a request for `asker` now, if one would.
    pub async fn spent_budget(
        &self,
        admission: &Admission,
        asker: Option<Key>,
    ) -> Result<Option<BudgetUse>> {
        self.state.usage.spent_budget(admission, asker, Store::day_of(now())).await
    }

    /// Follows the database, where an agent's usage has been given to its new key.
    pub async fn change_key(&self, old: Key, new: Key) {
        // Sums that cannot be read now are read later, under the new key.
        if let Ok(ledger) = self.state.usage.ledger(Store::day_of(now())).await {
            task::lock(ledger).change_key(old, new);
        }
    }

    /// Each budget when it becomes nearly spent, with the agent whose request showed that.
    pub fn budget_warnings(&self) -> broadcast::Receiver<(Key, BudgetUse)> {
        self.state.usage.warnings.subscribe()
    }
}

/// Serves until `stop`. Workers know the port, so it stays bound while a failed server is replaced.
async fn keep_serving(
    listener: TcpListener,
    limit: usize,
    state: Arc<GatewayState>,
    stop: CancellationToken,
) {
    let routes = Router::new().fallback(serve::serve).with_state(state);
    let serve = || async {
        loop {
            let served = async {
                let listener = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
                axum::serve(LimitedListener::new(listener, limit), routes.clone())
                    .with_graceful_shutdown(stop.clone().cancelled_owned())
                    .await
            };
            let Err(error) = served.await else { return };
            tracing::error!("the gateway cannot listen, and tries again: {error}");
            let pause = tokio::time::sleep(std::time::Duration::from_secs(1));
            if stop.run_until_cancelled(pause).await.is_none() {
                return;
            }
        }
    };
    task::supervise("the gateway", &stop, serve, drop).await;
}
