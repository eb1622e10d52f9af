\set ECHO none
SET client_min_messages = warning;
DROP SCHEMA regress CASCADE;
DROP EXTENSION idempotency;
\set ECHO all
