-- The table is read as a heap, so one with another access method is refused.
\i sql/include/setup.sql

BEGIN;
CREATE ACCESS METHOD regress_other TYPE TABLE HANDLER heap_tableam_handler;
-- PostgreSQL 14 has no ALTER TABLE ... SET ACCESS METHOD.
UPDATE pg_class SET relam = (SELECT oid FROM pg_am WHERE amname = 'regress_other')
WHERE oid = 'idempotency.keys'::regclass;
SELECT try($$SELECT once('k')$$, true);
ROLLBACK;
SELECT once('k');

\i sql/include/teardown.sql
