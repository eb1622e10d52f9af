\echo Use "CREATE EXTENSION idempotency" to load this file. \quit

-- This script runs as a superuser even when the database's owner starts it, so
-- every name that it reads is qualified.

CREATE SCHEMA idempotency AUTHORIZATION pg_database_owner;
COMMENT ON SCHEMA idempotency IS
    'idempotency keys; USAGE on this schema admits a role to the idem_ functions';

CREATE TYPE idempotency.lease AS (
    deadline pg_catalog.timestamptz,
    token    pg_catalog.uuid,
    attempt  pg_catalog.int4,
    ttl      pg_catalog.interval
);

-- Eight columns, because a ninth would widen the header of every row. The order
-- wastes no padding. src/table.c checks this definition before it is used.
CREATE TABLE idempotency.keys (
    created_at  pg_catalog.timestamptz NOT NULL,
    expires_at  pg_catalog.timestamptz,
    failed      pg_catalog.bool,
    key         pg_catalog.text COLLATE pg_catalog."C" NOT NULL,
    scope       pg_catalog.text COLLATE pg_catalog."C" NOT NULL,
    fingerprint pg_catalog.bytea,
    result      pg_catalog.jsonb,
    lease       idempotency.lease,
    -- The key comes first because it nearly always settles a comparison.
    PRIMARY KEY (key, scope)
) USING heap WITH (vacuum_truncate = off); -- truncation would stall claims

DO $do$
BEGIN
    -- Citus colocates only columns of one collation, and runs this script on each
    -- node that joins a cluster.
    PERFORM FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'citus';
    IF FOUND THEN
        ALTER TABLE idempotency.keys ALTER scope TYPE pg_catalog.text;
        -- Read by src/citus.c: on a worker, this table must never hold keys itself.
        IF pg_catalog.starts_with(pg_catalog.current_setting('application_name'), 'citus_internal') THEN
            CREATE TYPE idempotency.citus_worker AS ();
        END IF;
    END IF;

    -- lz4, where the server has it, stores a large result many times faster than pglz.
    BEGIN
        ALTER TABLE idempotency.keys ALTER result SET COMPRESSION lz4;
    EXCEPTION WHEN feature_not_supported THEN
    END;
END
$do$;

-- Partial, so that a key with no ttl and no lease is in neither.
CREATE INDEX keys_expiry ON idempotency.keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX keys_leased ON idempotency.keys (created_at) WHERE lease IS DISTINCT FROM NULL;

COMMENT ON TABLE idempotency.keys IS 'one row for each key; written by the idem_ functions';
COMMENT ON COLUMN idempotency.keys.failed IS 'NULL until the key has an outcome';
COMMENT ON COLUMN idempotency.keys.fingerprint IS 'SHA-256 of the request; NULL for none';

SELECT pg_catalog.pg_extension_config_dump('idempotency.keys', '');

-- Named row types cost less for each call than OUT arguments.
CREATE TYPE idempotency.claim_result AS (
    claimed pg_catalog.bool,
    result  pg_catalog.jsonb,
    failed  pg_catalog.bool
);

CREATE TYPE idempotency.lease_result AS (
    claimed pg_catalog.bool,
    result  pg_catalog.jsonb,
    failed  pg_catalog.bool,
    token   pg_catalog.uuid,
    attempt pg_catalog.int4
);

CREATE TYPE idempotency.lookup_result AS (
    state      pg_catalog.text,
    result     pg_catalog.jsonb,
    created_at pg_catalog.timestamptz,
    expires_at pg_catalog.timestamptz
);

-- Each function that takes a key exists for text, uuid and bigint. None is
-- STRICT: a NULL key must raise, not skip the protection.
DO $do$
DECLARE
    f pg_catalog.record;
