-- Each `body` is the JSON of a type in `model`. Keys are npubs, times Unix seconds.

CREATE TABLE facts (key TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE catalog (
    kind TEXT NOT NULL,
    name TEXT NOT NULL COLLATE NOCASE,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);

-- Triggers keep the revision, so that no writer can forget it.
CREATE TABLE catalog_revision (revision INTEGER NOT NULL);
INSERT INTO catalog_revision VALUES (0);
CREATE TRIGGER catalog_inserted AFTER INSERT ON catalog
    BEGIN UPDATE catalog_revision SET revision = revision + 1; END;
CREATE TRIGGER catalog_updated AFTER UPDATE ON catalog
    BEGIN UPDATE catalog_revision SET revision = revision + 1; END;
CREATE TRIGGER catalog_deleted AFTER DELETE ON catalog
    BEGIN UPDATE catalog_revision SET revision = revision + 1; END;

-- `day` counts UTC days since 1970. `input` includes `cached`.
CREATE TABLE usage (
    agent TEXT NOT NULL,
    day INTEGER NOT NULL,
    model TEXT NOT NULL,
    requests INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (agent, day, model)
) WITHOUT ROWID;

CREATE TABLE slots (agent TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE, body TEXT NOT NULL);

CREATE TABLE profiles (digest TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);

-- The receipt of each command that this host has ended.
CREATE TABLE operations (id TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
CREATE INDEX operations_by_age ON operations (at);

-- Receipts that the relay has yet to take.
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, body TEXT NOT NULL);

-- The commands that the owner has given from this computer.
CREATE TABLE intents (id TEXT PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
CREATE INDEX intents_by_age ON intents (at);

-- Messages that were meant for an agent. Each has a `mention` while it is in
-- the queue, and an `outcome` afterwards.
CREATE TABLE heard (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    at INTEGER NOT NULL,
    request TEXT NOT NULL,
    mention TEXT,
    outcome TEXT,
    UNIQUE (agent, id)
);
CREATE INDEX heard_by_agent ON heard (agent);
CREATE INDEX heard_unsettled ON heard (agent) WHERE outcome IS NULL;
CREATE INDEX heard_by_age ON heard (at);

-- Signed replies that the relay has yet to take.
CREATE TABLE posts (agent TEXT NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (agent, number));

-- The ids of an agent's own messages, by which it knows a reply to one.
CREATE TABLE said (agent TEXT NOT NULL, id TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (agent, id)) WITHOUT ROWID;

CREATE TABLE threads (
    agent TEXT NOT NULL,
    channel TEXT NOT NULL,
    root TEXT NOT NULL,
    at INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (agent, channel, root)
);

CREATE TABLE log (number INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX log_by_agent ON log (agent, number);
