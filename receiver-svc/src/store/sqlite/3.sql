-- A 0.2.0 receiver that still runs would give held mail to a session. It names these columns
-- before each write and each read of mail, and so fails first.

DELETE FROM replicas;
ALTER TABLE replicas RENAME COLUMN alive_until TO live_until;
ALTER TABLE mailboxes RENAME COLUMN agent_version TO entry_version;
ALTER TABLE handoffs RENAME COLUMN upload TO upload_id;

ALTER TABLE mailboxes ADD COLUMN arrivals INTEGER NOT NULL DEFAULT 0;
UPDATE mailboxes SET arrivals = last_position;
-- The session that read it last. The person is empty if another kind of consumer did.
ALTER TABLE mailboxes ADD COLUMN session_person TEXT NOT NULL DEFAULT '';
ALTER TABLE mailboxes ADD COLUMN session_machine TEXT NOT NULL DEFAULT '';
ALTER TABLE mailboxes ADD COLUMN watcher INTEGER NOT NULL DEFAULT 0;
-- How much each person has held, as store/people.rs encodes it.
ALTER TABLE mailboxes ADD COLUMN held BLOB NOT NULL DEFAULT x'';

-- Empty for a thread's first handoff.
ALTER TABLE handoffs ADD COLUMN thread TEXT NOT NULL DEFAULT '';
ALTER TABLE handoffs ADD COLUMN effect INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN progress TEXT NOT NULL DEFAULT '';
ALTER TABLE handoffs ADD COLUMN progress_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handoffs ADD COLUMN person TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE handoffs ADD COLUMN sent_by TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE handoffs ADD COLUMN invited_by TEXT NOT NULL DEFAULT '';
ALTER TABLE handoffs ADD COLUMN screened_for TEXT NOT NULL DEFAULT '';
ALTER TABLE handoffs ADD COLUMN is_held INTEGER NOT NULL DEFAULT 0;

-- What is known of its session and of its stalls, as store/stalls.rs encodes them.
ALTER TABLE mailboxes ADD COLUMN attendance BLOB NOT NULL DEFAULT x'';
ALTER TABLE mailboxes ADD COLUMN review_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX reviews ON mailboxes (review_at) WHERE review_at > 0;
ALTER TABLE handoffs ADD COLUMN stalls BLOB NOT NULL DEFAULT x'';
ALTER TABLE handoffs ADD COLUMN retried_as TEXT NOT NULL DEFAULT '';

-- A thread is named after the first handoff that its replies lead to, even if that is forgotten.
WITH RECURSIVE linked (member, root) AS (
    SELECT id, reply_to FROM handoffs AS reply WHERE reply_to <> '' AND NOT EXISTS
        (SELECT 1 FROM handoffs AS parent WHERE parent.id = reply.reply_to AND parent.reply_to <> '')
    UNION ALL
    SELECT id, root FROM linked JOIN handoffs ON reply_to = member AND reply_to <> ''
)
UPDATE handoffs SET thread = root FROM linked WHERE id = member;

ALTER TABLE accounts ADD COLUMN finished_bytes INTEGER NOT NULL DEFAULT 0;
UPDATE accounts SET finished_bytes = kept.total FROM
    (SELECT account, sum(bytes) AS total FROM handoffs WHERE state >= 3 AND has_document = 1 GROUP BY account) AS kept
    WHERE id = kept.account;
-- A full store drops one token's documents before the others'.
CREATE INDEX finished_by_account ON handoffs (account, changed_at)
    WHERE account <> 0 AND state >= 3 AND task <> 1 AND has_document = 1;
CREATE INDEX working_by_account ON handoffs (account, changed_at)
    WHERE account <> 0 AND state >= 3 AND task = 1 AND has_document = 1;

-- What each person lets through to their sessions.
CREATE TABLE accepted_threads (
    person TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (person, thread)
) STRICT, WITHOUT ROWID;

CREATE TABLE accepted_people (
    person TEXT NOT NULL,
    machine TEXT NOT NULL,
    sender TEXT NOT NULL,
    PRIMARY KEY (person, machine, sender)
) STRICT, WITHOUT ROWID;
