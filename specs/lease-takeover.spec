# The lease of a has run out. Either its late call or the takeover by b succeeds, never both,
# and the loser's writes roll back.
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
setup { SET idempotency.wait = '5min'; }
step a_begin { BEGIN; }
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_snapshot { DO $$ BEGIN PERFORM 1; END $$; }
# Uses up the locks that a transaction keeps, so that its next key is held by a row.
step a_fill
{
  DO $$ BEGIN PERFORM idem_claim('a' || n), idem_finish('a' || n)
    FROM generate_series(1, 16) n; END $$;
}
step a_save { SAVEPOINT s; }
step a_finish
{
  SELECT idem_finish('k', deposit('a'), token => current_setting('test.token')::uuid);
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
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET idempotency.wait = '5min'; }
step b_begin { BEGIN; }
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_snapshot { DO $$ BEGIN PERFORM 1; END $$; }
step b_fill
{
  DO $$ BEGIN PERFORM idem_claim('b' || n), idem_finish('b' || n)
    FROM generate_series(1, 16) n; END $$;
}
step b_finish
{
  SELECT idem_finish('k', deposit('b'), token => current_setting('test.token')::uuid);
}
step b_take_over
{
  SELECT claimed, result, attempt, set_config('test.token', token::text, false) <> '' AS token
  FROM idem_lease('k', duration => '1 h', retry_unknown => true);
}
step b_release { SELECT idem_release('k', current_setting('test.token')::uuid); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
setup { SET idempotency.wait = '5min'; }
step c_begin { BEGIN; }
step c_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('c')) ELSE result END AS result
  FROM idem_claim('k');
}
step c_take_over
{
  SELECT claimed, result, attempt, set_config('test.token', token::text, false) <> '' AS token
  FROM idem_lease('k', duration => '1 h', retry_unknown => true);
}
step c_look { SELECT state, result FROM idem_lookup('k'); }
step c_forget { SELECT idem_forget('k'); }
step c_commit { COMMIT; }
step c_rollback { ROLLBACK; }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

# The takeover comes first.
permutation a_stall b_begin b_take_over a_rc a_finish b_commit a_commit b_finish
permutation a_stall b_begin b_take_over a_rr a_finish b_commit a_commit b_finish
permutation a_stall b_begin b_take_over a_ser a_finish b_commit a_commit b_finish
permutation a_stall b_begin b_fill b_take_over a_finish b_commit b_finish
permutation a_stall a_rr a_snapshot b_take_over b_finish a_finish a_commit
permutation a_stall b_begin b_take_over a_finish b_rollback b_finish

# The late finish comes first.
permutation a_stall a_begin a_finish b_rc b_take_over a_commit b_commit
permutation a_stall a_begin a_finish b_rr b_take_over a_commit b_rollback b_take_over
permutation a_stall a_begin a_finish b_ser b_take_over a_commit b_rollback b_take_over
permutation a_stall a_begin a_fill a_finish b_take_over a_commit
permutation a_stall a_begin a_finish b_take_over a_rollback a_finish b_finish
permutation a_stall a_begin a_save a_finish b_take_over a_undo a_finish a_rollback b_finish

# A renewal against a takeover.
permutation a_stall a_begin a_renew b_take_over a_commit a_finish
permutation a_stall b_rr b_snapshot a_renew b_take_over b_rollback a_finish
permutation a_stall a_begin a_renew b_take_over a_rollback a_renew b_finish
permutation a_stall b_begin b_take_over a_renew b_commit b_finish
permutation a_stall b_begin b_take_over a_renew b_rollback a_finish

# A late release frees the key only if it comes first.
permutation a_stall a_begin a_release b_take_over a_commit b_finish
permutation a_stall b_begin b_take_over a_release b_commit c_look b_finish

# Releasing a later attempt leaves the key unknown, as the first may have had its effect.
permutation a_stall b_take_over b_begin b_release c_click b_commit c_look a_finish

# Of two takeovers, one succeeds.
permutation a_stall b_begin b_take_over c_take_over b_commit b_finish

# The operator forgets the key while its holder finishes late.
permutation a_stall c_begin c_forget a_finish c_commit
permutation a_stall c_begin c_forget a_finish c_rollback
permutation a_stall b_begin b_take_over c_forget b_commit b_finish
