//! Nostr as Buzz speaks it: the connection, its records, and an embedded relay.
