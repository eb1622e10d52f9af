# A replay must not report work that the rest of its transaction cannot see. Where the
# snapshot is older than the key, the caller gets 40001 and its retry replays.

setup
{
  CREATE TABLE deposits (who text);
  CREATE FUNCTION deposit(text) RETURNS jsonb LANGUAGE sql
    AS 'INSERT INTO deposits VALUES ($1) RETURNING to_jsonb(who)';
  CREATE FUNCTION sqlstate_of(query text) RETURNS text LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE query; RETURN '00000'; EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE; END $$;
}

teardown
{
  DROP FUNCTION deposit, sqlstate_of;
  DROP TABLE deposits;
  TRUNCATE idempotency.keys;
}

session a
setup { SET idempotency.wait = '5min'; }
step a_begin { BEGIN; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_claim { SELECT * FROM idem_claim('k'); }
step a_finish { SELECT idem_finish('k', deposit('a')); }
step a_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('a')) ELSE result END AS result
  FROM idem_claim('k');
}
step a_fail { SELECT idem_fail('k', '"refused"'); }
step a_commit { COMMIT; }

session b
setup { SET idempotency.wait = '5min'; }
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_snapshot { DO $$ BEGIN PERFORM 1; END $$; }
step b_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('b')) ELSE result END AS result
  FROM idem_claim('k');
}
step b_changed { SELECT * FROM idem_claim('k', '200'); }
step b_code { SELECT sqlstate_of($$SELECT idem_claim('k')$$); }
step b_lease { SELECT claimed, result FROM idem_lease('k'); }
step b_sees { TABLE deposits; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

# The key commits while the duplicate sleeps.
permutation a_begin a_claim b_rc b_click a_finish a_commit b_sees b_commit
permutation a_begin a_claim b_rr b_click a_finish a_commit b_rollback b_rr b_click b_sees
  b_commit
permutation a_ser a_claim b_ser b_click a_finish a_commit b_rollback b_ser b_click b_sees
  b_commit

# It commits between the snapshot and the call.
permutation b_rc b_snapshot a_click b_click b_commit
permutation b_rr b_snapshot a_click b_code b_lease b_rollback b_rr b_lease b_commit
permutation b_ser b_snapshot a_click b_code b_lease b_rollback b_ser b_lease b_commit
permutation a_begin a_click b_rr b_snapshot a_commit b_code b_commit
permutation b_rr b_snapshot a_begin a_claim a_fail a_commit b_code b_commit

# BEGIN takes no snapshot, and a transaction sees its own key.
permutation b_rr a_click b_click b_commit
permutation b_ser b_click b_click b_commit

# No retry could cure a changed request, so that is reported first.
permutation a_begin a_claim b_rr b_changed a_finish a_commit b_rollback
permutation a_begin a_claim b_ser b_changed a_finish a_commit b_rollback
