"""A Dramatiq worker whose dead letters Ackwell lists and replays."""

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from fleet import Fleet, eventually


def test_a_dead_letter_shows_its_cause_and_is_replayed(fleet: Fleet) -> None:
    broker = RabbitmqBroker(url=fleet.amqp_url)
    runs: list[int] = []

    @dramatiq.actor(broker=broker, max_retries=1, min_backoff=10, max_backoff=20)
    def charge(order: int) -> None:
        runs.append(order)
        # The replay has retries of its own, so its second run succeeds.
        if len(runs) < 4:
            raise LookupError("no such card")

    worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=50)
    worker.start()
    try:
        failure = fleet.failure(charge.send(7).message_id)
        assert failure["message_type"] == "charge"
        assert failure["queue_address"] == "default"
        assert failure["exception"]["exception_type"] == "LookupError"
        assert failure["exception"]["message"] == "no such card"
        fleet.api(f"errors/{failure['id']}/retry", "POST")
        eventually("the replay to succeed", lambda: runs == [7] * 4)
    finally:
        worker.stop()
        broker.close()
