\set ECHO none
-- Opens each test. Whatever the test creates goes into the schema "regress".
\set VERBOSITY sqlstate
\set SHOW_CONTEXT never
\pset format unaligned
\pset footer off
\pset null NULL

CREATE EXTENSION idempotency SCHEMA public;
CREATE SCHEMA regress;
GRANT ALL ON SCHEMA regress TO PUBLIC;
SET search_path = regress, public;

-- The statement's first row or its SQLSTATE. Holds each error to the rules that
-- it has a hint and quotes no document; the tests' documents say "secret".
CREATE FUNCTION try(statement text, with_detail boolean = false) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    answer record;
    detail text;
    hint text;
BEGIN
    EXECUTE statement INTO answer;
    RETURN answer::text;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN concat_ws(' ', SQLSTATE,
        CASE WHEN with_detail THEN detail END,
        CASE WHEN hint = '' THEN 'WITHOUT A HINT: ' || SQLERRM END,
        CASE WHEN SQLERRM || detail || hint LIKE '%secret%' THEN 'QUOTING A DOCUMENT' END);
END $$;

-- Claims and finishes a key. Returns whether it was won.
CREATE FUNCTION once(key text, request jsonb = NULL, scope text = '',
                     ttl interval = NULL, result jsonb = NULL) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (idem_claim(key, request, scope, ttl)).claimed THEN
        RETURN false;
    END IF;
    PERFORM idem_finish(key, result, scope);
    RETURN true;
END $$;

CREATE FUNCTION state(key text, scope text = '') RETURNS text LANGUAGE sql AS $$
    SELECT coalesce((SELECT state FROM idem_lookup(key, scope)), 'absent')
$$;

CREATE FUNCTION key_locks() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'
$$;

-- A transaction holds 16 keys by their locks, and any more by uncommitted rows.
CREATE PROCEDURE spend_locks(locks int = 16) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM idem_lease(gen_random_uuid(), scope => 'filler') FROM generate_series(1, locks);
END $$;

CREATE TABLE deposits (id int GENERATED ALWAYS AS IDENTITY, amount int CHECK (amount > 0));
CREATE FUNCTION deposit(amount int) RETURNS jsonb LANGUAGE sql AS $$
    INSERT INTO deposits (amount) VALUES (amount) RETURNING jsonb_build_object('paid', amount)
$$;

-- 0 to n - 1. Unlike random(), the series is the same in every server version.
CREATE SEQUENCE seed;
CREATE FUNCTION draw(n int) RETURNS int LANGUAGE sql AS $$
    SELECT ('x' || encode(substr(sha256(int8send(nextval('seed'))), 1, 3), 'hex'))::bit(24)::int % n
$$;

-- Text that does not compress.
CREATE FUNCTION noise(bytes int) RETURNS text LANGUAGE sql AS $$
    SELECT left(string_agg(left(encode(sha256(int4send(bytes + i)), 'base64'), 40), ''), bytes)
    FROM generate_series(0, bytes / 40) AS i
$$;

-- The background purge finds the table by name and passes over it when locked.
-- This commits, and begins a transaction, with no gap in which it could run.
\set commit_unpurged 'ALTER TABLE idempotency.keys RENAME TO hidden \\; COMMIT \\; BEGIN \\; ALTER TABLE idempotency.hidden RENAME TO keys'
\set ECHO all
