"""The CloudEvents SDK, with its binding for RabbitMQ."""

import json
from typing import Any

import pika
import pytest
from cloudevents.core.bindings import rabbitmq
from cloudevents.core.v1.event import CloudEvent
from fleet import Fleet


@pytest.mark.parametrize("mode", ["binary", "structured"])
@pytest.mark.parametrize(
    ("content_type", "data"),
    [
        ("application/json", {"order": 10**19, "name": "Zoë"}),
        ("text/plain", "Zoë"),
        ("application/octet-stream", b"\xff\x00"),
    ],
)
def test_the_handler_gets_the_data_and_the_attributes(
    fleet: Fleet, mode: str, content_type: str, data: Any
) -> None:
    event_id = f"{mode} {content_type}"
    attributes = {"id": event_id, "type": "shop.echo", "source": "/shop"}
    attributes |= {"datacontenttype": content_type, "partitionkey": "order-7"}
    sent = getattr(rabbitmq, f"to_{mode}_event")(CloudEvent(attributes, data))
    with pika.BlockingConnection(pika.URLParameters(fleet.amqp_url)) as connection:
        properties = pika.BasicProperties(sent.content_type, headers=sent.headers)
        connection.channel().basic_publish("amq.topic", "a.b", sent.body, properties)

    command = fleet.command(f"events:{event_id}", "Completed")
    headers = command["result"]["headers"]
    body = command["result"]["body"].encode("latin-1")
    if isinstance(data, dict):
        assert json.loads(body) == data
    else:
        assert body == (data.encode() if isinstance(data, str) else data)
    assert command["aggregate"] == "order-7"
    assert headers["content-type"] == content_type
    assert headers["ackwell-header-ce-source"] == "/shop"
