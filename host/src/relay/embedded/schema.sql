-- The key that signs channel records. It vouches for nothing outside this file.
CREATE TABLE relay (secret TEXT NOT NULL) STRICT;

CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    author TEXT NOT NULL,
    kind INTEGER NOT NULL,
    at INTEGER NOT NULL,
    channel TEXT,
    -- What a newer event of the same author and kind must share to replace this one.
    address TEXT,
    -- How many replies lie between it and its thread's root.
    depth INTEGER NOT NULL,
    -- A deleted event keeps its row, so that sending it again does not bring it back.
    deleted INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_channel ON events (channel, at);
CREATE INDEX events_by_kind ON events (kind, at);
CREATE INDEX events_by_author ON events (author, kind, address);

CREATE TABLE tags (
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    kind INTEGER NOT NULL,
    at INTEGER NOT NULL,
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    PRIMARY KEY (name, value, kind, at, event)
) STRICT, WITHOUT ROWID;
CREATE INDEX tags_by_event ON tags (event);

CREATE TABLE channels (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    private INTEGER NOT NULL,
    -- For a DM: its keys, in order.
    party TEXT UNIQUE
) STRICT;

CREATE TABLE members (
    channel TEXT NOT NULL REFERENCES channels,
    key TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (channel, key)
) STRICT;

CREATE TABLE admitted (key TEXT PRIMARY KEY) STRICT;

CREATE TABLE owners (agent TEXT PRIMARY KEY, owner TEXT NOT NULL) STRICT;

PRAGMA user_version = 1;
