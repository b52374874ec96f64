"""The embedded broker's process: amqtt as a relay. It ends when its standard input closes."""

import asyncio
import json
import logging
import os
import secrets
import sys
import threading
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import MQTTError
from amqtt.mqtt.connack import NOT_AUTHORIZED, ConnackPacket
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket

_BACKLOG_BYTES = 32 * 2**20  # for one subscriber


class Relay(Broker):  # type: ignore[misc]
    """amqtt, mended where it would lose a message that it has acknowledged, or queue without bound.

    Every session is clean and every delivery is at QoS 0. When the service falls behind, publishers
    wait; any other subscriber that does misses messages.
    """

    def __init__(self, address: str, token: str | None, service: str) -> None:
        super().__init__({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": {}})
        self._token, self._service = token, service
        self._wildcards: list[str] = []
        self._subscribed: Any = None  # the service's session, once it has subscribed
        self._held: list[tuple[str, bytes]] = []  # what arrives while it has not
        self._held_bytes = 0

    async def _authenticate(self, session: Any, _listener: Any = None) -> bool:
        return self._token is None or secrets.compare_digest(
            (session.password or "").encode(), self._token.encode()
        )

    async def _initialize_client_session(self, reader: Any, writer: Any, *_: Any) -> Any:
        """Check the token first: amqtt lets a client that it will refuse end the session that has its id."""
        handler, session = await BrokerProtocolHandler.init_from_connect(reader, writer, self.plugins_manager)
        if not await self._authenticate(session):
            await ConnackPacket.build(0, NOT_AUTHORIZED).to_stream(writer)
            await writer.close()
            raise MQTTError("the token is wrong")
        session.clean_session, session.parent = True, 0
        session.keep_alive = 0  # amqtt would set a timer for each packet, and ignore it
        await self._delete_session(session.client_id)
        acknowledge, read = handler.handle_publish, reader.read

        async def read_when_there_is_room(size: int = -1) -> Any:
            while self._service_backlog() > _BACKLOG_BYTES:
                await asyncio.sleep(0.02)
            return await read(size)

        def relay_and_acknowledge(packet: Any) -> Any:
            """Relay a message as it is read: amqtt discards a client's queue when the client disconnects."""
            if packet.topic_name and not {"#", "+"}.intersection(packet.topic_name):
                self._relay(packet.topic_name, packet.data or b"")
            if session.client_id != self._service:
                reader.read = read_when_there_is_room
            return acknowledge(packet)

        handler.handle_publish = relay_and_acknowledge
        return handler, session

    @property
    def _service_is_listening(self) -> bool:
        return self._subscribed is not None and self._subscribed.transitions.state == "connected"

    def _service_backlog(self) -> int:
        if not self._service_is_listening:
            return self._held_bytes
        return int(self._transport(self._subscribed).get_write_buffer_size())

    def _transport(self, session: Any) -> Any:
        return self._get_handler(session).writer._writer.transport

    def _relay(self, topic: str, data: bytes) -> None:
        """amqtt compares the topic with every filter, and a thousand producers have a thousand."""
        if not self._service_is_listening:
            self._held.append((topic, data))
            self._held_bytes += len(data) + 256
            return
        packet = PublishPacket.build(topic, data, None, False, 0, False).to_bytes()
        for matching in (topic, *(each for each in self._wildcards if self._matches(topic, each))):
            for session, _ in self._subscriptions.get(matching, ()):
                if session.transitions.state == "connected":
                    transport = self._transport(session)
                    if session is self._subscribed or transport.get_write_buffer_size() < _BACKLOG_BYTES:
                        transport.write(packet)

    async def _handle_message_delivery(self, session: Any, _handler: Any, delivered: Any) -> bool:
        message = delivered.result()
        if message is not None and message.retain:
            await self.retain_message(session, message.topic, message.data, message.qos)
        return True

    async def add_subscription(self, subscription: tuple[str, int], session: Any) -> Any:
        granted = await super().add_subscription((subscription[0], 0), session)
        if {"#", "+"}.intersection(subscription[0]):
            self._wildcards = [each for each in self._subscriptions if {"#", "+"}.intersection(each)]
        return granted

    async def _handle_subscription(self, session: Any, *arguments: Any) -> None:
        await super()._handle_subscription(session, *arguments)
        if session.client_id == self._service:
            self._subscribed, held = session, self._held
            self._held, self._held_bytes = [], 0
            for message in held:
                self._relay(*message)

    async def _cleanup_session(self, client_id: str) -> None:
        """amqtt pauses in this, and then drops the subscriptions of a client that has meanwhile returned."""
        await self._delete_session(client_id)

    async def _publish_retained_messages_for_subscription(self, subscription: Any, session: Any) -> None:
        """amqtt offers a new connection what is retained for everyone else's subscriptions."""
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


async def _serve(options: dict[str, Any]) -> None:
    await Relay(**options).start()
    await asyncio.Event().wait()


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    logging.disable(logging.ERROR)  # amqtt logs every client that hangs up
    options = json.loads(sys.stdin.readline())  # not arguments, where other users could read the token
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_serve(options))
