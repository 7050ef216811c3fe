//! `beehive relay`.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::json;

use super::{Terminal, signals};
use crate::model::{RelayUrl, Result};
use crate::relay::embedded::{Options, Server};
use crate::store::Layout;

/// The arguments of `beehive relay`.
#[derive(clap::Args)]
pub(super) struct RelayArgs {
    /// A loopback address, such as 127.0.0.1:3000; port 0 takes a free one
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// The URL that clients use, when a TLS proxy is in front [default: ws://ADDR]
    #[arg(long)]
    url: Option<RelayUrl>,
    /// Admit only the admin, the keys that it admits, and their agents
    #[arg(long, requires = "admin")]
    members_only: bool,
    /// The admin's public key, as npub or hex
    #[arg(long, value_name = "KEY", requires = "members_only")]
    admin: Option<String>,
}

impl RelayArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        // Parsed here because clap would repeat a secret key given by mistake.
        let options =
            Options { url: self.url, admin: self.admin.as_deref().map(str::parse).transpose()? };
        let stopped = signals::begin_serving()?;
        crate::service::raise_file_limit();
        let server = Server::start_with(self.listen, &layout.relay_database(), options).await?;
        let url = server.url();
        let address = server.address();
        terminal.show(&json!({ "url": url, "address": address }), || url.to_string())?;
        terminal.note(format!(
            "Listening on {address}. To use it, run `beehive init --relay {url}`. Ctrl-C stops it."
        ));
        let outcome = tokio::select! {
            () = stopped => Ok(()),
            error = server.failure() => Err(error),
        };
        server.stop().await;
        outcome
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        text.trim().to_ascii_lowercase().replacen("localhost", &Ipv4Addr::LOCALHOST.to_string(), 1);
    text.parse().map_err(|_| "give an address and a port, such as 127.0.0.1:3000")
}