BEGIN
    FOR f IN
        SELECT *
        FROM (VALUES ('text'), ('uuid'), ('int8')) AS k (key_type), (VALUES
            ('idem_claim',
             $$request pg_catalog.jsonb = NULL, scope pg_catalog.text = '',
               ttl pg_catalog.interval = NULL, wait pg_catalog.interval = NULL$$,
             'idempotency.claim_result',
             'win the key for this transaction, or get its stored outcome'),
            ('idem_finish',
             $$result pg_catalog.jsonb = NULL, scope pg_catalog.text = NULL,
               token pg_catalog.uuid = NULL$$,
             'pg_catalog.jsonb',
             'store the result of a claim or a lease'),
            ('idem_fail',
             $$error pg_catalog.jsonb = NULL, scope pg_catalog.text = NULL,
               token pg_catalog.uuid = NULL$$,
             'pg_catalog.jsonb',
             'store a final failure for a claim or a lease'),
            ('idem_lookup',
             $$scope pg_catalog.text = ''$$,
             'SETOF idempotency.lookup_result ROWS 1',
             'report what happened to a key, without claiming it'),
            ('idem_lease',
             $$request pg_catalog.jsonb = NULL, scope pg_catalog.text = '',
               ttl pg_catalog.interval = NULL, duration pg_catalog.interval = '30 s',
               retry_unknown pg_catalog.bool = false$$,
             'idempotency.lease_result',
             'take the key for an effect outside the database, or get its stored outcome'),
            ('idem_renew',
             $$token pg_catalog.uuid, scope pg_catalog.text = '',
               duration pg_catalog.interval = '30 s'$$,
             'pg_catalog.timestamptz',
             'move the deadline of a lease'),
            ('idem_release',
             $$token pg_catalog.uuid, scope pg_catalog.text = ''$$,
             'pg_catalog.bool',
             'give up a lease whose attempt had no effect'),
            ('idem_forget',
             $$scope pg_catalog.text = ''$$,
             'pg_catalog.bool',
             'remove a key, so that its work can run again')
        ) AS d (name, arguments, result, comment)
    LOOP
        EXECUTE pg_catalog.format(
            $$CREATE FUNCTION %1$I(key pg_catalog.%2$I, %3$s) RETURNS %4$s
              LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', '%1$s_%2$s'$$,
            f.name, f.key_type, f.arguments, f.result);
        EXECUTE pg_catalog.format(
            'COMMENT ON FUNCTION %I(key pg_catalog.%I, %s) IS %L',
            f.name, f.key_type,
            pg_catalog.regexp_replace(f.arguments, ' = [^,]+', '', 'g'), f.comment);
    END LOOP;
END
$do$;

CREATE FUNCTION idem_purge(max_rows pg_catalog.int8 = NULL) RETURNS pg_catalog.int8
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_purge(pg_catalog.int8) IS 'remove expired keys now';

CREATE FUNCTION idem_guard() RETURNS pg_catalog.trigger
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_guard() IS 'trigger that refuses a write made without a claim';

CREATE FUNCTION idem_current_key() RETURNS pg_catalog.text
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_current_key() IS 'the key that this transaction last won';

-- Only DDL. src/citus.c judges the outcome, however it came about.
CREATE FUNCTION idem_distribute(colocate_with pg_catalog.regclass = NULL)
    RETURNS pg_catalog.bool
    LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
    SET client_min_messages = warning -- Citus would suggest a step that is taken here
