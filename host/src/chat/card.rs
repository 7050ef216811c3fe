//! What Buzz clients read to list, name and mention an agent.

use nostr::{Event, Filter, Kind};
use serde_json::{Map, Value, json};

use crate::model::agent::selection::Audience;
use crate::model::authority::command::Card;
use crate::model::authority::directory::superseding;
use crate::model::buzz::listing::{is_for_anyone, set_audience};
use crate::model::buzz::message::{draft, kind};
use crate::model::slot::Slot;
use crate::model::{Attestation, Digest, Result};
use crate::relay::Link;
use crate::relay::channels::Channel;
use crate::store::{AsyncStore, Durability, now};

/// The field of a kind 10100 that says who may add the agent to a channel.
const INVITERS: &str = "channel_add_policy";

/// Publishes the agent's attested kind 0 and, given its channels and who may ask, its kind 10100,
/// unless this host has published the same before.
pub async fn publish(
    db: &AsyncStore,
    link: &Link,
    slot: &Slot,
    listed: Option<(&[Channel], &Audience)>,
) -> Result<()> {
    let Card { display_name, about, picture } = &slot.card;
    let profile = json!({ "display_name": display_name, "about": about, "picture": picture });
    amend(db, link, kind::PROFILE, profile, async {
        Ok(json!({ "name": slot.name, "display_name": slot.name }))
    })
    .await?;
    let Some((channels, audience)) = listed else { return Ok(()) };
    let open = || channels.iter().filter(|channel| !channel.private && !channel.dm);
    let mut listing = json!({
        "name": display_name.clone().unwrap_or(slot.name.to_string()),
        "agent_type": "agent",
        "channels": open().take(200).map(|channel| &channel.name).collect::<Vec<_>>(),
        "channel_ids": channels.iter().filter(|channel| !channel.dm).take(200).map(|channel| channel.id).collect::<Vec<_>>(),
    });
    if let Some(listing) = listing.as_object_mut() {
        // Whoever may ask it may invite it too.
        listing.extend((*audience == Audience::Anyone).then(|| (INVITERS.into(), "anyone".into())));
        set_audience(listing, audience);
    }
    let policy = async {
        // Buzz records no owner for an agent that is itself a member, so `owner_only` would shut its owner out.
        let admissions =
            link.query(Filter::new().kind(Kind::from(kind::ADMITTED)).pubkey(link.key().0)).await?;
        Ok(json!({ INVITERS: if admissions.is_empty() { "owner_only" } else { "anyone" } }))
    };
    amend(db, link, kind::AGENT_PROFILE, listing, policy).await
}

/// Publishes the card in place of one under the agent's earlier name.
pub async fn rename(db: &AsyncStore, link: &Link, slot: &Slot) -> Result<()> {
    let shown = slot.card.display_name.clone().unwrap_or(slot.name.to_string());
    let names = json!({ "name": slot.name, "display_name": shown });
    amend(db, link, kind::PROFILE, names, async { Ok(json!({})) }).await?;
    let joined = crate::relay::channels::of(link, slot.agent).await?;
    publish(db, link, slot, Some((joined.as_slice(), &slot.current_selection().audience))).await
}

/// Sets `fields` in the published object, and `defaults` where it has none. A
/// key that came from elsewhere keeps the rest of its profile.
async fn amend(
    db: &AsyncStore,
    link: &Link,
    kind: u16,
    fields: Value,
    defaults: impl Future<Output = Result<Value>>,
) -> Result<()> {
    let fact = format!("agent/{}/published/{kind}", link.key());
    let wanted = Digest::of(format!("{} {fields}", link.url()));
    let key = fact.clone();
    if db.read(move |store| store.fact(&key)).await?.as_ref() == Some(&wanted) {
        return Ok(());
    }
    let old = link
        .query(Filter::new().kind(Kind::from(kind)).author(link.key().0))
        .await?
        .into_iter()
        .next();
    let published: Map<_, _> =
        old.as_ref().and_then(|old| serde_json::from_str(&old.content).ok()).unwrap_or_default();
    let given = |value: Value| {
        value.as_object().cloned().into_iter().flatten().filter(|(_, value)| !value.is_null())
    };
    let mut kept = published.clone();
    // It was open to invitations because everyone could ask it, which may be over.
    if is_for_anyone(&published) && fields.get("respond_to").is_some() {
        kept.remove(INVITERS);
    }
    let merged: Map<_, _> = given(defaults.await?).chain(kept).chain(given(fields)).collect();
    let is_attested = |old: &Event| {
        Attestation::on(old)
            .is_some_and(|found| Some(found.owner) == link.attestation().map(|own| own.owner))
    };
    if merged != published || !old.as_ref().is_some_and(is_attested) {
        let event =
            superseding(draft(kind, &Value::Object(merged).to_string()), old.as_ref(), now());
        link.publish(&link.sign(event)?).await?;
    }
    db.write(Durability::Lazy, move |store| store.set_fact(&fact, &wanted)).await
}
