"""Dramatiq's side of the benchmark: an empty task, and one with a single autocommit insert."""

import os
import threading

import dramatiq
import psycopg
from dramatiq.brokers.rabbitmq import RabbitmqBroker


class QuorumBroker(RabbitmqBroker):
    """Dramatiq has no option for the type of its queues."""

    def _build_queue_arguments(self, queue_name: str) -> dict[str, str]:
        return {"x-queue-type": "quorum"}


dramatiq.set_broker(QuorumBroker(url=os.environ["AMQP_URL"]))
thread = threading.local()


@dramatiq.actor(queue_name="tasks")
def empty(message_id: str, n: int) -> None:
    pass


@dramatiq.actor(queue_name="tasks")
def insert(message_id: str, n: int) -> None:
    if not hasattr(thread, "db"):
        thread.db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    thread.db.execute("insert into inserted (id, n) values (%s, %s)", (message_id, n))