AS $$
DECLARE
    keys CONSTANT regclass := 'idempotency.keys';
    is_new bool;
    leases text;
    role record;
    failure text;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be superuser to distribute idempotency keys',
            HINT = 'Call it as a superuser, on the coordinator.';
    ELSIF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot distribute idempotency keys without Citus',
            HINT = 'Create the extension citus and add the workers first.';
    ELSIF NOT EXISTS (SELECT FROM pg_depend JOIN pg_extension AS e ON e.oid = refobjid
                      WHERE classid = 'pg_class'::regclass AND objid = keys AND deptype = 'e'
                        AND e.extname = 'idempotency') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'table idempotency.keys does not belong to the extension',
            HINT = 'Give the extension''s schema its name back.';
    END IF;

    IF colocate_with IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_dist_partition AS p
        JOIN pg_attribute AS a ON a.attrelid = p.logicalrelid
        WHERE p.logicalrelid = colocate_with AND p.partmethod = 'h'
          AND a.attname = column_to_column_name(p.logicalrelid, p.partkey)
          AND a.atttypid = 'text'::regtype AND a.attcollation = '"default"'::regcollation)
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot colocate idempotency keys with %s', colocate_with),
            DETAIL = 'A scope is text, and Citus colocates only columns of one type.',
            HINT = 'Name a table distributed by a text column of the default collation, or none.';
    END IF;

    is_new := NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = keys);
    IF is_new THEN
        -- For a table made before Citus was. The view must let go of the column.
        SET LOCAL citus.enable_ddl_propagation = off;
        leases := pg_get_viewdef('idempotency.leases');
        CREATE OR REPLACE VIEW idempotency.leases AS
            SELECT '' COLLATE "C" AS scope, key, '' AS state, (lease).attempt,
                   (lease).deadline, (lease).token, created_at
            FROM idempotency.keys;
        ALTER TABLE idempotency.keys ALTER scope TYPE text;
        EXECUTE 'CREATE OR REPLACE VIEW idempotency.leases AS ' || leases;
        SET LOCAL citus.enable_ddl_propagation = on;

        PERFORM create_distributed_table(keys, 'scope',
                                         colocate_with => coalesce(colocate_with::text, 'none'));
        PERFORM truncate_local_data_after_distributing_table(keys);
    END IF;

    -- Shards are reached as the calling role, so it needs the table's privileges.
    -- Citus passes those on to the workers, but not a grant on an extension's schema.
    FOR role IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name,
               bool_or(privilege_type = 'USAGE') AS admitted
        FROM aclexplode((SELECT nspacl || relacl FROM pg_namespace AS n
                         JOIN pg_class AS c ON c.relnamespace = n.oid WHERE c.oid = keys))
        WHERE privilege_type IN ('USAGE', 'UPDATE') AND grantee NOT IN (10, 'pg_monitor'::regrole)
        GROUP BY grantee
    LOOP
        EXECUTE format(CASE WHEN role.admitted THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                       'SELECT, INSERT, UPDATE, DELETE ON idempotency.keys', role.name);
        SELECT format('%s:%s says: %s', nodename, nodeport, result) INTO failure
        FROM run_command_on_workers(
            format(CASE WHEN role.admitted THEN 'GRANT %s TO %s' ELSE 'REVOKE %s FROM %s' END,
                   'USAGE ON SCHEMA idempotency', role.name))
        WHERE NOT success;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('could not pass the admission of %s to a worker', role.name),
                DETAIL = failure,
                HINT = 'Make sure that each worker is up and has the role, then call this again.';
        END IF;
    END LOOP;
    RETURN is_new;
END
$$;
COMMENT ON FUNCTION idem_distribute(pg_catalog.regclass) IS 'shard the keys by scope, on Citus';

CREATE FUNCTION idempotency.read_stats(
    OUT claims pg_catalog.int8, OUT replays pg_catalog.int8, OUT waits pg_catalog.int8,
    OUT timeouts pg_catalog.int8, OUT mismatches pg_catalog.int8,
    OUT purged pg_catalog.int8, OUT since pg_catalog.timestamptz)
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idem_read_stats';
COMMENT ON FUNCTION idempotency.read_stats() IS 'the row of idempotency.stats';

CREATE VIEW idempotency.stats AS SELECT * FROM idempotency.read_stats();
COMMENT ON VIEW idempotency.stats IS 'counters for this database, reset on restart';

-- SECURITY DEFINER because xact_start is hidden across roles. The two numbers
-- are the lock classes of src/lock.c: a key, and a sleep on another lock.
CREATE FUNCTION idempotency.read_activity()
    RETURNS TABLE (pid pg_catalog.int4, xact_start pg_catalog.timestamptz,
                   waiting pg_catalog.bool, blocked_by pg_catalog.int4[])
    LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
    SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    SELECT a.pid, a.xact_start, l.waiting,
           CASE WHEN l.waiting THEN pg_blocking_pids(a.pid) ELSE '{}' END
    FROM (SELECT pid, bool_or(NOT granted OR objsubid = 18757) AS waiting
          FROM pg_locks
          WHERE locktype = 'advisory' AND objsubid IN (18756, 18757)
          GROUP BY pid) AS l
    JOIN pg_stat_activity AS a USING (pid)
    WHERE a.datname = current_database()
