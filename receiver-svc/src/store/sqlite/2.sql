-- A 0.1.0 receiver that still runs names a dropped column before each write, and so fails first.

DELETE FROM replicas;
ALTER TABLE replicas RENAME COLUMN expires_at TO alive_until;

-- How far the wall clock has been set back in all. Leases and uploads run on the sum of the two.
CREATE TABLE clock (skew INTEGER NOT NULL) STRICT;
INSERT INTO clock VALUES (0);

ALTER TABLE mailboxes DROP COLUMN holder;
ALTER TABLE mailboxes DROP COLUMN hold_epoch;
ALTER TABLE mailboxes DROP COLUMN hold_instance;
ALTER TABLE mailboxes DROP COLUMN hold_cursor;
ALTER TABLE mailboxes DROP COLUMN hold_unacked;
ALTER TABLE mailboxes ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mailboxes ADD COLUMN notices INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mailboxes ADD COLUMN leased_up_to INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mailboxes ADD COLUMN account INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mailboxes ADD COLUMN charged_bytes INTEGER NOT NULL DEFAULT 0;
-- Its consumers and their leases, as store/consumers.rs encodes them.
ALTER TABLE mailboxes ADD COLUMN consumers BLOB NOT NULL DEFAULT x'';

-- Dropping a column would rewrite the table, so this one is reused.
ALTER TABLE handoffs RENAME COLUMN leased_until TO losses;
UPDATE handoffs SET losses = 0 WHERE losses <> 0;
ALTER TABLE handoffs ADD COLUMN task INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN account INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN upload INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN attached_bytes INTEGER NOT NULL DEFAULT 0;

-- Tasks become cancelled (7), failed (6) or open (1), unless they were acked; then answered (3).
UPDATE handoffs SET task = CASE WHEN state = 6 THEN 7 WHEN state > 3 THEN 6 ELSE 1 END
    WHERE kind = 1 AND state <> 3;
UPDATE handoffs SET task = 3 WHERE kind = 1 AND state <> 6 AND (id, sender) IN
    (SELECT reply_to, recipient FROM handoffs WHERE reply_to <> '' AND kind = 2 AND state <> 6);

DROP INDEX finished;
CREATE INDEX finished ON handoffs (has_document, changed_at) WHERE state >= 3 AND task <> 1;
CREATE INDEX working ON handoffs (has_document, changed_at) WHERE state >= 3 AND task = 1;

-- One bit for each open task of a name, as store/open_tasks.rs lays them out.
CREATE TABLE open_tasks (
    block INTEGER NOT NULL,
    name TEXT NOT NULL,
    word INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    received INTEGER NOT NULL,
    PRIMARY KEY (block, name, word)
) STRICT, WITHOUT ROWID;

-- What each token takes up.
CREATE TABLE accounts (id INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, mailboxes INTEGER NOT NULL) STRICT;

-- The uploads in progress.
CREATE TABLE uploads (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    kept_until INTEGER NOT NULL
) STRICT;

-- A handoff's attachments, end to end.
CREATE TABLE chunks (
    upload INTEGER NOT NULL,
    number INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (upload, number)
) STRICT;
