-- Stores a key in every state, and what an application would remember of each.
-- sql/include/dump-1.0.sql is a pg_dump of the result; replay.sql checks either.
CREATE EXTENSION idempotency SCHEMA public;

CREATE TABLE calls (key text, scope text, request jsonb, token uuid);
INSERT INTO calls VALUES
    ('finished', 'alice', '{"amount": 100.50, "to": ["bob", null, true], "": {}}'),
    ('finished', 'bob', U&'"caf\00E9 \+01F600"'),
    ('no request', '', NULL),
    ('json null', '', 'null'),
    ('large', '', '[1e300, -0.00005]'),
    ('failed', 'alice', '[1]'),
    ('expiring', 'alice', '1'),
    ('expired', 'alice', '2'),
    ('leased', 'alice', '3'),
    ('leased with a ttl', '', '4'),
    ('taken over', 'alice', '5'),
    ('unknown', 'alice', '6'),
    ('finished lease', 'alice', '7');

DO $$
DECLARE
    c calls;
BEGIN
    FOR c IN SELECT * FROM calls LOOP
        IF c.key ~ 'lease|taken|unknown' THEN
            IF c.key = 'taken over' THEN
                PERFORM idem_lease(c.key, c.request, c.scope, duration => '1 us');
                COMMIT;
            END IF;
            c.token := (idem_lease(c.key, c.request, c.scope,
                CASE c.key WHEN 'leased with a ttl' THEN interval '3 days' END,
                CASE c.key WHEN 'unknown' THEN interval '1 us' ELSE '1000 years' END,
                retry_unknown => true)).token;
            UPDATE calls SET token = c.token WHERE key = c.key;
            COMMIT;
            CONTINUE WHEN c.key <> 'finished lease';
        ELSE
            PERFORM idem_claim(c.key, c.request, c.scope,
                CASE c.key WHEN 'expiring' THEN interval '1000 years' WHEN 'expired' THEN '1 us' END);
        END IF;

        IF c.key = 'failed' THEN
            PERFORM idem_fail(c.key, '"no funds"', c.scope);
        ELSE
            PERFORM idem_finish(c.key, CASE c.key
                WHEN 'no request' THEN NULL
                WHEN 'json null' THEN 'null'
                -- Too large to stay in the row.
                WHEN 'large' THEN (SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 150) AS i)
                ELSE jsonb_build_object('order', c.scope || ' ' || c.key) END, c.scope, c.token);
        END IF;
        COMMIT;
    END LOOP;
END $$;
