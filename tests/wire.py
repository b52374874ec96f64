"""A plain MQTT client, as an agent in any language would be."""

import json
import queue
import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


class Wire:
    def __init__(self, broker_url):
        self._inboxes = {}
        self._subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_subscribe = lambda *_: self._subscribed.set()
        host, port = broker_url.removeprefix("mqtt://").split(":")
        self._client.connect(host, int(port))
        self._client.loop_start()

    def listen(self, topic):
        """A function that returns the next JSON message on `topic`."""
        inbox = queue.SimpleQueue()
        self._client.message_callback_add(topic, lambda _client, _data, message: inbox.put(message.payload))
        self._subscribed.clear()
        self._client.subscribe(topic)
        assert self._subscribed.wait(10)
        return lambda: json.loads(inbox.get(timeout=20))

    def publish(self, topic, body, **options):
        payload = body if isinstance(body, bytes | str) else json.dumps(body)
        self._client.publish(topic, payload, qos=1, **options).wait_for_publish(10)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
