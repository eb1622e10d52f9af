-- A rollback to a savepoint undoes a claim, its lock or row, and what it allowed.
BEGIN;
CALL spend_locks(:spent);
SAVEPOINT s;
SELECT claimed FROM idem_claim('a', '1');
SELECT * FROM status;
ROLLBACK TO s;
SELECT * FROM status;
SELECT try($$SELECT idem_finish('a')$$), once('a', '2');
ROLLBACK TO s;
COMMIT;
SELECT state('a');

-- Undoing a finish reopens its claim, on the same terms.
BEGIN;
CALL spend_locks(:spent);
SELECT claimed FROM idem_claim('b', '1', ttl => '1 day');
SAVEPOINT s;
SELECT idem_finish('b', '"undone"'), once('b', '1');
SELECT * FROM status;
ROLLBACK TO s;
SELECT * FROM status;
SELECT state('b'), try($$SELECT idem_claim('b', '1')$$), idem_fail('b', '"kept"');
COMMIT;
SELECT c.*, expires_at > now() AS expires FROM idem_claim('b', '1') c, idem_lookup('b');

-- A reopened claim stops the commit.
BEGIN;
CALL spend_locks(:spent);
SELECT claimed FROM idem_claim('c');
SELECT try($$SELECT idem_finish('c'), idem_claim(NULL)$$);
COMMIT;

-- A released savepoint hands its claims to its parent, and shares its fate.
BEGIN;
CALL spend_locks(:spent);
SAVEPOINT parent;
SELECT try($$SELECT * FROM idem_claim('d')$$);
SAVEPOINT sibling;
ROLLBACK TO sibling;
SELECT * FROM status;
ROLLBACK TO parent;
SELECT * FROM status;
COMMIT;

-- A cursor that fails in a later savepoint does not take its claim's hold along.
BEGIN;
CALL spend_locks(:spent);
DECLARE c CURSOR FOR
    SELECT CASE WHEN n = 1 THEN idem_claim('e')::text ELSE (1 / (n - 2))::text END
    FROM generate_series(1, 2) AS n;
FETCH c;
SAVEPOINT s;
FETCH c;
ROLLBACK TO s;
CLOSE c;
SELECT * FROM status;
SELECT idem_finish('e', '1');
COMMIT;

-- An older cursor's claim belongs to the savepoint that fetched it.
BEGIN;
CALL spend_locks(:spent);
DECLARE c CURSOR FOR SELECT * FROM idem_claim('f');
SAVEPOINT s;
FETCH c;
ROLLBACK TO s;
SELECT * FROM status;
COMMIT;
SELECT key FROM idempotency.keys WHERE scope = '' ORDER BY key;
TRUNCATE idempotency.keys;
