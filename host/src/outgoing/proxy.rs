//! The operator's proxy, as `HTTPS_PROXY` and `NO_PROXY` name it.

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;

use super::variable;
use crate::model::{Context, Error, Result, with_sources};

/// A proxy would take these for its own computer.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

struct OperatorProxy {
    /// It may hold a password.
    url: Url,
    /// The hosts that are reached directly, as `NO_PROXY` lists them.
    exempt: String,
}

impl OperatorProxy {
    /// No error repeats the variable's value.
    fn of_this_process() -> Result<Option<Self>> {
        let Some(text) = variable(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]) else {
            return Ok(None);
        };
        let text = if text.contains("://") { text } else { format!("http://{text}") };
        let url = Url::parse(&text).map_err(|_| unusable("is not a URL"))?;
        Ok(Some(Self { url, exempt: exempt_hosts() }))
    }
}

fn exempt_hosts() -> String {
    let listed = variable(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
    // People write `*.example.com` for what the matcher knows as `.example.com`.
    format!("{LOOPBACK},{}", listed.replace("*.", "."))
}

/// The operator's proxy for what workers send. Unlike the host's own, their plain HTTP takes it too.
pub fn proxy_for_workers() -> Matcher {
    let named = |name: &str| variable(&[name, &name.to_lowercase()]).unwrap_or_default();
    let proxies = Matcher::builder().all(named("ALL_PROXY")).http(named("HTTP_PROXY"));
    proxies.https(named("HTTPS_PROXY")).no(exempt_hosts()).build_lossy()
}

fn unusable(why: &str) -> Error {
    let hint = "set HTTPS_PROXY to `http://HOST:PORT` or `http://USER:PASSWORD@HOST:PORT`";
    Error::invalid(format!("the proxy in HTTPS_PROXY or ALL_PROXY {why}"), hint)
}

pub(super) fn for_client() -> Result<Option<reqwest::Proxy>> {
    let Some(OperatorProxy { url, exempt }) = OperatorProxy::of_this_process()? else {
        return Ok(None);
    };
    let proxy = reqwest::Proxy::https(url).map_err(|_| unusable("is not an HTTP proxy"))?;
    Ok(Some(proxy.no_proxy(reqwest::NoProxy::from_string(&exempt))))
}

/// A connection on which to speak TLS with `host`, which is written as in a URL.
pub async fn connect(host: &str, port: u16) -> Result<TcpStream> {
    let destination: Uri =
        format!("https://{host}:{port}").parse().context("the host is malformed")?;
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let proxy = OperatorProxy::of_this_process()?.and_then(|OperatorProxy { url, exempt }| {
        Matcher::builder().https(url.to_string()).no(exempt).build_lossy().intercept(&destination)
    });
    let hint = "check HTTPS_PROXY and NO_PROXY, then run `beehive doctor`";
    let Some(proxy) = proxy else {
        let connected = connector.call(destination).await;
        return Ok(connected
            .map_err(|it| Error::unavailable(with_sources(&it), hint))?
            .into_inner());
    };
    if proxy.uri().scheme_str() != Some("http") {
        return Err(unusable("does not begin with `http://`"));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let connected = tunnel.call(destination).await.map_err(|cause| {
        Error::unavailable(format!("the proxy at {}: {}", proxy.uri(), with_sources(&cause)), hint)
    });
    Ok(connected?.into_inner())
}
