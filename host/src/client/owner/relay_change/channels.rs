//! Makes the owner's channels again on another relay, with the same agents and no messages.
//!
//! Each keeps its id, by which notes, workspaces and schedules name it. It is never joined to a
//! channel of the same name there, whose members would then read those notes.

use std::collections::BTreeMap;

use nostr::{Event, Filter, Kind};
use serde::Serialize;
use uuid::Uuid;

use crate::model::buzz::message::{kind, values};
use crate::model::text::quoted;
use crate::model::{Error, Key, Result};
use crate::relay::Link;
use crate::relay::channels::{self, Channel, NAME_LIMIT};
use crate::relay::departure::refusal;
use crate::relay::roles::{invite, role_in};

/// Characters of a channel's id that are added to a name that is taken.
const SUFFIX: usize = 4;

/// A channel that the new relay has too.
#[derive(Serialize)]
pub struct CopiedChannel {
    pub id: Uuid,
    pub name: String,
    /// It differs from `name` if that was taken on the new relay.
    pub former_name: String,
    pub private: bool,
}

/// Copies those that have any of `agents`, and returns what the relay refused. Both links are the owner's.
pub(super) async fn copy_channels(
    from: &Link,
    to: &Link,
    agents: &[Key],
) -> Result<(Vec<CopiedChannel>, Vec<Error>)> {
    let rosters = channels::rosters(from, from.key()).await?;
    let records = to.query_all(Filter::new().kind(Kind::from(kind::CHANNEL))).await?;
    let named = |record: &Event| {
        Some((record.tags.identifier()?.parse().ok()?, values(record, "name").next()?.to_owned()))
    };
    let there: BTreeMap<Uuid, String> = records.iter().filter_map(named).collect();
    let mut copied = Vec::new();
    let mut refusals = Vec::new();
    for channel in channels::described(from, &rosters).await? {
        let role = |agent: &Key| Some((*agent, role_in(rosters.get(&channel.id)?, *agent)?));
        let roles: Vec<_> = agents.iter().filter_map(role).collect();
        if channel.dm || roles.is_empty() {
            continue;
        }
        let name = there.get(&channel.id).cloned().unwrap_or_else(|| free_name(&channel, &there));
        let copying = async {
            if !there.contains_key(&channel.id) {
                channels::create_like(to, &name, &channel).await?;
            }
            let members = channels::members(to, channel.id).await?.unwrap_or_default();
            for (agent, role) in roles.iter().filter(|(agent, _)| !members.contains(agent)) {
                invite(to, channel.id, *agent, role).await?;
            }
            Ok(())
        };
        match refusal(copying.await)? {
            Some(error) => refusals.push(
                error
                    .within(format_args!("the channel {} was not copied", quoted(&channel.name)))
                    .with_hint("run `beehive channel add CHANNEL NAME` for each of its agents"),
            ),
            None => copied.push(CopiedChannel {
                id: channel.id,
                name,
                former_name: channel.name,
                private: channel.private,
            }),
        }
    }
    Ok((copied, refusals))
}

fn free_name(channel: &Channel, taken: &BTreeMap<Uuid, String>) -> String {
    if !taken.values().any(|name| channel.is_called(name)) {
        return channel.name.clone();
    }
    let stem: String = channel.name.chars().take(NAME_LIMIT - SUFFIX - 1).collect();
    format!("{stem}-{}", &channel.id.to_string()[..SUFFIX])
}
