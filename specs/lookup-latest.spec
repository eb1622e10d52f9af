# idem_lookup never sleeps on a key, and reports the latest commit whatever its own
# transaction's snapshot.
# Each session keeps the token of its lease in the setting test.token.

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
step a_begin { BEGIN; }
# Uses up the locks that a transaction keeps, so that its next key is held by a row.
step a_fill
{
  DO $$ BEGIN PERFORM idem_claim('a' || n), idem_finish('a' || n)
    FROM generate_series(1, 16) n; END $$;
}
step a_claim { SELECT * FROM idem_claim('k'); }
step a_finish { SELECT idem_finish('k', deposit('a')); }
step a_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('a')) ELSE result END AS result
  FROM idem_claim('k');
}
step a_stall
{
  SELECT claimed, result, attempt, set_config('test.token', token::text, false) <> '' AS token
  FROM idem_lease('k', duration => '1 microsecond');
}
step a_renew
{
  SELECT idem_renew('k', current_setting('test.token')::uuid, duration => '1 h') > now() AS renewed;
}
step a_release { SELECT idem_release('k', current_setting('test.token')::uuid); }
step a_end { SELECT idem_finish('k', deposit('a'), token => current_setting('test.token')::uuid); }
step a_forget { SELECT idem_forget('k'); }
step a_renew_often
{
  DO $$ BEGIN PERFORM idem_renew('k', current_setting('test.token')::uuid, duration => '1 h')
    FROM generate_series(1, 1000); END $$;
}
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET idempotency.wait = '5min'; }
step b_begin { BEGIN; }
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_look { SELECT state, result FROM idem_lookup('k'); }
step b_read_only { BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY; }
step b_commit { COMMIT; }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

permutation b_rc b_look a_begin a_claim b_look a_finish b_look a_commit b_look b_commit
permutation b_rr b_look a_begin a_claim b_look a_finish b_look a_commit b_look b_commit
permutation b_read_only b_look a_begin a_fill a_claim b_look a_finish b_look a_commit b_look
  b_commit

# It claims nothing.
permutation b_begin b_look a_click b_commit

# A removal counts once it commits.
permutation a_click b_rr b_look a_begin a_forget b_look a_rollback b_look a_forget b_look
  b_commit

# The lease has run out, so each renewal that commits changes the answer.
permutation b_rr a_begin a_stall b_look a_commit b_look a_begin a_renew b_look a_commit b_look
  a_begin a_end b_look a_commit b_look b_commit
permutation a_stall b_ser b_look a_begin a_renew a_rollback b_look a_begin a_release b_look
  a_commit b_look b_commit

# The versions of the row fill several index pages.
permutation a_stall b_rr b_look a_begin a_renew_often b_look a_commit b_look a_begin
  a_renew_often a_end b_look a_commit b_look b_commit
