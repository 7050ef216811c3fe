//! Where a host serves its metrics and its health check.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use super::text::quoted;
use super::{Error, Result};

/// It is on loopback, unless another address is spelt out. Port 0 stands for any free one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricsAddress(pub SocketAddr);

impl MetricsAddress {
    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
    const PORT: u16 = 9743;

    pub fn url(self) -> String {
        format!("http://{}/metrics", self.0)
    }
}

impl Default for MetricsAddress {
    fn default() -> Self {
        Self((Self::LOOPBACK, Self::PORT).into())
    }
}

impl FromStr for MetricsAddress {
    type Err = Error;

    /// Reads a port, an address, both, or the whole URL.
    fn from_str(typed: &str) -> Result<Self> {
        let text = typed.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
        let text = text.trim_start_matches("http://").trim_end_matches('/');
        let text = text.trim_end_matches("/metrics").replace("localhost", "127.0.0.1");
        let port = text.strip_prefix(':').unwrap_or(&text).parse::<u16>().ok();
        let ip = text.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        let address = (port.map(|port| SocketAddr::new(Self::LOOPBACK, port)))
            .or(ip.map(|ip| SocketAddr::new(ip, Self::PORT)))
            .or(text.parse().ok());
        address.map(Self).ok_or_else(|| {
            Error::invalid(
                format!("{} is not a port, nor an IP address with one", quoted(typed)),
                "run `beehive metrics enable --listen 9743`, or with `0.0.0.0:9743` for other computers",
            )
        })
    }
}

impl Display for MetricsAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.0, f)
    }
}

super::serde_as_text!(MetricsAddress);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_is_spelt_out_leaves_loopback() {
        let read = |text: &str| text.parse::<MetricsAddress>().map(|it| it.to_string()).ok();
        for text in ["9743", " :9743 ", "'LocalHost'", "HTTP://localhost:9743/metrics/"] {
            assert_eq!(read(text).as_deref(), Some("127.0.0.1:9743"), "{text}");
        }
        assert_eq!(read("0.0.0.0").as_deref(), Some("0.0.0.0:9743"));
        assert_eq!(read("::1").as_deref(), Some("[::1]:9743"));
        assert_eq!(read("[::]:80").as_deref(), Some("[::]:80"));
        for bad in ["", "65536", "-1", "host.example:80", "https://127.0.0.1:80", "127.0.0.1:"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
