//! What a turn used, as Buzz keeps it for the owner. It has numbers and ids, and none of the turn's words.

use jiff::Timestamp;
use nostr::EventId;
use serde_json::{Value, json};

use super::frame::FrameScope;
use crate::model::agent::turn::TurnEnd;
use crate::model::catalog::runtime::Runtime;
use crate::model::money::Spend;

/// With no `spend`, the gateway has not seen the turn's requests.
pub(super) fn report(
    scope: &FrameScope,
    runtime: &Runtime,
    mentions: &[EventId],
    end: &TurnEnd,
    spend: Option<Spend>,
    now: Timestamp,
) -> Value {
    let stop_reason = match end {
        TurnEnd::Reply { .. } | TurnEnd::Empty => "end_turn",
        TurnEnd::Cancelled => "cancelled",
        _ => "error",
    };
    json!({
        "harness": runtime.harness,
        "model": runtime.model,
        "channelId": scope.channel,
        "sessionId": scope.session,
        "turnId": scope.turn,
        "triggeringEventIds": mentions,
        "timestamp": format!("{now:.3}"),
        "turn": spend.map(counts),
        "deltaReliable": spend.is_some(),
        "stopReason": stop_reason,
    })
}

/// What is not known must not read as zero, and a total must be the provider's own.
fn counts(Spend { tokens, cost, .. }: Spend) -> Value {
    let dollars = cost.dollars.filter(|_| cost.unpriced_tokens == 0);
    let mut counts = json!({
        "inputTokens": tokens.input,
        "outputTokens": tokens.output,
        "totalTokens": null,
        "costUsd": dollars.map(|dollars| dollars.billionths() as f64 / 1e9),
    });
    // The gateway also counts none for a provider that does not say.
    if tokens.cached > 0 {
        counts["cacheReadTokens"] = tokens.cached.into();
    }
    counts
}
