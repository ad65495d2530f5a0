"""Publishes a command with a plain AMQP client.

Usage: publish.py AMQP_URL ID AMOUNT...
"""

import json
import sys

import pika


def publish(url: str, command_id: str, amounts: list[str]) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        # With confirms and `mandatory`, a command that no queue has taken raises.
        channel.confirm_delivery()
        channel.basic_publish(
            exchange="",
            routing_key="ackwell.commands",
            mandatory=True,
            body=json.dumps({"customer": "customer-7", "amounts": amounts}).encode(),
            properties=pika.BasicProperties(
                type="Billing.Invoice",
                # One command runs for each id, so publishing again is safe.
                message_id=command_id,
                content_type="application/json",
                delivery_mode=2,
            ),
        )


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    publish(sys.argv[1], sys.argv[2], sys.argv[3:])
