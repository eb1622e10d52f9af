-- No way of committing gets past an unfinished claim.
\i sql/include/setup.sql

-- Autocommit, then COMMIT, COMMIT AND CHAIN and PREPARE.
SELECT deposit(1) FROM idem_claim('a') \gset
BEGIN;
SELECT deposit(2) FROM idem_claim('a');
COMMIT;
BEGIN;
SELECT deposit(3) FROM idem_claim('a');
COMMIT AND CHAIN;
BEGIN;
SELECT deposit(4) FROM idem_claim('a');
PREPARE TRANSACTION 'regress_unfinished';

-- A claim that is held by its row, and one in a savepoint that is still open.
BEGIN;
CALL spend_locks();
SELECT deposit(5) FROM idem_claim('a');
COMMIT;
BEGIN;
SAVEPOINT s;
SELECT deposit(6) FROM idem_claim('a');
COMMIT;

-- Turning read-only is no way out.
BEGIN;
SELECT deposit(7) FROM idem_claim('a');
SET TRANSACTION READ ONLY;
SELECT try($$SELECT idem_finish('a')$$);
COMMIT;
SELECT count(*) AS deposits, key_locks(), (SELECT count(*) FROM idempotency.keys) AS keys
FROM deposits;

-- A deferred trigger may finish a claim, and must finish one that it makes.
CREATE TABLE later (statement text);
CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE NEW.statement;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER run AFTER INSERT ON later INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION run();
INSERT INTO later SELECT $$SELECT idem_finish('b')$$ FROM idem_claim('b');
INSERT INTO later VALUES ($$SELECT idem_claim('c')$$);
-- One that fails takes the finished key with it.
INSERT INTO later SELECT 'SELECT 1 / 0' WHERE once('d');
SELECT state('b'), state('c'), state('d');

-- In a procedure each transaction stands alone.
CREATE PROCEDURE steps() LANGUAGE plpgsql AS $$
DECLARE
    c idempotency.claim_result;
BEGIN
    c := idem_claim('e');
    PERFORM idem_finish('e', deposit(10));
    COMMIT;
    c := idem_claim('f');
    ROLLBACK;
    c := idem_claim('f');
    PERFORM idem_finish('f', deposit(11));
    COMMIT;
    c := idem_claim('g');
    PERFORM deposit(12);
    COMMIT;
    PERFORM idem_finish('g');
END $$;
CALL steps();
SELECT state('e'), state('f'), state('g'), array_agg(amount ORDER BY id) FROM deposits;

-- A holdable cursor runs during COMMIT.
BEGIN;
DECLARE unfinished CURSOR WITH HOLD FOR SELECT * FROM idem_claim('h');
COMMIT;
BEGIN;
DECLARE finished CURSOR WITH HOLD FOR SELECT idem_finish('i', '1') FROM idem_claim('i');
COMMIT;
FETCH finished;
CLOSE finished;
SELECT state('h'), state('i');

-- So does the cursor of a loop that commits.
DO $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT idem_claim(n) FROM generate_series(1, 100) AS n LOOP
        COMMIT;
    END LOOP;
END $$;

-- Nothing is left for the next transaction.
SELECT key_locks(), idem_current_key(), try($$SELECT idem_finish('a')$$), once('a');

\i sql/include/teardown.sql
