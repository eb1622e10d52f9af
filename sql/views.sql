-- The views, as far as one connection can see.
\i sql/include/setup.sql

-- The counters outlive the extension, so only their growth is known.
CREATE TABLE baseline AS SELECT * FROM idempotency.stats;
CREATE VIEW growth AS
SELECT s.claims - b.claims AS claims, s.replays - b.replays AS replays, s.waits - b.waits AS waits,
       s.timeouts - b.timeouts AS timeouts, s.mismatches - b.mismatches AS mismatches,
       s.purged - b.purged AS purged, s.since = b.since AND s.since <= now() AS since
FROM idempotency.stats AS s, baseline AS b;
SELECT once('a'), once('b'), once('a'), once('a'), once('a'), try($$SELECT once('a', '1')$$), state('a');
SELECT * FROM growth;

-- Calls count even if they roll back, but a purge counts only if it commits.
BEGIN;
SELECT claimed FROM idem_lease('c');
SELECT * FROM growth;
ROLLBACK;
BEGIN;
SELECT once('d', ttl => '1 us'), once('e', ttl => '1 us');
:commit_unpurged;
SELECT idem_purge();
ROLLBACK;
BEGIN;
ALTER TABLE idempotency.hidden RENAME TO keys;
SELECT idem_purge();
COMMIT;

-- They belong to the database, not the session.
\connect
SET search_path = regress, public;
SELECT * FROM growth;

-- A backend is in the activity view once, and only while it holds a key.
CREATE VIEW mine AS
SELECT xact_start = now() AS xact_start, waiting, blocked_by FROM idempotency.activity
WHERE pid = pg_backend_pid();
BEGIN;
SELECT once('a'), state('a'), pg_try_advisory_xact_lock(1), pg_try_advisory_xact_lock(1, 1);
SELECT * FROM mine;
SAVEPOINT s;
SELECT count(*) FROM generate_series(1, 40) AS n, idem_claim(n);
SELECT * FROM mine;
ROLLBACK TO s;
SELECT * FROM mine;
SELECT claimed FROM idem_lease('live', scope => 'alice', duration => '1 hour');
SELECT * FROM mine;
COMMIT;
SELECT * FROM mine;

-- Leases, live and unknown. Claims and outcomes are not listed.
SELECT claimed FROM idem_lease('lapsed', duration => '1 us');
SELECT token FROM idem_lease('lapsed', duration => '1 us', retry_unknown => true) \gset
BEGIN;
CALL spend_locks();
SELECT claimed FROM idem_claim('held by its row');
SELECT scope, key, state, attempt, deadline > now() AS ahead, token = :'token' AS last_token
FROM idempotency.leases WHERE scope <> 'filler' ORDER BY key;
ROLLBACK;
SELECT idem_fail(key, NULL, scope, token) FROM idempotency.leases;
SELECT count(*) FROM idempotency.leases;

-- Listing them does not read every key.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT key FROM idempotency.leases;

\i sql/include/teardown.sql
