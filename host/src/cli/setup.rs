//! `beehive init`.

use super::Terminal;
use crate::client::Client;
use crate::client::setup::Setup;
use crate::model::{Name, RelayUrl, Result, Secrets};
use crate::store::Layout;

#[derive(clap::Args)]
pub struct Init {
    /// The host's name [default: the computer's]
    #[arg(long)]
    name: Option<Name>,
    /// The Buzz relay [default: an embedded one]
    #[arg(long, value_name = "URL")]
    relay: Option<RelayUrl>,
    /// The owner's public key, as npub or hex [default: a new key, kept here]
    #[arg(long, value_name = "KEY")]
    owner: Option<String>,
    /// Where secrets are kept [default: keyring]
    #[arg(long, ignore_case = true)]
    secrets: Option<Secrets>,
}

impl Init {
    pub async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        // Parsed here because clap would repeat a secret key given by mistake.
        let owner = self.owner.as_deref().map(str::parse).transpose()?;
        let secrets = self.secrets.unwrap_or(Secrets::Keyring);
        let client =
            Client::init(layout, Setup { name: self.name, relay: self.relay, owner, secrets })
                .await?;
        let settings = client.store.settings()?;
        terminal.show(&settings, || format!("Set up {}", client.layout.root().display()))
    }
}
