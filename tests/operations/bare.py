"""Bare JSON messages, published by Mosquitto's own command."""

import json
import subprocess

from tdstream_schemas.errors import NotFound
from tests.programs import program


def lines(numbers):
    """For each number, a one-step episode in the state of that name."""
    return "".join(
        json.dumps({"state": number, "reward": 1, "terminated": True}) + "\n" for number in numbers
    )


def publisher(broker_url, topic, *options):
    address = ["-h", "127.0.0.1", "-p", broker_url.rpartition(":")[2]]
    return [program("mosquitto_pub"), *address, "-t", topic, *options]


def publish(broker_url, stream, numbers, qos=1):
    command = publisher(broker_url, f"tdstream/{stream}/transitions/pub", "-l", "-q", str(qos))
    subprocess.run(command, input=lines(numbers), text=True, check=True, timeout=60)


def count(client, stream, what="transitions"):
    try:
        return client.stream(stream)[what]
    except NotFound:
        return 0
