"""`ackwell dev` as a process, with its HTTP API."""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 60
ROOT = Path(__file__).parents[2]
# The same as `ackwell`, and already built by `cargo test`.
PROGRAM = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/stock"


def eventually(what: str, look: Callable[[], T | None], patience: int = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


@dataclass
class Fleet:
    url: str
    database_url: str
    amqp_url: str

    def api(self, path: str, method: str = "GET") -> Any:
        """Gives `None` for what is not there."""
        request = urllib.request.Request(f"{self.url}/api/{path}", method=method)
        try:
            with urllib.request.urlopen(request, timeout=PATIENCE) as answer:
                return json.loads(answer.read() or "null")
        except urllib.error.HTTPError as error:
            assert error.code == 404, error.read()
            return None

    def command(self, command_id: str, status: str) -> Any:
        """Waits until the command has this status."""

        def look() -> Any:
            found = self.api(f"commands/{urllib.parse.quote(command_id, safe='')}")
            return found if found and found["status"] == status else None

        return eventually(f"{command_id} to be {status}", look)

    def failure(self, message_id: str, status: str = "unresolved") -> Any:
        """Waits until the message is listed as a failure with this status."""

        def look() -> Any:
            listed = self.api(f"errors?status={status}&per_page=1000")
            return next((it for it in listed if it["message_id"] == message_id), None)

        return eventually(f"the failure of {message_id}", look)


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start(settings: str) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        own = 'http.listen = "127.0.0.1:0"\n'
        Path(folder, "ackwell.toml").write_text(own + settings)
        output = Path(folder, "output.txt")
        with (
            output.open("w") as sink,
            running(PROGRAM, "dev", cwd=folder, stdout=sink, stderr=sink) as process,
        ):

            def addresses() -> re.Match[str] | None:
                assert process.poll() is None, output.read_text()
                pattern = r"Console +(\S+?)/?\n +PostgreSQL +(\S+)\n +RabbitMQ +(\S+)\n"
                return re.search(pattern, output.read_text())

            # The first start may have to install the services.
            yield Fleet(*eventually("the worker", addresses, patience=600).groups())
