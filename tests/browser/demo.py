"""`ackwell dev --demo` as a process, with its HTTP API and its broker."""

import base64
import json
import re
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 60
ADMIN = "the-token-of-an-admin"
READER = "the-token-of-a-reader"
SETTINGS = f"""
http.listen = "127.0.0.1:0"
metrics.sample_interval = "1s"
auth.tokens = [
    {{ name = "on-call", role = "admin", token = "{ADMIN}" }},
    {{ name = "wallboard", role = "reader", token = "{READER}" }},
]
"""


def eventually(what: str, look: Callable[[], T | None], patience: int = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


def call(method: str, url: str, authorization: str, body: object) -> Any:
    headers = {"Authorization": authorization, "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers, method=method)
    with urllib.request.urlopen(request, timeout=PATIENCE) as answer:
        return json.loads(answer.read() or "null")


@dataclass
class Demo:
    url: str
    amqp_url: str
    management_url: str

    def api(self, path: str, body: object = None) -> Any:
        method = "GET" if body is None else "POST"
        return call(method, f"{self.url}/api/{path}", f"Bearer {ADMIN}", body)

    def broker(self, method: str, path: str, body: object) -> Any:
        amqp = urllib.parse.urlsplit(self.amqp_url)
        login = base64.b64encode(f"{amqp.username}:{amqp.password}".encode()).decode()
        port = urllib.parse.urlsplit(self.management_url).port
        url = f"http://127.0.0.1:{port}/api/{path}"
        return call(method, url, f"Basic {login}", body)

    def publish(self, queue: str, headers: dict[str, str], body: bytes) -> None:
        message = {
            "routing_key": queue,
            "properties": {"headers": headers},
            "payload": base64.b64encode(body).decode(),
            "payload_encoding": "base64",
        }
        answer = self.broker("POST", "exchanges/%2f/amq.default/publish", message)
        assert answer["routed"]

    def send(self, command_id: str, command_type: str, body: object) -> None:
        headers = {
            "NServiceBus.MessageId": command_id,
            "NServiceBus.EnclosedMessageTypes": command_type,
        }
        self.publish("ackwell.commands", headers, json.dumps(body).encode())

    def saga(self, key: str) -> Any:
        """Waits for the fleet's saga with this key."""
        path = f"sagas?status=All&key={urllib.parse.quote(key, safe='')}"
        [saga, *_] = eventually("the saga", lambda: self.api(path))
        return self.api(f"sagas/{saga['id']}")

    def report(self, kind: str, fields: dict[str, Any]) -> None:
        """Reports on a timeout as an endpoint would. It is due now."""
        now = datetime.now(UTC).isoformat()
        names = dict.fromkeys(["EndpointName", "SagaType", "TimeoutType"], "Sales")
        report = names | {"TriggerId": "1", "ChangedAt": now, "DueTime": now} | fields
        headers = {"NServiceBus.EnclosedMessageTypes": f"NServiceBus.SagaTimeout{kind}"}
        self.publish("Particular.ServiceControl", headers, json.dumps(report).encode())

    def take(self, queue: str) -> list[tuple[dict[str, str], bytes]]:
        """Empties a queue, and returns each message's headers and body."""
        wish = {"count": 1000, "ackmode": "ack_requeue_false", "encoding": "base64"}
        return [
            (message["properties"]["headers"], base64.b64decode(message["payload"]))
            for message in self.broker("POST", f"queues/%2f/{queue}/get", wish)
        ]

    def fail(
        self, queue: str, bodies: list[bytes], headers: dict[str, str] | None = None
    ) -> list[str]:
        """Fails messages as an endpoint on `queue` would, and returns the failures' ids."""
        self.broker("PUT", f"queues/%2f/{queue}", {"durable": True})
        path = f"errors?queue={queue}&per_page=1000&sort=time_of_failure&direction=asc"
        known = len(self.api(path))
        for number, body in enumerate(bodies, known):
            now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S:%f Z")
            failure = {
                "NServiceBus.MessageId": f"{queue}-{number}",
                "NServiceBus.EnclosedMessageTypes": "Billing.Charge",
                "NServiceBus.FailedQ": queue,
                "NServiceBus.TimeOfFailure": now,
                "NServiceBus.ExceptionInfo.ExceptionType": "System.TimeoutException",
                "NServiceBus.ExceptionInfo.Message": f"The ledger of {queue} is locked",
                "NServiceBus.ExceptionInfo.StackTrace": "   at Billing.Ledger.Lock()",
            }
            self.publish("error", failure | (headers or {}), body)
        total = known + len(bodies)
        eventually("the failures", lambda: len(self.api(path)) == total)
        return [failure["id"] for failure in self.api(path)[known:]]


@contextmanager
def start(program: Path, folder: Path) -> Iterator[Demo]:
    (folder / "ackwell.toml").write_text(SETTINGS)
    output = folder / "output.txt"
    with output.open("w") as sink:
        process = subprocess.Popen(
            [program, "dev", "--demo"], cwd=folder, stdout=sink, stderr=sink
        )

    def addresses() -> re.Match[str] | None:
        text = output.read_text()
        assert process.poll() is None, text
        pattern = r"Console +(\S+?)/?\n.*RabbitMQ +(\S+)\n +Management +(\S+)\n"
        return re.search(pattern, text, re.DOTALL)

    try:
        # The first start may have to install the services.
        yield Demo(*eventually("the demo", addresses, patience=600).groups())
    finally:
        # Its data is of no use, and the services end with it.
        process.kill()
        process.wait()
