-- What the keys of every-state.sql must still do, after a restore or a pg_upgrade.
SET search_path = public;
\pset format unaligned
\pset tuples_only on
\pset null NULL

CREATE FUNCTION pg_temp.retry(c calls, request jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer idempotency.claim_result;
BEGIN
    answer := idem_claim(c.key, request, c.scope);
    IF answer.claimed THEN
        PERFORM idem_finish(c.key, '"ran again"', c.scope);
        RETURN 'runs';
    END IF;
    RETURN concat(CASE WHEN answer.failed THEN 'fails with ' ELSE 'replays ' END,
                  CASE WHEN length(answer.result::text) > 100 THEN md5(answer.result::text)
                       ELSE coalesce(answer.result::text, 'NULL') END);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;

\echo -- Fingerprints
SELECT key, scope, encode(fingerprint, 'hex') FROM idempotency.keys WHERE key <> 'expired' ORDER BY key, scope;

\echo -- The state, whether it expires, a retry, and a retry with another request
SELECT key, scope, state, expires_at IS NOT NULL, pg_temp.retry(c, request), pg_temp.retry(c, '"another"')
FROM calls AS c LEFT JOIN idem_lookup(key, scope) ON true ORDER BY key COLLATE "C", scope COLLATE "C";

\echo -- Leases, their attempts, and whether the token is the one handed out
SELECT key, state, attempt, l.token = c.token
FROM idempotency.leases AS l JOIN calls AS c USING (key, scope) ORDER BY key;

\echo -- Tokens renew, release and finish, and a lease keeps its ttl
SELECT idem_renew(key, token, scope) > now() FROM calls WHERE key = 'leased';
SELECT idem_release(key, token, scope) FROM calls WHERE key = 'taken over';
SELECT idem_finish(key, '"late"', scope, token) FROM calls WHERE key IN ('leased', 'leased with a ttl', 'unknown');
SELECT key, pg_temp.retry(c, request), round(extract(epoch FROM expires_at - now()) / 86400)
FROM calls AS c, idem_lookup(key, scope) WHERE token IS NOT NULL ORDER BY key COLLATE "C";
