//! Sends the stored notices for the owner, in order, with the host's own key. So they get through
//! also when what is wrong is an agent's key or its connection.

use std::sync::Arc;
use std::time::Duration;

use nostr::Filter;
use serde_json::json;
use tokio::time::sleep;

use super::Control;
use crate::model::Result;
use crate::model::buzz::message::{draft, kind};
use crate::model::buzz::owner_notice::OwnerNotice;
use crate::model::text::line;
use crate::relay::{LinkState, RequestError, channels};
use crate::store::{Durability, Store, now};

/// The pause after a failure. It doubles each time, up to the longest.
const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// Never returns.
pub(super) async fn send_all(control: Arc<Control>) {
    let context = &control.context;
    let mut pause = RETRY;
    let mut is_introduced = false;
    loop {
        let sending = async {
            let Some(notice) = context.db.read(Store::next_owner_notice).await? else {
                context.owner_notices.notified().await;
                return Ok(());
            };
            // A time without a connection is no reason to try less often.
            let _ = control.link.state().wait_for(|state| *state == LinkState::Connected).await;
            // A notice from a key with no name is better than none.
            is_introduced = is_introduced || introduce(&control).await.is_ok();
            send(&control, notice).await
        };
        match sending.await {
            Ok(()) => pause = RETRY,
            Err(error) => {
                if pause == RETRY {
                    tracing::warn!("a notice for the owner is not sent yet: {error}");
                }
                sleep(pause).await;
                pause = LONGEST_RETRY.min(pause * 2);
            }
        }
    }
}

/// Publishes the profile by which Buzz names the DM.
async fn introduce(Control { link, host, .. }: &Control) -> Result<()> {
    let profile = json!({
        "name": host.name,
        "display_name": format!("Beehive on {}", host.name),
        "about": "A host of agents. It tells its owner of trouble, and reads no replies.",
    });
    link.publish(&link.sign(draft(kind::PROFILE, &profile.to_string()))?).await?;
    Ok(())
}

async fn send(Control { link, context, .. }: &Control, notice: OwnerNotice) -> Result<()> {
    let owner = context.settings.owner;
    let event = link.sign(notice.builder(channels::open_dm(link, owner).await?, owner))?;
    let occasion = notice.occasion;
    if let Err(error) = link.publish(&event).await {
        let RequestError::TooOld = error else { return Err(error.into()) };
        // An earlier try may have been stored, so it gets a new stamp only once it is known to be absent.
        if link.query(Filter::new().id(event.id).kind(event.kind)).await?.is_empty() {
            let restamp = move |store: &Store| store.restamp_owner_notice(&occasion, now());
            return context.db.write(Durability::Synced, restamp).await.and(Err(error.into()));
        }
    }
    tracing::info!("told the owner: {}", line(&notice.text, 1000));
    context.db.write(Durability::Lazy, move |store| store.note_owner_notice_sent(&occasion)).await
}
