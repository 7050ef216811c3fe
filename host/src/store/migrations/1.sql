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
