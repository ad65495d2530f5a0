"""An application that enqueues commands, and their handler.

Usage: ledger.py psycopg|sqlalchemy DATABASE_URL serve [PORT]
       ledger.py psycopg|sqlalchemy DATABASE_URL order CUSTOMER CENTS
"""

import json
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from typing import Any


class Server(ThreadingHTTPServer):
    # A worker sends up to `commands.concurrency` requests at once.
    request_queue_size = 128


def serve(book: Callable[[str, Any], None], port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            try:
                book(self.headers["Ackwell-Lease"], json.loads(body))
            except Exception as error:  # noqa: BLE001
                # The worker tries again, unless the transaction has committed after all.
                self.answer(HTTPStatus.INTERNAL_SERVER_ERROR, repr(error).encode())
            else:
                self.answer(HTTPStatus.OK, b"")

        def answer(self, status: HTTPStatus, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with Server(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["psycopg" | "sqlalchemy" as library, url, "serve", *port]:
            ledger = import_module(f"with_{library}").Ledger(url)
            serve(ledger.book, int(port[0]) if port else 8080)
        case ["psycopg" | "sqlalchemy" as library, url, "order", customer, cents]:
            ledger = import_module(f"with_{library}").Ledger(url)
            print(ledger.order(customer, int(cents)))
        case _:
            sys.exit(__doc__)
