"""Celery's own client, which knows nothing of Ackwell."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import pytest
from celery import Celery, chord, exceptions, group  # type: ignore[import-untyped]
from fleet import PATIENCE, Fleet, eventually


@pytest.fixture(scope="module")
def app(fleet: Fleet) -> Iterator[Any]:
    with Celery(broker=fleet.amqp_url.replace("%2f", "/"), backend="rpc://") as made:
        yield made


def add(app: Any, *args: int, **options: Any) -> Any:
    return app.signature("shop.add", args, **options)


def test_get_returns_the_handlers_result(app: Any, fleet: Fleet) -> None:
    result = app.send_task("shop.add", [1, 10**19], {"more": 2})
    assert result.get(PATIENCE) == 10**19 + 3
    assert fleet.command(result.id, "Completed")["type"] == "shop.add"


@pytest.mark.parametrize("compression", ["gzip", "zlib", "bzip2"])
def test_a_compressed_task_runs(app: Any, compression: str) -> None:
    assert add(app, 1, 2, compression=compression).delay().get(PATIENCE) == 3


def test_a_chain_hands_each_result_on(app: Any) -> None:
    assert (add(app, 1, 2) | add(app, 10) | add(app, 100))().get(PATIENCE) == 113
    fixed = add(app, 7, immutable=True, countdown=0.2)
    assert (add(app, 1) | fixed | add(app, 1))().get(PATIENCE) == 8


def test_a_group_returns_all_results(app: Any) -> None:
    assert group(add(app, n, n) for n in range(3))().get(PATIENCE) == [0, 2, 4]


def test_a_failure_raises_in_the_client_also_within_a_chain(app: Any) -> None:
    fail = app.signature("shop.fail")
    for task in [fail.clone(), add(app, 1) | fail.clone() | add(app, 1)]:
        with pytest.raises(ValueError, match="no stock"):
            task.delay().get(PATIENCE)


def test_callbacks_follow_a_success_and_a_failure(app: Any, fleet: Fleet) -> None:
    add(app, 1, 2).apply_async(link=add(app, 4, task_id="linked"))
    assert fleet.command("linked", "Completed")["result"] == 7
    errback = app.signature("shop.echo", task_id="errback")
    failed = app.send_task("shop.fail", link_error=errback)
    told = fleet.command("errback", "Completed")["result"]["body"]
    assert json.loads(told) == {"args": [failed.id], "kwargs": {}}


def test_countdown_and_eta_are_waited_for(app: Any, fleet: Fleet) -> None:
    due = datetime.now(UTC) + timedelta(hours=1)
    for name, value in [("countdown", 3600), ("eta", due)]:
        task = app.send_task("shop.add", **{name: value})
        until = fleet.command(task.id, "Waiting")["waiting_for"]["until"]
        assert abs(datetime.fromisoformat(until) - due) < timedelta(minutes=2)
        fleet.api(f"commands/{task.id}/cancel", "POST")
        with pytest.raises(exceptions.TaskRevokedError):
            task.get(PATIENCE)


def test_a_task_that_expires_is_revoked(app: Any, fleet: Fleet) -> None:
    add(app, 1).delay().get(PATIENCE)
    task = app.send_task("shop.unhandled", expires=3)
    with pytest.raises(exceptions.TaskRevokedError, match="expired"):
        task.get(PATIENCE)


@pytest.mark.parametrize("limit", ["time_limit", "soft_time_limit"])
def test_a_time_limit_ends_the_run(app: Any, limit: str) -> None:
    with pytest.raises(Exception, match="500ms"):
        app.send_task("shop.sleep", [600], **{limit: 0.5}).get(PATIENCE)


def test_pickle_fails_with_that_cause(app: Any, fleet: Fleet) -> None:
    task = add(app, 1, serializer="pickle").delay()
    with pytest.raises(Exception, match="`pickle` is not supported"):
        task.get(PATIENCE)
    failure = fleet.failure(task.id)
    assert failure["exception"]["exception_type"] == "Ackwell.Unsupported"
    assert failure["message_type"] == "shop.add"


def test_no_part_of_a_chord_runs(app: Any, fleet: Fleet) -> None:
    # Celery itself refuses a chord with `rpc://`.
    with Celery(broker=app.conf.broker_url, backend="cache+memory://") as other:
        parts = [add(other, 1, task_id=f"part-{n}") for n in range(2)]
        chord(parts)(add(other))
        later = chord([add(other), add(other)], add(other))
        (add(other, 1, task_id="before") | later).delay()
    for name in ["part-0", "part-1", "before"]:
        assert "chord" in fleet.failure(name)["exception"]["message"]
        assert fleet.api(f"commands/{name}") is None


def test_a_replay_runs_the_task_again(app: Any, fleet: Fleet) -> None:
    task = app.send_task("shop.fail", ignore_result=True)
    failure = fleet.failure(task.id)
    fleet.api(f"errors/{failure['id']}/retry", "POST")
    eventually(
        "a second failure",
        lambda: fleet.failure(task.id)["number_of_processing_attempts"] == 2,
    )
