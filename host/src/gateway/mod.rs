//! The loopback server between harnesses and providers. It holds the keys, admits
//! one model for each token, counts what is used and sees each true status.

mod answer;
mod meter;
mod pass;
mod serve;
mod vet;

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::meter::Meter;
use self::pass::Seat;
pub use self::pass::{Fault, TokenGuard, TurnRecord};
pub use self::vet::vet;
use crate::model::catalog::provider::Provider;
use crate::model::{Context, Digest, Error, Key, ModelId, Name, Result};
use crate::provider::Account;
use crate::store::{Store, now};
use crate::vault::Vault;

/// It stops listening when its last clone is dropped.
#[derive(Clone)]
pub struct Gateway {
    url: Arc<str>,
    shared: Arc<Shared>,
    _stop: Arc<DropGuard>,
}

/// What a worker may do.
#[derive(Clone, Debug)]
pub struct Admission {
    pub agent: Key,
    pub provider: Provider,
    pub model: ModelId,
    /// Input and output together, in a UTC day. None: no limit.
    pub daily_tokens: Option<u64>,
}

struct Shared {
    store: Store,
    /// For the way to the first token, which must not wait for anyone's write to reach the disk.
    reader: Store,
    vault: Vault,
    /// By the hash of the token, so that the time of a look-up tells nothing about one.
    seats: Mutex<HashMap<Digest, Arc<Seat>>>,
    accounts: Mutex<BTreeMap<Name, Account>>,
}

impl Gateway {
    pub async fn start(store: Store, vault: Vault) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("cannot start the gateway")?;
        let url =
            format!("http://{}", listener.local_addr().context("cannot start the gateway")?).into();
        let reader = store.reader()?;
        let shared = Arc::new(Shared {
            store,
            reader,
            vault,
            seats: Mutex::default(),
            accounts: Mutex::default(),
        });
        let stop = CancellationToken::new();
        // Nagle's algorithm would hold a token back until the last one was acknowledged.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let server = axum::serve(
            listener,
            axum::Router::new().fallback(serve::serve).with_state(shared.clone()),
        );
        tokio::spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Ok(Self { url, shared, _stop: stop.drop_guard().into() })
    }

    /// An origin with no final slash.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    pub fn admit(&self, admission: Admission) -> TokenGuard {
        TokenGuard::new(self.shared.clone(), admission)
    }

    /// Proves the credential without spending tokens, and keeps it in memory for the
    /// requests to come. A service that gives no verdict does not fail it.
    pub async fn check(&self, admission: &Admission) -> Result<()> {
        if let Err(unproven) = self.shared.account(&admission.provider)?.check().await? {
            tracing::info!("a credential is unchecked: {}", unproven.message);
        }
        Ok(())
    }

    pub fn budget_left(&self, admission: &Admission) -> Result<bool> {
        self.shared.budget_left(admission)
    }
}

impl Shared {
    fn budget_left(&self, admission: &Admission) -> Result<bool> {
        let Some(budget) = admission.daily_tokens else { return Ok(true) };
        Ok(self.reader.tokens_used(admission.agent, Store::day_of(now()))? < budget)
    }

    /// The account with the provider's newest credential. A provider that was added again
    /// under the same name may be another service, which the run did not choose.
    fn account(&self, admitted: &Provider) -> Result<Account> {
        let name = &admitted.name;
        let mut accounts = locked(&self.accounts);
        let is_same = |found: &Provider| found.kind == admitted.kind && found.url == admitted.url;
        let Some(provider) = self.reader.get(name)?.filter(is_same) else {
            return Err(Error::needs_sign_in(
                format!("the provider `{name}` was removed or replaced during this run"),
                "run `beehive provider list`, then `beehive agent restart NAME`",
            ));
        };
        if let Some(account) = accounts.get(name).filter(|account| *account.provider() == provider)
        {
            return Ok(account.clone());
        }
        let account = Account::open(provider, self.vault.clone())?;
        accounts.insert(name.clone(), account.clone());
        Ok(account)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
