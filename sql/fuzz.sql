-- Generated requests and calls. For another series, change the number below.
\i sql/include/setup.sql
ALTER SEQUENCE seed RESTART 1;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text RETURN choices[1 + draw(cardinality(choices))];

-- Characters of one to four bytes, with controls and quotes.
CREATE FUNCTION any_text(characters int) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(chr(CASE draw(6) WHEN 0 THEN 128 + draw(1920) WHEN 1 THEN 2048 + draw(50000)
                                   WHEN 2 THEN 65536 + draw(1000000) ELSE 1 + draw(127) END), ''), '')
    FROM generate_series(1, characters)
$$;

-- Weights and scales on both sides of what numeric's short layout holds.
CREATE FUNCTION any_number() RETURNS numeric
    RETURN concat(pick('', '-'), pick('0', draw(10)::text, draw(10000000)::text), '.', repeat('0', draw(9)),
                  draw(100000), repeat('0', draw(9)), 'e', pick('', '-'),
                  pick('0', draw(70)::text, (240 + draw(30))::text, draw(16000)::text))::numeric;

CREATE FUNCTION any_document(depth int) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    CASE draw(CASE depth WHEN 0 THEN 4 ELSE 9 END)
    WHEN 0 THEN RETURN pick('null', 'true', 'false', '"secret"');
    WHEN 1 THEN RETURN to_jsonb(repeat(any_text(draw(6)), pick('1', '1', '1', '700')::int));
    WHEN 2, 3 THEN RETURN to_jsonb(any_number());
    WHEN 4, 5, 6 THEN
        RETURN (SELECT coalesce(jsonb_agg(any_document(depth - 1)), '[]') FROM generate_series(1, draw(5)));
    ELSE
        RETURN (SELECT coalesce(jsonb_object_agg(any_text(draw(4)), any_document(depth - 1)), '{}')
                FROM generate_series(1, draw(5)));
    END CASE;
END $$;

\i sql/include/canonical.sql
CREATE TABLE requests AS SELECT n::text AS key, any_document(n % 4) AS request FROM generate_series(1, 1000) AS n;
SELECT bool_and(once(key, request, result => request)) AS won FROM requests;
SELECT count(*) AS requests, count(*) FILTER (WHERE fingerprint = sha256(canonical(request))) AS as_documented,
       count(*) FILTER (WHERE (idem_claim(key, request::text::jsonb)).result::text = request::text) AS replayed
FROM requests JOIN idempotency.keys USING (key);

-- Arguments: mostly from a few good values, so that calls meet each other's keys.
CREATE FUNCTION any_name(most_bytes int) RETURNS text
    RETURN quote_nullable(CASE draw(16)
        WHEN 0 THEN pick(NULL, '')
        WHEN 1 THEN any_text(draw(20))
        WHEN 2 THEN noise(most_bytes - 4) || any_text(draw(4))
        ELSE pick('1', '1', '2') END) || '::text';

CREATE FUNCTION any_key() RETURNS text
    RETURN CASE draw(12)
        WHEN 0 THEN pick('1', '2', '0', '9223372036854775807', '(-9223372036854775808)', 'NULL') || '::bigint'
        WHEN 1 THEN quote_nullable(pick(NULL, md5(draw(3)::text))) || '::uuid'
        ELSE any_name(1024) END;

CREATE FUNCTION any_interval() RETURNS text
    RETURN quote_nullable(CASE draw(8)
        WHEN 0 THEN format('%s months %s days %s', pick('0', '1', '-1', '119999', '2147483646', '-2147483647'),
                           pick('0', '31', '-31', '3652424', '2147483646', '-2147483647'),
                           pick('0 us', '1 us', '-1 us', '2000000000 hours', '-2000000000 hours'))
        WHEN 1 THEN pick(NULL, '0', pick('', '-') || CASE WHEN current_setting('server_version_num')::int >= 170000
                                                          THEN 'infinity' ELSE '178000000 years' END)
        ELSE pick('1 us', '1 hour') END);

CREATE FUNCTION any_call(key text, scope text) RETURNS text
    RETURN format(pick(
        'idem_claim(%1$s, %3$L, %2$s, %4$s, %5$s)', 'idem_claim(%1$s, NULL, %2$s)',
        'idem_lease(%1$s, %3$L, %2$s, %4$s, %5$s, %7$s)', 'idem_lease(%1$s, NULL, %2$s, duration => %5$s)',
        'idem_finish(%1$s, %3$L, %2$s, %6$s)', 'idem_fail(%1$s, %3$L, %2$s, %6$s)', 'idem_finish(%1$s)',
        'idem_renew(%1$s, %6$s, %2$s, %5$s)', 'idem_release(%1$s, %6$s, %2$s)', 'idem_lookup(%1$s, %2$s)',
        'idem_forget(%1$s, %2$s)', 'idem_forget(%1$s, %2$s)', 'idem_purge(%8$s)', 'idem_current_key()'),
        key, scope, CASE draw(3) WHEN 0 THEN any_document(1) END, any_interval(), any_interval(),
        pick('NULL', 'gen_random_uuid()',
             format('(SELECT token FROM idempotency.leases WHERE key = %s::text AND scope = %s)', key, scope)),
        pick('true', 'true', 'false', 'NULL'), pick('NULL', '0', '1', '-1', '9223372036854775807'));

CREATE TABLE outcomes (call text, outcome text);
DO $$
DECLARE
    key text;
    scope text;
    call text;
    outcome text;
    to_finish text[];
BEGIN
    SET synchronous_commit = off;
    FOR transaction IN 1..600 LOOP
        to_finish := '{}';
        FOR step IN 0..draw(9) LOOP
            key := any_key();
            scope := any_name(512);
            call := any_call(key, scope);
            outcome := try('SELECT * FROM ' || call);
            INSERT INTO outcomes VALUES (call, regexp_replace(outcome, '^\(.*', 'success'));
            IF call LIKE 'idem_claim%' AND outcome LIKE '(t,%' THEN
                to_finish := to_finish || format('SELECT idem_finish(%s, NULL, %s)', key, scope);
            END IF;
        END LOOP;
        PERFORM try(statement) FROM unnest(to_finish) AS statement;
        COMMIT;
    END LOOP;
END $$;

-- Only documented SQLSTATEs, each with a hint, and every function succeeds at times.
SELECT outcome FROM outcomes GROUP BY outcome ORDER BY outcome COLLATE "C";
SELECT string_agg(DISTINCT split_part(call, '(', 1) COLLATE "C", ' ') AS succeeded
FROM outcomes WHERE outcome = 'success';

\i sql/include/teardown.sql
