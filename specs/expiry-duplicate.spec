# Duplicates of a key that expires as soon as it is finished.
#
# The background purge must not take the expired row first. It gives up when it cannot lock
# the table at once, so g_gate queues for a conflicting lock until the permutation ends. The
# other sessions lock the table before that, and have one transaction each.

setup
{
  CREATE TABLE deposits (who text);
  CREATE FUNCTION deposit(text) RETURNS jsonb LANGUAGE sql
    AS 'INSERT INTO deposits VALUES ($1) RETURNING to_jsonb(who)';
}

teardown
{
  DROP FUNCTION deposit;
  DROP TABLE deposits;
  TRUNCATE idempotency.keys;
}

session g
step g_gate { BEGIN; LOCK idempotency.keys IN SHARE MODE; COMMIT; }

session a
setup { BEGIN; LOCK idempotency.keys IN ROW EXCLUSIVE MODE; }
# Uses up the locks that a transaction keeps, so that its next key is held by a row.
step a_fill
{
  DO $$ BEGIN PERFORM idem_claim('a' || n), idem_finish('a' || n)
    FROM generate_series(1, 16) n; END $$;
}
step a_claim { SELECT * FROM idem_claim('k', ttl => '1 microsecond'); }
step a_finish { SELECT idem_finish('k', deposit('a')); }
step a_commit { COMMIT; }

session b
setup { SET idempotency.wait = '5min'; BEGIN; LOCK idempotency.keys IN ROW EXCLUSIVE MODE; }
step b_fill
{
  DO $$ BEGIN PERFORM idem_claim('b' || n), idem_finish('b' || n)
    FROM generate_series(1, 16) n; END $$;
}
step b_claim { SELECT * FROM idem_claim('k'); }
step b_finish { SELECT idem_finish('k', deposit('b')); }
step b_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('b')) ELSE result END AS result
  FROM idem_claim('k');
}
step b_brief { SELECT * FROM idem_claim('k', ttl => '1 microsecond'); }
step b_lease { SELECT claimed, result FROM idem_lease('k'); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
setup { SET idempotency.wait = '5min'; BEGIN; LOCK idempotency.keys IN ROW EXCLUSIVE MODE; }
step c_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('c')) ELSE result END AS result
  FROM idem_claim('k');
}
step c_commit { COMMIT; }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

# A duplicate that slept gets the outcome that it waited for. A later call runs again.
permutation g_gate a_claim b_click a_finish a_commit b_commit c_click c_commit
permutation g_gate a_fill a_claim b_click a_finish a_commit b_commit c_commit

# The same when it arrives after the finish, with the ttl already over.
permutation g_gate a_claim a_finish b_click a_commit b_commit c_commit
permutation g_gate a_fill a_claim a_finish b_click a_commit b_commit c_commit
permutation g_gate a_claim a_finish b_click c_click a_commit b_commit c_commit
permutation g_gate a_claim a_finish b_lease a_commit b_commit c_commit

# The outcome that it waited for replaces an expired one, or fails to.
permutation g_gate a_claim a_finish a_commit b_brief b_finish c_click b_commit c_commit
permutation g_gate a_claim a_finish a_commit b_fill b_brief b_finish c_click b_commit c_commit
permutation g_gate a_claim a_finish a_commit b_brief b_finish c_click b_rollback c_commit

# Two calls find the key expired, and one of them runs.
permutation g_gate a_claim a_finish a_commit b_claim c_click b_finish b_commit c_commit
permutation g_gate a_claim a_finish a_commit b_fill b_claim c_click b_finish b_commit c_commit
permutation g_gate a_claim a_finish a_commit b_click c_click b_rollback c_commit
permutation g_gate a_claim a_finish a_commit b_fill b_click c_click b_rollback c_commit
