"""The Python example, as a role with only the documented grants, behind PgBouncer."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.parse
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psycopg
import pytest
from fleet import PROGRAM, ROOT, Fleet, eventually, running

EXAMPLE = ROOT / "worker/examples/python/ledger"
ORDERS = 40

ROLE = """
create role ledger login password 'ledger';
grant usage on schema ackwell to ledger;
grant execute on function ackwell.enqueue, ackwell.complete to ledger;
grant select, insert, update on orders, balances to ledger;
"""

POOLER = """
[databases]
ledger = host=127.0.0.1 port={port} dbname={name} user=ledger password=ledger
[pgbouncer]
pool_mode = transaction
default_pool_size = 2
auth_type = any
unix_socket_dir = {folder}
"""

WORKER = """
database_url = "{fleet.database_url}"
amqp_url = "{fleet.amqp_url}"
http.listen = "127.0.0.1:0"
commands.grace = "2s"
"""


@pytest.fixture(scope="module")
def pooled_url(fleet: Fleet) -> Iterator[str]:
    with psycopg.connect(fleet.database_url) as db:
        db.execute((EXAMPLE / "schema.sql").read_bytes() + ROLE.encode())
    server = urllib.parse.urlsplit(fleet.database_url)
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            POOLER.format(port=server.port, name=server.path[1:], folder=folder)
        )
        with running(program, settings, user=user), socket.socket(socket.AF_UNIX) as it:
            eventually(
                "PgBouncer", lambda: it.connect_ex(f"{folder}/.s.PGSQL.6432") == 0
            )
            yield f"postgresql://ledger@/ledger?host={folder}&port=6432"


@contextmanager
def handler(*ledger: str | Path) -> Iterator[str]:
    with running(*ledger, "serve", "0", stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout.readline().strip()


@pytest.mark.parametrize("library", ["psycopg", "sqlalchemy"])
def test_each_order_is_booked_once_though_workers_are_killed(
    fleet: Fleet, pooled_url: str, library: str, tmp_path: Path
) -> None:
    ledger: list[str | Path] = [sys.executable, "-B", EXAMPLE / "ledger.py", library]
    ledger.append(pooled_url)
    first = subprocess.check_output([*ledger, "order", library, "1"], text=True).strip()
    with (
        psycopg.connect(fleet.database_url, autocommit=True) as db,
        handler(*ledger) as url,
    ):
        more = """select ackwell.enqueue(json_build_object('type', 'Ledger.Book', 'body',
                      json_build_object('customer', %s::text, 'cents', 1)))
                  from generate_series(2, %s::int)"""
        db.execute(more, [library, ORDERS])
        example = (EXAMPLE / "ackwell.toml").read_text()
        example = example.replace("http://127.0.0.1:8080", url)
        (tmp_path / "ackwell.toml").write_text(WORKER.format(fleet=fleet) + example)

        def worker() -> AbstractContextManager[object]:
            return running(PROGRAM, "worker", cwd=tmp_path)

        def balance() -> int:
            query = "select coalesce(sum(cents), 0) from balances where customer = %s"
            [(cents,)] = db.execute(query, [library])
            return int(cents)

        for _ in range(2):
            with worker():
                before = balance()
                eventually("a booking", lambda: balance() > min(before, ORDERS - 1))  # noqa: B023
        with worker():
            eventually("all to end", lambda: len(results(fleet, library)) == ORDERS)
        assert balance() == ORDERS
    assert sorted(results(fleet, library)) == list(range(1, ORDERS + 1))
    assert fleet.command(first, "Completed")["result"] == {"balance": 1}


def results(fleet: Fleet, customer: str) -> list[int]:
    path = f"commands?aggregate={customer}&status=Completed&per_page=100"
    shown = [fleet.api(f"commands/{it['id']}") for it in fleet.api(path)]
    return [command["result"]["balance"] for command in shown]
