# Maintenance that locks idempotency.keys delays a call no longer than its wait, and cannot
# come between a claim and its finish.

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

session m
step m_begin { BEGIN; }
step m_lock { LOCK idempotency.keys; }
step m_share { LOCK idempotency.keys IN SHARE MODE; }
step m_reindex { REINDEX INDEX idempotency.keys_pkey; }
step m_rewrite { VACUUM FULL idempotency.keys; }
step m_cluster { CLUSTER idempotency.keys USING keys_pkey; }
step m_done { }
step m_commit { COMMIT; }

session a
setup { SET idempotency.wait = '5min'; }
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
step a_other
{
  SELECT claimed,
    CASE WHEN claimed THEN idem_finish('other', deposit('a:other')) ELSE result END AS result
  FROM idem_claim('other');
}
step a_commit { COMMIT; }

session b
setup { SET idempotency.wait = '5min'; }
step b_claim { SELECT * FROM idem_claim('k'); }
step b_click
{
  SELECT claimed, CASE WHEN claimed THEN idem_finish('k', deposit('b')) ELSE result END AS result
  FROM idem_claim('k');
}
step b_setting_short { SET idempotency.wait = '20ms'; }
step b_zero { SELECT sqlstate_of($$SELECT idem_claim('k', wait => '0')$$); }
step b_lease { SELECT claimed FROM idem_lease('k'); }
step b_look { SELECT state, result FROM idem_lookup('k'); }
step b_purge { SELECT idem_purge(); }
step b_done { }
teardown { SELECT count(*) AS deposits, string_agg(who, ' ' ORDER BY who) AS who FROM deposits; }

permutation m_begin m_lock b_zero b_setting_short b_claim(*) b_lease(*) b_purge(*) b_look(*)
  b_done a_click m_commit

# A lock that keeps out only writers does not delay a lookup.
permutation a_click m_begin m_share b_look b_zero m_commit

# The sleeper finds its key in the new index or the new heap.
permutation a_click m_begin m_reindex b_zero b_click m_commit
permutation a_click m_begin m_cluster b_click m_commit

# Maintenance queues behind an open claim, whose transaction goes on. Newcomers queue last.
permutation a_begin a_claim m_rewrite b_zero b_click(m_rewrite) a_other a_finish a_commit m_done
  b_done
permutation a_begin a_fill a_claim m_rewrite b_click(m_rewrite) a_finish a_commit m_done b_done
