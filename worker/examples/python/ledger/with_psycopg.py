"""The ledger's two transactions, with psycopg."""

from typing import Any

import psycopg
from psycopg.types.json import Json


class Ledger:
    def __init__(self, url: str) -> None:
        self.url = url

    def order(self, customer: str, cents: int) -> str:
        """The order and its command commit together. Returns the command's id."""
        with psycopg.connect(self.url) as db:
            db.execute(
                "insert into orders (customer, cents) values (%s, %s)",
                [customer, cents],
            )
            body = {"customer": customer, "cents": cents}
            message = Json({"type": "Ledger.Book", "body": body})
            [(command_id,)] = db.execute("select ackwell.enqueue(%s)", [message])
        return str(command_id)

    def book(self, lease: str, order: dict[str, Any]) -> None:
        """The balance and the command's completion commit together."""
        with psycopg.connect(self.url) as db:
            [(balance,)] = db.execute(
                """insert into balances values (%(customer)s, %(cents)s)
                   on conflict (customer)
                   do update set cents = balances.cents + excluded.cents
                   returning cents""",
                order,
            )
            # It raises if this run is no longer the one that counts, and so rolls back.
            effects = Json({"result": {"balance": balance}})
            db.execute("select ackwell.complete(%s, %s)", [lease, effects])
