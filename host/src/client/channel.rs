//! Channels, as the owner manages them.
