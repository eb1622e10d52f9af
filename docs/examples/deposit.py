"""Make a deposit once: deposit.py KEY ACCOUNT AMOUNT, with DATABASE_URL set."""

import json
import os
import sys
from typing import Any

import psycopg
from psycopg.rows import TupleRow
from psycopg.types.json import Jsonb

Connection = psycopg.Connection[TupleRow]
STATUS_OF_ERROR = {"ID001": "in_progress", "ID002": "mismatch"}


def one(db: Connection, query: str, *params: object) -> TupleRow:
    """Return the only row of a query."""
    [row] = db.execute(query, params)
    return row


def deposit(db: Connection, key: str, account: str, amount: int) -> dict[str, Any]:
    """Claim, work and finish in one transaction."""
    request = Jsonb({"op": "deposit", "amount": amount})
    with db.transaction():
        claimed, result, failed = one(
            db, "SELECT * FROM idem_claim(%s, %s, scope => %s)", key, request, account
        )
        if claimed:
            failed = not db.execute(
                "UPDATE accounts SET balance = balance - %s"
                " WHERE id = %s AND balance >= %s",
                (amount, account, amount),
            ).rowcount
            if failed:
                error = Jsonb({"reason": "insufficient_funds"})
                [result] = one(db, "SELECT idem_fail(%s, %s)", key, error)
            else:
                [order] = one(
                    db,
                    "INSERT INTO deposit_orders (account, amount)"
                    " VALUES (%s, %s) RETURNING id",
                    account,
                    amount,
                )
                value = Jsonb({"order": order})
                [result] = one(db, "SELECT idem_finish(%s, %s)", key, value)
    # Only now has it committed.
    status = "failed" if failed else "ok"
    return {"status": status, "replayed": not claimed, "result": result}


def main(key: str, account: str, amount: str) -> None:
    # With autocommit, transaction() is a real transaction and not a savepoint.
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        try:
            answer = deposit(db, key, account, int(amount))
        except psycopg.Error as error:
            if error.sqlstate not in STATUS_OF_ERROR:
                raise
            answer = {"status": STATUS_OF_ERROR[error.sqlstate]}
    print(json.dumps(answer, separators=(",", ":")))


if __name__ == "__main__":
    main(*sys.argv[1:])
