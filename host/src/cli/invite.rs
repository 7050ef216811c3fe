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
        let invitation = Owner::open(layout)?.invite(&self.channel).await?;
        let Invitation { key, secret, relay, not_admitted } = &invitation;
        let secret = secret.expose_secret();
        let value =
            json!({ "key": key, "secret": secret, "relay": relay, "not_admitted": not_admitted });
        terminal.show(&value, || secret.into())?;
        terminal.note(invitation.advice());
        Ok(())
    }
}