$$;
COMMENT ON FUNCTION idempotency.read_activity() IS 'the rows of idempotency.activity';

CREATE VIEW idempotency.activity AS SELECT * FROM idempotency.read_activity();
COMMENT ON VIEW idempotency.activity IS 'backends that hold or wait for a key';

CREATE VIEW idempotency.leases AS
    SELECT scope COLLATE pg_catalog."C", key,
           CASE WHEN (lease).deadline OPERATOR(pg_catalog.>) pg_catalog.clock_timestamp()
                THEN 'leased' ELSE 'unknown' END AS state,
           (lease).attempt, (lease).deadline, (lease).token, created_at
    FROM idempotency.keys
    WHERE lease IS DISTINCT FROM NULL;
COMMENT ON VIEW idempotency.leases IS 'leases that are live, or ran out with no outcome';

-- The owner of the table or of a row type could make other roles run its code,
-- so they go to the one role that can never lose its superuser status.
DO $do$
DECLARE
    object pg_catalog.text;
BEGIN
    FOREACH object IN ARRAY ARRAY[
        'TABLE idempotency.keys', 'TYPE idempotency.lease',
        'TYPE idempotency.claim_result', 'TYPE idempotency.lease_result',
        'TYPE idempotency.lookup_result', 'VIEW idempotency.stats',
        'VIEW idempotency.activity', 'VIEW idempotency.leases',
        'FUNCTION idempotency.read_stats()', 'FUNCTION idempotency.read_activity()']
    LOOP
        EXECUTE pg_catalog.format('ALTER %s OWNER TO %I', object,
                                  pg_catalog.pg_get_userbyid(10::pg_catalog.oid));
    END LOOP;
END
$do$;

-- Default privileges must not open anything in the schema to a role, nor close the
-- functions, which check admission themselves.
DO $do$
DECLARE
    home CONSTANT pg_catalog.oid := 'idempotency'::pg_catalog.regnamespace;
    command pg_catalog.text;
BEGIN
    FOR command IN
        SELECT DISTINCT pg_catalog.format('REVOKE ALL ON %s %s FROM %s', kind, name,
            CASE WHEN grantee OPERATOR(pg_catalog.=) 0::pg_catalog.oid THEN 'PUBLIC'
                 ELSE grantee::pg_catalog.regrole::pg_catalog.text END)
        FROM (SELECT 'TABLE', oid::pg_catalog.regclass::pg_catalog.text, relacl
              FROM pg_catalog.pg_class WHERE relnamespace OPERATOR(pg_catalog.=) home
              UNION ALL
              SELECT 'FUNCTION', oid::pg_catalog.regprocedure::pg_catalog.text, proacl
              FROM pg_catalog.pg_proc WHERE pronamespace OPERATOR(pg_catalog.=) home
             ) AS objects (kind, name, acl), pg_catalog.aclexplode(acl)
        WHERE grantee OPERATOR(pg_catalog.<>) 10::pg_catalog.oid
        UNION ALL
        SELECT pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', p.oid::pg_catalog.regprocedure)
        FROM pg_catalog.pg_proc AS p
        WHERE p.probin OPERATOR(pg_catalog.=) 'MODULE_PATHNAME' AND p.proacl IS NOT NULL
    LOOP
        EXECUTE command;
    END LOOP;
END
$do$;

-- No grant option: onward grants dump in a form that only a superuser can restore.
GRANT SELECT, INSERT ON idempotency.keys TO pg_database_owner;
GRANT SELECT ON idempotency.leases TO pg_database_owner;

-- src/access.c does not count this grant as admission.
GRANT USAGE ON SCHEMA idempotency TO pg_monitor;
GRANT SELECT ON idempotency.stats, idempotency.activity TO pg_database_owner, pg_monitor;
REVOKE ALL ON FUNCTION idempotency.read_stats(), idempotency.read_activity() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION idempotency.read_stats(), idempotency.read_activity()
    TO pg_database_owner, pg_monitor;
