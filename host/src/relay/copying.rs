//! Copies what a key has published to another key, or to another relay.
//!
//! A relay takes only what is stamped now, so each copy is signed anew. Copying can be repeated:
//! it leaves alone what is there already, and what was changed there later than the original.

use std::collections::{BTreeMap, BTreeSet};

use nostr::{Event, EventBuilder, Filter, Kind};
use uuid::Uuid;

use super::departure::refusal;
use super::{Link, channels};
use crate::model::authority::directory::superseding;
use crate::model::buzz::memory::{Memory, Slug};
use crate::model::{Error, Key, Result, Seconds};
use crate::store::now;

/// Copies the replaceable events of one kind that `is_wanted`. Their content stays as it is, so
/// one that is encrypted can go only to the same key.
pub async fn copy_records(
    from: &Link,
    to: &Link,
    kind: u16,
    is_wanted: impl Fn(&Event) -> bool,
) -> Result<()> {
    let own = |link: &Link| Filter::new().kind(Kind::from(kind)).author(link.key().0);
    let address = |record: &Event| record.tags.identifier().map(String::from);
    let there = to.query_all(own(to)).await?;
    let there: BTreeMap<_, _> = there.iter().map(|record| (address(record), record)).collect();
    for record in from.query_all(own(from)).await? {
        let old = there.get(&address(&record)).copied();
        let is_due =
            |old: &Event| old.content != record.content && old.created_at <= record.created_at;
        if is_wanted(&record) && old.is_none_or(is_due) {
            // The link adds its own attestation.
            let tags = record.tags.iter().filter(|tag| tag.as_slice()[0] != "auth").cloned();
            let copy = EventBuilder::new(record.kind, &record.content).tags(tags);
            to.publish(&to.sign(superseding(copy.allow_self_tagging(), old, now()))?).await?;
        }
    }
    Ok(())
}

/// Copies an agent's notes. Those of a DM go to its new DM with the same people. What `to` has from
/// `copied_at` or before is known to be an earlier copy, and gives way whatever the original's age.
pub async fn copy_notes(from: &Link, to: &Link, owner: Key, copied_at: Seconds) -> Result<()> {
    let original = read_memory(from, owner).await?;
    if original.versions().next().is_none() {
        return Ok(());
    }
    let copy = read_memory(to, owner).await?;
    let with_notes = original.notes().filter_map(|note| note.slug.channel()).collect();
    let dms = reopen_dms(from, to, &with_notes).await?;
    for note in original.versions() {
        let slug = match note.slug.channel().and_then(|dm| dms.get(&dm)) {
            Some(dm) => Slug::of(Some(*dm), note.slug.name())?,
            None => note.slug.clone(),
        };
        let is_due = match copy.version(&slug) {
            Some(there) => there.text != note.text && there.at <= note.at.max(copied_at),
            None => !note.text.is_empty(),
        };
        if is_due {
            let event = to.sign(copy.write_unchecked(&slug, &note.text, to.keys(), now())?)?;
            let published = to.publish(&event).await.map_err(Error::from);
            published.map_err(|error| error.within(format_args!("the note `{}`", slug.name())))?;
        }
    }
    Ok(())
}

async fn read_memory(agent: &Link, owner: Key) -> Result<Memory> {
    let mut memory = Memory::new(agent.key(), owner);
    for event in agent.query_all(memory.filter()).await? {
        memory.add(&event, agent.keys());
    }
    Ok(memory)
}

/// For each DM among `wanted`, the one that `to` has with the same people, if the relay opens it.
async fn reopen_dms(
    from: &Link,
    to: &Link,
    wanted: &BTreeSet<Uuid>,
) -> Result<BTreeMap<Uuid, Uuid>> {
    let mut reopened = BTreeMap::new();
    for mut dm in channels::of(from, from.key()).await? {
        if dm.dm && wanted.contains(&dm.id) {
            dm.members.retain(|member| *member != from.key());
            let opened = channels::open_group_dm(to, &dm.members).await;
            refusal(opened.map(|id| reopened.insert(dm.id, id)))?;
        }
    }
    Ok(reopened)
}
