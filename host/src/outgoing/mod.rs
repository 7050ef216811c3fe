//! How the host's own connections leave this computer: through the operator's proxy, and
//! trusting the operator's certificate authorities.

mod authorities;
mod proxy;

use std::time::Duration;

use reqwest::{ClientBuilder, redirect};
use url::Url;

pub use self::authorities::{further_authorities, tls};
pub use self::proxy::{connect, proxy_for_workers};
use crate::model::Result;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// The start of every HTTP client. It follows no redirect. A client for a plain `url` goes
/// directly, since a proxy would see the credentials in its requests, and trusts no certificate.
pub fn client(url: &Url) -> Result<ClientBuilder> {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_DEADLINE)
        .user_agent(concat!("beehive/", env!("CARGO_PKG_VERSION")));
    if matches!(url.scheme(), "http" | "ws") {
        return Ok(builder.tls_certs_only([]));
    }
    let mut tls = rustls::ClientConfig::clone(&*tls()?);
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let builder = builder.tls_backend_preconfigured(tls);
    Ok(proxy::for_client()?.into_iter().fold(builder, ClientBuilder::proxy))
}

/// The value of the first of `names` that is set and not blank.
fn variable(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}
