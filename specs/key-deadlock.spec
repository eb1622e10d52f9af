# Two keys taken in opposite orders deadlock, as rows do. The server picks one victim, whose
# retry replays. Only b ever looks for the deadlock, so it is the victim.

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

session a
setup { SET idempotency.wait = '5min'; SET deadlock_timeout = '5min'; }
step a_begin { BEGIN; }
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
# Uses up the locks that a transaction keeps, so that its next key is held by a row.
step a_fill
{
  DO $$ BEGIN PERFORM idem_claim('a' || n), idem_finish('a' || n)
    FROM generate_series(1, 16) n; END $$;
}
step a_x
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('x', deposit('a:x')) ELSE result END AS result
  FROM idem_claim('x');
}
step a_y
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('y', deposit('a:y')) ELSE result END AS result
  FROM idem_claim('y');
}
step a_commit { COMMIT; }

session b
setup { SET idempotency.wait = '5min'; SET deadlock_timeout = '10ms'; }
step b_begin { BEGIN; }
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_fill
{
  DO $$ BEGIN PERFORM idem_claim('b' || n), idem_finish('b' || n)
    FROM generate_series(1, 16) n; END $$;
}
step b_x
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('x', deposit('b:x')) ELSE result END AS result
  FROM idem_claim('x');
}
step b_y
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('y', deposit('b:y')) ELSE result END AS result
  FROM idem_claim('y');
}
step b_rollback { ROLLBACK; }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

permutation a_rc b_rc a_x b_y a_y(b_x) b_x(*) b_rollback a_commit b_y b_x
permutation a_rr b_rr a_x b_y a_y(b_x) b_x(*) b_rollback a_commit
permutation a_ser b_ser a_x b_y a_y(b_x) b_x(*) b_rollback a_commit

# Both keys are held by rows; then one by a row and one by a lock.
permutation a_begin b_begin a_fill b_fill a_x b_y a_y(b_x) b_x(*) b_rollback a_commit
permutation a_begin b_begin a_fill a_x b_y a_y(b_x) b_x(*) b_rollback a_commit
