"""A connection to an MQTT broker that mends itself, on a thread of its own."""

import codecs
import contextlib
import itertools
import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from tdstream.brokers import Broker

TICK = 0.25
_HANDSHAKE = 5.0
# Unlike epoll, poll takes no file descriptor of its own; unlike select, it takes any number.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# Connecting would import this on the link's thread, and a child forked just then could never connect.
codecs.lookup("idna")


class Connection(Client):
    """One connection's paho client. Its acknowledgements can never reach a later connection.

    paho reads a packet with three system calls, each of which gives up the GIL; this reads ahead.
    """

    _ahead = memoryview(b"")

    @property
    def has_read_ahead(self) -> bool:
        return len(self._ahead) > 0

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._ahead:
            self._ahead = memoryview(super()._sock_recv(max(bufsize, 2**16)))
        data, self._ahead = self._ahead[:bufsize], self._ahead[bufsize:]
        return bytes(data)


class _SecureConnection(Connection):
    """OpenSSL corrupts a connection that one thread reads while another writes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._turn = threading.Lock()

    def _sock_recv(self, bufsize: int) -> bytes:
        with self._turn:
            return super()._sock_recv(bufsize)

    def _sock_send(self, buf: bytes | bytearray) -> int:
        with self._turn:
            return super()._sock_send(buf)


class Link:
    """Stays subscribed to `filters` (topic filter → QoS) at one of `brokers`, trying each in turn.

    The callbacks run on the link's thread: `on_ready` after each subscription, `on_read` after a
    run of messages, and `on_tick` a few times a second. Any thread may publish.
    """

    def __init__(
        self,
        brokers: Sequence[Broker],
        client_id: str,
        filters: dict[str, int],
        on_message: Callable[[Connection, MQTTMessage], None],
        *,
        on_ready: Callable[[], None] = lambda: None,
        on_read: Callable[[], None] = lambda: None,
        on_tick: Callable[[], None] = lambda: None,
        persistent: bool = False,
    ) -> None:
        self.ready = threading.Event()
        self.problem: str | None = None  # why it is not connected
        self.denied = False  # the broker answered, and said no
        self.failures = 0
        self._brokers, self._client_id, self._filters = brokers, client_id, filters
        self._on_message, self._on_ready, self._on_read, self._on_tick = (
            on_message,
            on_ready,
            on_read,
            on_tick,
        )
        self._persistent = persistent
        self._connection: Connection | None = None
        self._writing = threading.Lock()
        self._closed = threading.Event()
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="tdstream-link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send at QoS 0, from this thread and without waiting. While disconnected it does nothing."""
        if (connection := self._connection) is not None:
            connection.publish(topic, payload, retain=retain)
            self.write()

    def unsubscribe(self, filters: list[str]) -> None:
        if filters and (connection := self._connection) is not None:
            connection.unsubscribe(filters)
            self.write()

    def write(self) -> None:
        """Hand the socket what it will take now, and leave the rest to the link's thread."""
        with self._writing:
            connection = self._connection
            if connection is not None and (connection.loop_write() or connection.want_write()):
                self._wake()

    def close(self) -> None:
        self._closed.set()
        self._wake()
        self._thread.join(1)  # a connection attempt can't be interrupted, and needn't be waited for

    def abandon(self) -> None:
        """In a forked child: let go of the parent's sockets without a word to the broker."""
        for sock in (self._alarm, self._bell, self._connection.socket() if self._connection else None):
            if sock is not None:
                sock.close()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):
            self._bell.send(b"!")

    def _run(self) -> None:
        pause = 0.0
        with self._alarm, self._bell:
            for broker in itertools.cycle(self._brokers):
                if self._closed.wait(pause):
                    return
                self.denied = False
                try:
                    self._serve(broker)
                except (OSError, ValueError) as error:
                    if not self.denied:
                        self.problem = f"can't reach the broker at {broker}: {error}"
                except Exception:  # a callback's; a link that ended here would look ready for ever
                    logging.getLogger("tdstream").exception("tdstream is connecting again after an error")
                pause = 0.02 if self.ready.is_set() else min(2 * pause + 0.02, 0.5)
                self.ready.clear()
                self._connection = None
                self.failures += 1

    def _connect(self, broker: Broker) -> Connection:
        connection = (_SecureConnection if broker.tls else Connection)(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=not self._persistent,
            reconnect_on_failure=False,
            manual_ack=True,
        )

        def deny(what: str) -> None:
            self.problem, self.denied = f"the broker at {broker} refused {what}", True

        def connected(_client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
            if reason == "Server unavailable":  # as a cluster is while it elects a leader
                raise ConnectionError("it says that it is unavailable")
            if reason.is_failure:
                deny(f"the connection ({reason}); check the user and password, or the token")
            else:
                self._connection = connection
                connection.subscribe(list(self._filters.items()))

        def subscribed(_client: Any, _data: Any, _mid: int, reasons: list[Any], _properties: Any) -> None:
            if any(reason.is_failure for reason in reasons):
                deny(f"the subscription to {', '.join(self._filters)}; check its access rules")
            else:
                self.problem = None
                self.ready.set()
                self._on_ready()

        connection.on_connect, connection.on_subscribe = connected, subscribed
        connection.on_message = lambda _client, _data, message: self._on_message(connection, message)
        connection.on_socket_register_write = lambda *_: None  # so that paho writes only when told to
        # Without this, a round trip waits 40 ms for the peer's delayed acknowledgement.
        connection.on_socket_open = lambda _client, _data, sock: sock.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        if broker.user:
            connection.username_pw_set(broker.user, broker.password)
        if broker.tls:
            connection.tls_set_context(broker.tls)
        connection.connect_timeout = _HANDSHAKE
        connection.connect(broker.host, broker.port, keepalive=20)
        return connection

    def _serve(self, broker: Broker) -> None:
        """Serve one connection until it fails or the link is closed."""
        connection = self._connect(broker)
        sock: Any = connection.socket()
        began = ticked = time.monotonic()
        with sock, _Selector() as selector:
            selector.register(self._alarm, selectors.EVENT_READ)
            selector.register(sock, selectors.EVENT_READ)
            while not self._closed.is_set():
                with self._writing:
                    if connection.want_write():
                        connection.loop_write()
                if connection.socket() is None or self.denied:
                    raise ConnectionError("the connection was lost")
                selector.modify(sock, selectors.EVENT_READ | selectors.EVENT_WRITE * connection.want_write())
                for key, _ in selector.select(TICK):
                    if key.fileobj is self._alarm:
                        self._alarm.recv(4096)
                    else:
                        while not connection.loop_read() and connection.has_read_ahead:
                            pass
                        self._on_read()
                if (now := time.monotonic()) - ticked >= TICK:
                    ticked = now
                    with self._writing:
                        connection.loop_misc()
                    if self.ready.is_set():
                        self._on_tick()
                    elif now - began > _HANDSHAKE and self._connection is None:
                        raise TimeoutError("it doesn't answer as an MQTT broker")
            with self._writing:
                connection.disconnect()
                connection.loop_write()
