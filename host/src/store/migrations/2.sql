-- `thread` is null for a session of `buzz-acp`. Spares are not recorded. A row goes only with
-- its folder, so it outlasts its agent while it holds unpublished work.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    thread TEXT,
    used INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX conversations_by_thread ON conversations (agent, thread);

-- Format 1 kept custom harnesses' `env` values here, and a deleted record leaves its bytes behind.
-- A new database has no settings yet.
INSERT INTO facts SELECT 'unerased-values', 'true' FROM facts WHERE key = 'settings';

-- One row counts an agent's connections to one `HOST:PORT` that ended alike. `at` is the
-- latest. `workspace` is empty for an agent that has none.
CREATE TABLE network_log (
    agent TEXT NOT NULL,
    workspace TEXT NOT NULL COLLATE NOCASE,
    destination TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,
    at INTEGER NOT NULL,
    UNIQUE (agent, workspace, destination, outcome, reason)
);

-- The agents that had one home for all their threads, so that it can still be found.
INSERT INTO facts SELECT 'format-1/' || agent, json_quote(agent) FROM slots;

-- What the host tells its owner. `at` is the stamp of its event.
CREATE TABLE owner_notices (
    occasion TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    text TEXT NOT NULL,
    is_sent INTEGER NOT NULL
);

-- A progress message, from before it is sent until the relay has its last edit.
CREATE TABLE progress (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    at INTEGER NOT NULL,
    body TEXT NOT NULL
);

-- What the host saw of a conversation's work. `number` counts within the conversation. A spare's
-- entries come before its conversation has a row.
CREATE TABLE record (
    conversation TEXT NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (conversation, number)
);
CREATE INDEX record_by_kind ON record (conversation, kind, number);
-- A conversation's branches, as its upstream has them. They go with the conversation.
CREATE TABLE pushes (
    conversation TEXT NOT NULL,
    branch TEXT NOT NULL,
    at INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation, branch)
);

-- How far each of those branches has come. `is_active`: its forge is polled.
CREATE TABLE pulls (
    conversation TEXT NOT NULL,
    branch TEXT NOT NULL,
    is_active INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation, branch)
);

-- `cost` is in billionths of a dollar, and null if no request had a known price. `unpriced` counts
-- the tokens of those that had none.
ALTER TABLE usage ADD COLUMN cost INTEGER;
ALTER TABLE usage ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE usage SET unpriced = input + output;

-- The same for each turn, with a row for each day that it ran on. `at` is when it began.
CREATE TABLE turn_usage (
    turn TEXT NOT NULL,
    day INTEGER NOT NULL,
    at INTEGER NOT NULL,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    asker TEXT,
    requests INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cost INTEGER,
    unpriced INTEGER NOT NULL,
    UNIQUE (day, turn)
);
CREATE INDEX turn_usage_by_conversation ON turn_usage (conversation);
CREATE INDEX turn_usage_by_agent ON turn_usage (agent, day);
