//! `beehive invite`.

use secrecy::ExposeSecret;
use serde_json::json;

use super::Terminal;
use crate::client::{Invitation, Owner};
use crate::model::Result;
use crate::store::Layout;

/// The arguments of `beehive invite`.
#[derive(clap::Args)]
pub(super) struct InviteArgs {
    /// A channel to put it in; a private one needs that
    #[arg(long)]
    channel: Vec<String>,
}

impl InviteArgs {
    pub(super) async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        let Invitation { key, secret, relay, not_admitted } =
            Owner::open(layout)?.invite(&self.channel).await?;
        let secret = secret.expose_secret();
        let value =
            json!({ "key": key, "secret": secret, "relay": relay, "not_admitted": not_admitted });
        terminal.show(&value, || secret.into())?;
        terminal.note(format!(
            "That is the only copy of the secret key of {key}. Give it to the job as BEEHIVE_KEY, with BEEHIVE_RELAY={relay}."
        ));
        not_admitted.inspect(|error| terminal.note(format!("Warning: {error}.")));
        terminal.note(format!(
            "Next: run `beehive agent save NAME --respond-to {key}`, with any keys that are listed already, then `beehive agent restart NAME`."
        ));
        Ok(())
    }
}
