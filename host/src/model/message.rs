//! Messages in channels: their threads, mentions and tags.
