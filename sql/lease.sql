-- The transitions of a lease, and its token.
\i sql/include/setup.sql

-- What each call with this token would do, rolled back.
CREATE FUNCTION with_token(key text, token uuid, scope text = '') RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    call text;
    answers text[];
BEGIN
    FOREACH call IN ARRAY '{idem_renew, idem_release, idem_finish, idem_fail}'::text[] LOOP
        BEGIN
            answers := answers || try(format('SELECT true FROM %s(%L, token => %L, scope => %L)',
                                             call, key, token, scope));
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
        END;
    END LOOP;
    RETURN answers;
END $$;
CREATE VIEW refusals AS
SELECT call, try(format('SELECT ' || call, '"secret"')) AS same_request,
       try(format('SELECT ' || call, '"other secret"')) AS other_request
FROM unnest(ARRAY[$$idem_claim('a', %L)$$, $$idem_lease('a', %L)$$]) AS call;

-- A live lease refuses at once, whatever the wait. The request is checked first.
SET idempotency.wait = '1h';
SELECT * FROM idem_lease('a', '"secret"', duration => '1 hour') \gset
SELECT :'claimed' AS claimed, :'failed' AS failed, :attempt AS attempt, :{?result} AS has_result,
       key_locks();
SELECT state, result, expires_at FROM idem_lookup('a');
SELECT * FROM refusals;
SELECT try($$SELECT idem_lease('a', '"secret"', retry_unknown => true)$$) AS take_over,
       try($$SELECT idem_forget('a')$$) AS forget, try($$SELECT idem_finish('a')$$) AS no_token;

-- The token works for its own key and scope only.
SELECT with_token('a', :'token') AS own, with_token('a', gen_random_uuid()) AS other_token,
       with_token('b', :'token') AS other_key, with_token('a', :'token', 's') AS other_scope;

-- Renewing sets the deadline from now, later or sooner.
SELECT idem_renew('a', :'token', duration => '2 hours') AS deadline \gset
SELECT deadline = :'deadline' AS stored, round(extract(epoch FROM deadline - now()) / 3600) AS hours
FROM idempotency.leases;
SELECT idem_renew('a', :'token') BETWEEN now() + '30 s' AND clock_timestamp() + '30 s' AS by_default;
SELECT idem_renew('a', :'token', duration => '1 us') IS NOT NULL AS renewed;

-- It has run out. The holder may still do anything, and others nothing.
SELECT state('a'), with_token('a', :'token');
SELECT * FROM refusals;
SELECT try($$SELECT idem_lease('a', '"other secret"', retry_unknown => true)$$);
SELECT idem_renew('a', :'token', duration => '1 hour') > now() AS renewed, state('a');
SELECT idem_renew('a', :'token', duration => '1 us') IS NOT NULL AS renewed;

-- A takeover that rolls back changes nothing. One that commits fences the holder off.
\set take_over 'idem_lease(''a'', ''"secret"'', duration => ''1 hour'', retry_unknown => true)'
BEGIN;
SELECT claimed, attempt FROM :take_over;
ROLLBACK;
SELECT with_token('a', :'token');
SELECT * FROM :take_over \gset second_
SELECT :second_attempt AS attempt, state('a'), with_token('a', :'token') AS first,
       with_token('a', :'second_token') AS second;
BEGIN;
SELECT idem_finish('a', deposit(1), token => :'token');
COMMIT;

-- Releasing a later attempt leaves the key unknown, with a token for the operator.
SELECT idem_release('a', :'second_token'), state('a');
SELECT with_token('a', :'second_token') AS second, with_token('a', token) AS operator, attempt
FROM idempotency.leases;
SELECT * FROM refusals;

-- A finish commits with the holder's writes. If it rolls back, the lease stands.
SELECT * FROM :take_over \gset third_
BEGIN;
SELECT idem_finish('a', deposit(2), token => :'third_token');
ROLLBACK;
SELECT :third_attempt AS attempt, state('a');
SELECT idem_finish('a', deposit(3), token => :'third_token');
SELECT with_token('a', :'third_token'), array_agg(amount) AS deposits FROM deposits;
SELECT * FROM refusals;
SELECT * FROM :take_over;

-- Failing, late. With a token, a NULL scope is the empty one.
SELECT token FROM idem_lease('b', scope => 's', duration => '1 us') \gset
SELECT idem_fail('b', '"declined"', token => :'token');
SELECT idem_fail('b', '"declined"', 's', :'token');
SELECT *, with_token('b', :'token', 's') FROM idem_lease('b', scope => 's');

-- Releasing the first attempt frees the key, for any request. So does forgetting.
SELECT token FROM idem_lease('c', '1') \gset
SELECT idem_release('c', :'token'), state('c'), with_token('c', :'token');
SELECT claimed, attempt, token <> :'token' AS new_token FROM idem_lease('c', '2', duration => '1 us');
SELECT token FROM idempotency.leases \gset
SELECT idem_forget('c'), with_token('c', :'token'), once('c', '3'), with_token('c', :'token');

-- In its own transaction a lease can be renewed or released, but not finished.
BEGIN;
SELECT token FROM idem_lease('d', duration => '1 hour') \gset
SELECT with_token('d', :'token'), try($$SELECT idem_claim('d')$$) AS claim,
       try($$SELECT idem_lease('d')$$) AS lease;
SELECT idem_renew('d', :'token') > now() AS renewed, with_token('d', :'token');
SELECT idem_release('d', :'token'), once('d');
COMMIT;
SELECT claimed FROM idem_lease('e', duration => '1 us');
SELECT idem_finish('e', token => token) FROM idem_lease('e', retry_unknown => true);

-- Renewing in the finishing transaction does not make the lease its own.
SELECT idem_renew('e', token) > now() AS renewed, idem_finish('e', '1', token => token)
FROM idempotency.leases;

-- A lease that was rolled back never was, and an open claim is no lease.
BEGIN;
SAVEPOINT s;
SELECT token FROM idem_lease('f') \gset
ROLLBACK TO s;
SELECT state('f'), key_locks(), claimed FROM idem_claim('f');
SELECT with_token('f', :'token'), try($$SELECT idem_lease('f')$$);
SELECT idem_finish('f');
COMMIT;

-- Its synchronous commit leaves the session's setting as it was.
SET synchronous_commit = off;
SELECT claimed, attempt FROM idem_lease('g', retry_unknown => true);
SHOW synchronous_commit;
SELECT deadline BETWEEN created_at + '30 s' AND now() + '30 s' AS by_default FROM idempotency.leases;

\i sql/include/teardown.sql
