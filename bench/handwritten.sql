-- The two usual ways to keep idempotency keys in PL/pgSQL, written for speed: the
-- same table layout, named result types, and simple expressions wherever
-- PL/pgSQL can skip the executor. They hash the request's text, so 1.0 is not 1,
-- and they neither bound the wait nor notice a claim that is never finished.

CREATE TABLE lock_keys (
    created_at  timestamptz NOT NULL,
    failed      boolean,
    key         text COLLATE "C",
    scope       text COLLATE "C",
    fingerprint bytea,
    result      jsonb,
    PRIMARY KEY (key, scope)
);
CREATE TABLE upsert_keys (LIKE lock_keys INCLUDING ALL);
CREATE TABLE unread_keys (LIKE lock_keys INCLUDING ALL);

CREATE TYPE handwritten_claim AS (claimed boolean, result jsonb, failed boolean);

-- Advisory lock, SELECT, INSERT.
CREATE FUNCTION lock_claim(k text, request jsonb, s text) RETURNS handwritten_claim
LANGUAGE plpgsql AS $$
DECLARE
    stored bytea;
    answer jsonb;
    refused boolean;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended(s, hashtextextended(k, 0))) THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(s, hashtextextended(k, 0)));
    END IF;
    SELECT fingerprint, result, failed INTO stored, answer, refused
    FROM lock_keys WHERE key = k AND scope = s;
    IF NOT FOUND THEN
        RETURN (true, NULL::jsonb, false)::handwritten_claim;
    ELSIF stored <> sha256(textsend(request::text)) THEN
        RAISE 'the key was used with a different request';
    END IF;
    RETURN (false, answer, refused)::handwritten_claim;
END
$$;

CREATE FUNCTION lock_finish(k text, answer jsonb, s text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO lock_keys VALUES (now(), false, k, s, sha256(textsend(request::text)), answer);
    RETURN answer;
END
$$;

-- INSERT ON CONFLICT, UPDATE.
CREATE FUNCTION upsert_claim(k text, request jsonb, s text) RETURNS handwritten_claim
LANGUAGE plpgsql AS $$
DECLARE
    digest bytea := sha256(textsend(request::text));
    stored bytea;
    answer jsonb;
    refused boolean;
BEGIN
    INSERT INTO upsert_keys VALUES (now(), NULL, k, s, digest) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN (true, NULL::jsonb, false)::handwritten_claim;
    END IF;
    SELECT fingerprint, result, failed INTO stored, answer, refused
    FROM upsert_keys WHERE key = k AND scope = s;
    IF stored <> digest THEN
        RAISE 'the key was used with a different request';
    END IF;
    RETURN (false, answer, refused)::handwritten_claim;
END
$$;

CREATE FUNCTION upsert_finish(k text, answer jsonb, s text) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE upsert_keys SET failed = false, result = answer WHERE key = k AND scope = s;
    RETURN answer;
END
$$;

-- The same compression as idempotency.keys.
DO $$
BEGIN
    ALTER TABLE lock_keys ALTER result SET COMPRESSION lz4;
    ALTER TABLE upsert_keys ALTER result SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
END
$$;
