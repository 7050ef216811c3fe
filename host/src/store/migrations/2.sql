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
