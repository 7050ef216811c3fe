//! Checks events, and remembers the signatures that were good. Every recheck brings the same events
//! again, and each agent in a channel gets its own copy.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

use nostr::secp256k1::schnorr::Signature;
use nostr::{Event, EventId};

use crate::task::lock;

/// The signatures that a process remembers, in under 1 MiB.
const KEPT: usize = 7000;

static GOOD: LazyLock<Mutex<HashSet<(EventId, Signature)>>> = LazyLock::new(Mutex::default);

/// Whether its author has signed exactly this event.
pub(super) fn is_authentic(event: &Event) -> bool {
    // The id is a hash of the author and all that is signed, so it is checked every time.
    if !event.verify_id() {
        return false;
    }
    let signed = (event.id, event.sig);
    if lock(&GOOD).contains(&signed) {
        return true;
    }
    if !event.verify_signature() {
        return false;
    }
    let mut good = lock(&GOOD);
    if good.len() >= KEPT {
        good.clear();
    }
    good.insert(signed);
    true
}

#[cfg(test)]
mod tests {
    use nostr::{EventBuilder, Keys};

    use super::*;

    #[test]
    fn a_remembered_signature_vouches_for_no_other_text_author_or_signature() {
        let [event, other] = ["one", "two"]
            .map(|text| EventBuilder::text_note(text).sign_with_keys(&Keys::generate()).unwrap());
        assert!(is_authentic(&event) && is_authentic(&other) && is_authentic(&event));
        let mut forged = [event.clone(), event.clone(), event];
        forged[0].content = other.content;
        forged[1].pubkey = other.pubkey;
        forged[2].sig = other.sig;
        assert!(!forged.iter().chain(&forged).any(is_authentic));
    }
}
