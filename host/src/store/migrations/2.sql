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
