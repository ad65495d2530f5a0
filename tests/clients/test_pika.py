"""The Python example's publisher."""

import json
import subprocess
import sys

from fleet import PATIENCE, ROOT, Fleet


def test_the_published_invoice_reaches_its_handler(fleet: Fleet) -> None:
    script = ROOT / "worker/examples/python/publish.py"
    arguments = [fleet.amqp_url, "invoice-1", "19.99", "5.01"]
    subprocess.run([sys.executable, script, *arguments], check=True, timeout=PATIENCE)

    body = json.loads(fleet.command("invoice-1", "Completed")["result"]["body"])
    assert body == {"customer": "customer-7", "amounts": ["19.99", "5.01"]}
