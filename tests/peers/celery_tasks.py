"""Celery's side of the benchmark: one autocommit insert, acknowledged late."""

import functools
import os

import psycopg
from celery import Celery  # type: ignore[import-untyped]

app = Celery(broker=os.environ["AMQP_URL"])
app.conf.update(
    task_acks_late=True,
    task_default_queue="tasks",
    task_default_queue_type="quorum",
    task_ignore_result=True,
    worker_enable_remote_control=False,
)


@functools.cache
def database() -> psycopg.Connection:
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def insert(message_id: str, n: int) -> None:
    database().execute("insert into inserted (id, n) values (%s, %s)", (message_id, n))


app.task(insert, name="insert")
