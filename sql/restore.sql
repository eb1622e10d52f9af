\set ECHO none
-- Every version must restore a dump made by 1.0 and honour its keys.
\o /dev/null
\i sql/include/dump-1.0.sql
\o
\i sql/include/replay.sql

DROP TABLE calls CASCADE;
DROP EXTENSION idempotency;
