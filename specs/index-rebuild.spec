# The extension maintains the table's indexes itself, so an index that is built concurrently
# must miss no row. Two writers overlap, so that the build stops at each of its waits with
# keys open on both sides.

setup
{
  CREATE TABLE deposits (who text);
  CREATE FUNCTION deposit(text) RETURNS jsonb LANGUAGE sql
    AS 'INSERT INTO deposits VALUES ($1) RETURNING to_jsonb(who)';
  -- Each round takes a lease and 20 keys, the last of them held by pending rows.
  CREATE TABLE rounds (who text);
  CREATE FUNCTION round_keys(me text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws('-', me, (SELECT count(*) FROM rounds WHERE who = me), n)
    FROM generate_series(1, 20) n $$;
  CREATE PROCEDURE open_keys(me text) LANGUAGE sql AS $$
    INSERT INTO rounds VALUES (me);
    SELECT idem_claim(key, ttl => '1 day') FROM round_keys(me) key $$;
  CREATE PROCEDURE close_keys(me text) LANGUAGE sql AS $$
    SELECT idem_finish(key, deposit(key)) FROM round_keys(me) key;
    SELECT idem_lease(gen_random_uuid()) $$;
}

teardown
{
  DROP FUNCTION deposit, round_keys;
  DROP TABLE deposits, rounds;
  TRUNCATE idempotency.keys;
  DROP PROCEDURE open_keys, close_keys;
}

session m
step m_reindex { REINDEX TABLE CONCURRENTLY idempotency.keys; }
step m_create { CREATE INDEX CONCURRENTLY keys_extra ON idempotency.keys (failed); }
step m_drop { DROP INDEX CONCURRENTLY idempotency.keys_extra; }
step m_done { }

session a
setup { SET idempotency.wait = '5min'; }
step a_open { BEGIN; CALL open_keys('a'); }
step a_cursor
{
  BEGIN;
  DECLARE c CURSOR FOR SELECT idem_finish(n, deposit((n / (2 - n))::text))
    FROM generate_series(1, 2) n, idem_claim(n) WHERE claimed;
  MOVE 1 c;
  SAVEPOINT s;
}
step a_break { MOVE 1 c; }
step a_drop_cursor { ROLLBACK TO s; CLOSE c; }
step a_commit { COMMIT; }
step a_close { CALL close_keys('a'); COMMIT; }

session b
setup { SET idempotency.wait = '5min'; }
step b_open { BEGIN; CALL open_keys('b'); }
step b_close { CALL close_keys('b'); COMMIT; }

session c
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step c_phase { SELECT phase FROM pg_stat_progress_create_index WHERE datname = current_database(); }
step c_replay
{
  SELECT count(*) FILTER (WHERE NOT claimed) AS replays FROM deposits, idem_claim(who);
}
# With other scans off, these counts come from the indexes.
step c_indexed
{
  SELECT (SELECT count(*) FROM idempotency.keys WHERE expires_at > now()) AS expiring,
    (SELECT count(*) FROM idempotency.leases) AS leased;
}
step c_extra { SELECT count(*) AS finished FROM idempotency.keys WHERE failed = false; }
teardown { SELECT count(*) AS deposits, count(DISTINCT who) AS keys FROM deposits; }

permutation a_open m_reindex c_phase b_open a_close c_phase a_open b_close c_phase b_open
  a_close c_phase a_open b_close m_done a_close c_replay c_indexed

# This index also turns the finish of a pending row from a heap-only update into a full one.
permutation a_open m_create c_phase b_open a_close c_phase a_open b_close m_done a_close c_extra
  a_open m_drop b_open a_close a_open b_close m_done a_close c_replay c_indexed

# A cursor that fails later does not take the table's lock with it, so the build still waits.
permutation a_cursor a_break a_drop_cursor m_reindex a_commit m_done c_replay
