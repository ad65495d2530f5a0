"""One worker serves the tests of all publishers. Its handlers are the routes below."""

import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fleet import Fleet, start

SETTINGS = """
commands.max_attempts = 1
errors.extra_queues = ["default.XQ"]
handlers = [
    { type = "shop.add", url = "URL/add" },
    { type = "shop.sleep", url = "URL/sleep" },
    { type = "shop.fail", url = "URL/fail" },
    { type = "shop.echo", url = "URL/echo" },
    { type = "Billing.Invoice", url = "URL/echo" },
]
sources = [
    { queue = "celery", format = "celery" },
    { queue = "events", format = "cloudevents", exchange = "amq.topic" },
]
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, answer = 200, dict[str, object]()
        if self.path == "/add":
            task = json.loads(body)
            answer["result"] = sum([*task["args"], *task["kwargs"].values()])
        elif self.path == "/sleep":
            time.sleep(json.loads(body)["args"][0])
        elif self.path == "/fail":
            status, answer["error"] = 500, {"type": "ValueError", "message": "no stock"}
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            answer["result"] = {"body": body.decode("latin-1"), "headers": headers}
        reply = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture(scope="session")
def fleet() -> Iterator[Fleet]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    with start(SETTINGS.replace("URL", url)) as started:
        yield started
