//! From a name to a connection: it is judged, resolved once, and dialled only at addresses
//! that were judged too.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use futures_util::future::select_ok;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::model::catalog::network::{Destination, NetworkHost, NetworkPolicy, RefusalReason};
use crate::model::{Context, Error, Result};
use crate::task::blocking;

const RESOLVE_DEADLINE: Duration = Duration::from_secs(10);
pub(super) const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// Addresses of one name that are tried, and the head start of each over the next.
const ATTEMPTS: usize = 8;
const HEAD_START: Duration = Duration::from_millis(250);

/// A look-up holds a blocking thread for as long as its server likes, and the database needs those too.
static LOOKUPS: Semaphore = Semaphore::const_new(64);

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    #[error(transparent)]
    Refused(#[from] RefusalReason),
    #[error("{0}")]
    Failed(String),
}

impl From<Error> for DialError {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

/// What a connection was allowed on, so that a later policy can judge it again.
pub(super) struct Route {
    destination: Destination,
    /// None if only the operator's proxy could resolve the name.
    address: Option<IpAddr>,
    own: Vec<IpAddr>,
}

impl Route {
    pub(super) fn is_allowed(&self, policy: &NetworkPolicy) -> bool {
        let Self { destination, address, own } = self;
        policy.judge_name(destination).is_ok()
            && address.is_none_or(|it| policy.judge_address(destination, it, own).is_ok())
    }
}

/// Connects to `destination`, or to the operator's proxy that is to be asked for it.
pub(super) async fn dial(
    policy: &NetworkPolicy,
    destination: &Destination,
    upstream: Option<&Intercept>,
) -> Result<(TcpStream, Route), DialError> {
    policy.judge_name(destination)?;
    let own = blocking("listing this computer's addresses", own_addresses);
    let (resolved, own) = tokio::join!(resolve(&destination.host), own);
    let addresses = match resolved {
        // Behind a proxy, a computer often cannot resolve outside names.
        Err(_) if upstream.is_some() => Vec::new(),
        resolved => resolved?,
    };
    let own = own?;
    let judge = |address: &IpAddr| policy.judge_address(destination, *address, &own);
    let allowed: Vec<_> = addresses.iter().copied().filter(|it| judge(it).is_ok()).collect();
    // The operator's proxy may dial any of them.
    if allowed.is_empty() || upstream.is_some() {
        addresses.iter().try_for_each(judge)?;
    }
    let (stream, address) = match upstream {
        Some(upstream) => (connect_to_proxy(upstream).await?, allowed.first().copied()),
        None => {
            let connected = connect(&allowed, destination.port).await;
            let (stream, address) = connected.context("cannot connect")?;
            (stream, Some(address))
        }
    };
    // It only spares small writes a delay.
    let _ = stream.set_nodelay(true);
    Ok((stream, Route { destination: destination.clone(), address, own }))
}

/// The addresses of a host, by this computer's resolver.
pub async fn resolve(host: &NetworkHost) -> Result<Vec<IpAddr>> {
    const FAILED: &str = "cannot resolve the name";
    if let Some(address) = host.address() {
        return Ok(vec![address]);
    }
    if host.is_loopback() {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let name = host.to_string();
    let resolving = async {
        let permit = LOOKUPS.acquire().await.context(FAILED)?;
        let lookup = blocking("a look-up", move || {
            let _permit = permit;
            let found = (name.as_str(), 0).to_socket_addrs().context(FAILED)?;
            Ok(found.map(|address| address.ip()).collect::<Vec<_>>())
        });
        lookup.await
    };
    timeout(RESOLVE_DEADLINE, resolving).await.context(FAILED)?
}

/// The addresses of this computer's interfaces, as they are now.
pub fn own_addresses() -> Result<Vec<IpAddr>> {
    let interfaces = nix::ifaddrs::getifaddrs().context("cannot list this computer's addresses")?;
    let addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        v4.or(address.as_sockaddr_in6().map(|it| IpAddr::from(it.ip())))
    });
    Ok(addresses.collect())
}

/// The first of `addresses` that answers.
async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<(TcpStream, IpAddr)> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempt = |(address, place): (IpAddr, u32)| {
        Box::pin(async move {
            // Even a sleep of no time lasts until the timer's next millisecond.
            if place > 0 {
                sleep(HEAD_START * place).await;
            }
            TcpStream::connect(SocketAddr::new(address, port)).await.map(|it| (it, address))
        })
    };
    let attempts = select_ok(addresses.iter().copied().take(ATTEMPTS).zip(0..).map(attempt));
    Ok(timeout(CONNECT_DEADLINE, attempts).await??.0)
}

async fn connect_to_proxy(upstream: &Intercept) -> Result<TcpStream> {
    const FAILED: &str = "cannot connect to the operator's proxy";
    let uri = upstream.uri();
    let (Some("http"), Some(host)) = (uri.scheme_str(), uri.host()) else {
        return Err("its URL must begin with `http://`").context(FAILED);
    };
    let addresses = resolve(&host.parse()?).await.map_err(|error| error.within(FAILED))?;
    Ok(connect(&addresses, uri.port_u16().unwrap_or(80)).await.context(FAILED)?.0)
}
