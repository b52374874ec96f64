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


class Relay(Broker):  # type: ignore[misc]
    """amqtt, mended where it would lose a message that it has acknowledged."""

    def __init__(self, address: str, token: str | None, service: str) -> None:
        super().__init__({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": {}})
        self._token, self._service = token, service
        self._held: list[dict[str, Any]] | None = []  # what arrives before the service has subscribed

    async def _authenticate(self, session: Any, _listener: Any) -> bool:
        return self._token is None or secrets.compare_digest(
            (session.password or "").encode(), self._token.encode()
        )

    async def _initialize_client_session(self, *arguments: Any) -> Any:
        """Relay each message as it is read: amqtt discards a client's queue when the client disconnects."""
        handler, session = await super()._initialize_client_session(*arguments)
        acknowledge = handler.handle_publish

        def relay_and_acknowledge(packet: Any) -> Any:
            if packet.topic_name and not {"#", "+"}.intersection(packet.topic_name):
                message = {"session": session, "topic": packet.topic_name, "data": packet.data or b""}
                if self._held is None:
                    self._broadcast_queue.put_nowait(message)
                else:
                    self._held.append(message)
            return acknowledge(packet)

        handler.handle_publish = relay_and_acknowledge
        return handler, session

    async def _handle_message_delivery(self, session: Any, _handler: Any, delivered: Any) -> bool:
        message = delivered.result()
        if message is not None and message.retain:
            await self.retain_message(session, message.topic, message.data, message.qos)
        return True

    async def _handle_subscription(self, session: Any, *arguments: Any) -> None:
        await super()._handle_subscription(session, *arguments)
        if session.client_id == self._service and self._held is not None:
            for message in self._held:
                self._broadcast_queue.put_nowait(message)
            self._held = None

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
