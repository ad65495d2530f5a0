"""The ledger's two transactions, with SQLAlchemy."""

import json
from typing import Any

from sqlalchemy import create_engine, func, make_url, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
    cents: Mapped[int]


class Balance(Base):
    __tablename__ = "balances"
    customer: Mapped[str] = mapped_column(primary_key=True)
    cents: Mapped[int]


class Ledger:
    def __init__(self, url: str) -> None:
        address = make_url(url).set(drivername="postgresql+psycopg")
        # A transaction pooler may not keep prepared statements.
        engine = create_engine(address, connect_args={"prepare_threshold": None})
        self.sessions = sessionmaker(engine)

    def order(self, customer: str, cents: int) -> str:
        """The order and its command commit together. Returns the command's id."""
        with self.sessions.begin() as session:
            session.add(Order(customer=customer, cents=cents))
            body = {"customer": customer, "cents": cents}
            message = json.dumps({"type": "Ledger.Book", "body": body})
            return str(session.scalar(select(func.ackwell.enqueue(message))))

    def book(self, lease: str, order: dict[str, Any]) -> None:
        """The balance and the command's completion commit together."""
        with self.sessions.begin() as session:
            # A customer's commands commit one after another, so this needs no lock.
            balance = session.get(Balance, order["customer"])
            balance = balance or Balance(customer=order["customer"], cents=0)
            balance.cents += order["cents"]
            session.add(balance)
            # It raises if this run is no longer the one that counts, and so rolls back.
            effects = json.dumps({"result": {"balance": balance.cents}})
            session.execute(select(func.ackwell.complete(lease, effects)))
