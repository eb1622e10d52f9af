-- Large, deep and toasted requests and results.
\i sql/include/setup.sql

-- Offers a document as a request and as a result. A refusal leaves the claim open.
CREATE FUNCTION offer(document jsonb, OUT as_request text, OUT as_result text)
LANGUAGE plpgsql AS $$
DECLARE
    key text := gen_random_uuid();
BEGIN
    BEGIN
        as_request := CASE WHEN once(key, document) THEN 'taken' END;
    EXCEPTION WHEN program_limit_exceeded THEN
        GET STACKED DIAGNOSTICS as_request = PG_EXCEPTION_DETAIL;
    END;
    PERFORM idem_claim(key, scope => 'result');
    BEGIN
        PERFORM idem_finish(key, document);
        as_result := CASE WHEN (idem_claim(key, scope => 'result')).result = document THEN 'replayed' END;
    EXCEPTION WHEN program_limit_exceeded THEN
        GET STACKED DIAGNOSTICS as_result = PG_EXCEPTION_DETAIL;
        PERFORM idem_fail(key);
    END;
END $$;

-- Depth, not the number of containers.
SELECT opening, levels, o.*
FROM (VALUES ('[', ']'), ('{"a":', '}')) AS v (opening, closing), unnest('{1000, 1001, 3000}'::int[]) AS levels,
     offer((repeat(opening, levels) || '1' || repeat(closing, levels))::jsonb) AS o
ORDER BY opening, levels;
SELECT * FROM offer(('[' || repeat('[],', 100000) || '[]]')::jsonb);

-- Numbers that are small to store and huge to print.
SELECT number, copies, o.*
FROM (VALUES ('1e100000', 1), ('-9e131071', 1), ('1e100000', 671), ('1e100000', 672),
             ('1e-16383', 4096), ('0e-16383', 4097)) AS v (number, copies),
     offer(('[' || repeat(number || ',', copies) || 'null]')::jsonb) AS o;

-- 64 MiB, and a byte more. A string takes 12 bytes more as jsonb.
SELECT * FROM offer(to_jsonb(repeat('x', 64 * 1024 * 1024 - 12)));
SELECT * FROM offer(to_jsonb(repeat('x', 64 * 1024 * 1024 - 11)));

-- Compression does not hide the size, and every function has the limit.
CREATE TABLE big AS SELECT to_jsonb(repeat('secret', 11200000)) AS document;
SELECT pg_column_size(document) < 1000000 AS compressed FROM big;
SELECT token FROM idem_lease('leased') \gset
SELECT try($$SELECT idem_claim('a', document) FROM big$$) AS claim,
       try($$SELECT idem_lease('a', document) FROM big$$) AS lease,
       try($$SELECT idem_fail('a', document) FROM big, idem_claim('a')$$) AS fail,
       try(format($$SELECT idem_finish('leased', document, token => %L) FROM big$$, :'token')) AS finish;

-- Arguments that are compressed, out of line or short are read as their values.
CREATE TABLE stored (key text, scope text, document jsonb, padding text) WITH (toast_tuple_target = 128);
ALTER TABLE stored ALTER padding SET STORAGE PLAIN;
CREATE VIEW plain (key, scope, document) AS VALUES
    (repeat('k', 1024), repeat('s', 512), to_jsonb(repeat('d', 20000))),
    (noise(1024), noise(512), to_jsonb(noise(200000))),
    ('k', 's', '1');
INSERT INTO stored SELECT *, noise(3000) FROM plain;
SELECT pg_column_size(key) < 1024 AS small, idem_finish(key, document, scope) = document AS finished
FROM stored, idem_claim(key, document, scope);

-- The stored result is a copy, which outlives its source and a rewrite.
DROP TABLE stored;
TRUNCATE big;
DELETE FROM idempotency.keys WHERE scope IN ('', 'result');
VACUUM FULL idempotency.keys;
SELECT c.claimed, c.result = document AS claim, e.result = document AS lease, l.result = document AS lookup
FROM plain, idem_claim(key, document, scope) c, idem_lease(key, document, scope) e, idem_lookup(key, scope) l;

-- A rewrite can orphan the TOAST data of rows that another session still saw, so start anew.
TRUNCATE idempotency.keys;
SELECT bool_and(once(key, document, scope, result => document)) FROM plain;

-- A replayed result outlives its row, and forgetting leaves no TOAST data.
SELECT idem_forget(key, scope), result = document AS intact FROM plain, idem_claim(key, document, scope);
SELECT reltoastrelid::regclass AS toast FROM pg_class WHERE oid = 'idempotency.keys'::regclass \gset
SELECT count(*) FROM :toast;

-- A wide row through the updates of a row-held claim and of a lease.
BEGIN;
CALL spend_locks();
SELECT bool_and(once(key, document, scope, result => document)) FROM plain;
COMMIT;
CREATE TABLE held AS SELECT plain.*, token FROM plain, idem_lease(key, document, noise(511));
SELECT bool_and(idem_finish(key, document, noise(511), token) = document) FROM held;
SELECT count(*) FROM plain JOIN idempotency.keys USING (key) WHERE result = document;

\i sql/include/teardown.sql
