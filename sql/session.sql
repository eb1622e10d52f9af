-- A session's first call loads the library, wherever that call is made.
\i sql/include/setup.sql

\set reconnect '\\connect \\\\ SET search_path = regress, public'

-- Settings made before the load take effect, and a local one ends on time.
:reconnect;
SET idempotency.ttl = '48 hours';
BEGIN;
SET LOCAL idempotency.ttl = '24 hours';
SELECT once('local');
COMMIT;
SELECT once('session');
SELECT key, round(extract(epoch FROM expires_at - created_at) / 3600) AS hours
FROM idempotency.keys ORDER BY key;

-- A ttl that cannot be read keeps keys for ever.
:reconnect;
SET idempotency.ttl = '-1 day';
SELECT once('bad ttl');
SELECT expires_at FROM idem_lookup('bad ttl');

-- In savepoints that began before the load.
:reconnect;
BEGIN;
SAVEPOINT s;
SAVEPOINT t;
SELECT claimed FROM idem_claim('a');
RELEASE t;
ROLLBACK TO s;
SELECT key_locks(), idem_current_key();
COMMIT;

-- During COMMIT.
:reconnect;
BEGIN;
DECLARE c CURSOR WITH HOLD FOR SELECT deposit(1) FROM idem_claim('a');
COMMIT;

-- A replay, which still takes no transaction id.
:reconnect;
BEGIN;
SELECT once('session'), pg_current_xact_id_if_assigned(), key_locks();
COMMIT;

-- A session that ends takes its claim and its work along, finished or not.
BEGIN;
SELECT idem_finish('a', deposit(2)) FROM idem_claim('a');
:reconnect;
BEGIN;
SELECT deposit(3) FROM idem_claim('a', wait => '5 min');
:reconnect;
SELECT idem_finish('a', deposit(4)) FROM idem_claim('a', wait => '5 min');
SELECT array_agg(amount) FROM deposits;

\i sql/include/teardown.sql
