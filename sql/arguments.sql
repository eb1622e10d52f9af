-- Key types, and the checks on each argument and setting.
\i sql/include/setup.sql

-- Every type of key stands for its text form.
CREATE DOMAIN order_id AS uuid;
CREATE DOMAIN event_id AS int;
\set id 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'
SELECT idem_finish(42, '"integer"') FROM idem_claim(42::smallint);
SELECT idem_finish(lower(:'id'), '"uuid"') FROM idem_claim(:'id'::uuid);
SELECT key, try(format('SELECT * FROM idem_claim(%s)', key)) AS claim,
       try(format('SELECT state FROM idem_lookup(scope => '''', key => %s)', key)) AS lookup
FROM unnest(ARRAY['42', '42::bigint', '42::event_id', '''42''', '''42''::varchar(9)',
                  quote_literal(:'id') || '::uuid', quote_literal(:'id') || '::order_id']) AS key;
SELECT idem_fail('-9223372036854775808') FROM idem_claim((-9223372036854775808)::bigint);
SELECT token FROM idem_lease(7) \gset
SELECT idem_renew(7, :'token') > now(), idem_release(7::bigint, :'token'), idem_forget(42),
       idem_forget(:'id'::uuid);

-- Keys and scopes are compared byte for byte.
CREATE TABLE spellings AS
SELECT unnest(ARRAY['k', 'K', 'k ', ' k', ' ', '042', U&'\00E9', U&'e\0301', '%', '''', '\', '%s%n']) AS s;
SELECT bool_and(once(s)) AS keys, bool_and(once('k', scope => s)) AS scopes FROM spellings;
SELECT bool_or(once(s)) AS keys, bool_or(once('k', scope => s)) AS scopes FROM spellings;
SELECT try($$SELECT idem_claim('%s%n', '1')$$, true);

-- Each function checks its key and its scope.
CREATE TABLE calls AS SELECT unnest(ARRAY[
    'idem_claim(%s, scope => %s)', 'idem_finish(%s, scope => %s)', 'idem_fail(%s, scope => %s)',
    'idem_lookup(%s, %s)', 'idem_lease(%s, scope => %s)', 'idem_forget(%s, %s)',
    'idem_renew(%s, gen_random_uuid(), %s)', 'idem_release(%s, gen_random_uuid(), %s)']) AS call;
CREATE FUNCTION try_call(call text, key text, scope text = $$''$$) RETURNS text
    RETURN try('SELECT ' || format(call, key, scope));
SELECT split_part(call, '(', 1) AS function,
       try_call(call, 'NULL') AS null_key, try_call(call, 'NULL::uuid') AS null_uuid,
       try_call(call, 'NULL::int') AS null_int, try_call(call, $$''$$) AS empty_key,
       try_call(call, 'noise(1025)') AS long_key, try_call(call, '1', 'noise(513)') AS long_scope,
       try_call(call, '1', 'NULL') AS null_scope
FROM calls;

-- The longest key and scope fit in the index. The limits count bytes.
SELECT once(noise(1024), scope => noise(512)), once(noise(1024), scope => noise(512));
\set euros 'repeat(U&''\\20AC'', 341)'
SELECT once(:euros || 'a'), once(:euros || 'a'), once('k', scope => repeat(U&'\+01F600', 128));
SELECT once(:euros || 'ab');
SELECT once('k', scope => repeat(U&'\+01F600', 128) || 'a');

-- Intervals.
SELECT span,
       try(format('SELECT once(%L, ttl => %1$L)', span)) AS ttl,
       try(format('SELECT claimed FROM idem_lease(%L, NULL, ''lease'', duration => %1$L)', span)) AS duration,
       try(format('SELECT claimed FROM idem_claim(''k'', wait => %L)', span)) AS wait
FROM unnest(ARRAY['0', '-1 us', '-1 day', '1 day -48 hours', '1 us', '1 mon -1 day', '10000 years',
                  '10001 years', '-178000000 years', '2147483647 days', '2000000000 hours']) AS span;
SELECT call, try('SELECT ' || call) FROM unnest(ARRAY[
    'idem_lease(1, duration => NULL)', 'idem_lease(1, retry_unknown => NULL)',
    'idem_lease(1, ttl => ''0'')', 'idem_renew(1, NULL)', 'idem_release(1, NULL)',
    'idem_renew(1, gen_random_uuid(), duration => NULL)',
    'idem_renew(1, gen_random_uuid(), duration => ''0'')', 'idem_purge(-1)']) AS call;

-- Settings.
SELECT name, setting, unit, context FROM pg_settings WHERE name LIKE 'idempotency.%' ORDER BY name;
SET idempotency.wait = '1.5s';
SET idempotency.wait = -1;
SET idempotency.wait = 'soon';
SHOW idempotency.wait;
SET idempotency.wait = 0;
SET idempotency.ttl = '7 days';
SELECT value, try(format('SELECT set_config(''idempotency.ttl'', %L, false)', value))
FROM unnest(ARRAY['30', '1.5', '0', '-1 day', 'never', 'infinity', '10001 years']) AS value;
SHOW idempotency.ttl;

-- An aggregate calls its final function with the key typed as a domain.
CREATE DOMAIN id AS bigint;
CREATE FUNCTION same(id, jsonb, text, uuid) RETURNS id LANGUAGE sql AS 'SELECT $1';
CREATE AGGREGATE finishing(jsonb, text, uuid)
    (sfunc = same, stype = id, initcond = '42', finalfunc = idem_finish, finalfunc_extra);
SELECT try('SELECT finishing(NULL, NULL, NULL)', true);

-- A token passed in the place of the scope is not shown.
SELECT try($$SELECT idem_finish('k', '1', '00000000-0000-4000-8000-000000000000')$$, true);

\i sql/include/teardown.sql
