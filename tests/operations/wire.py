"""A loopback TCP forwarder in front of a broker, whose connections can be cut."""

import contextlib
import socket
import threading

from tests.programs import free_port


class Wire:
    """While `deaf`, what the broker sends is thrown away."""

    def __init__(self, broker_url):
        port = free_port()
        self.url, self.deaf = f"mqtt://127.0.0.1:{port}", False
        self._target = "127.0.0.1", int(broker_url.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", port))
        self._open = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            self._open.add(near)
            back = threading.Thread(target=self._pump, args=(far, near, lambda: self.deaf), daemon=True)
            back.start()
            self._pump(near, far, lambda: False)
            back.join()
        self._open.discard(near)

    def _pump(self, source, sink, discarding):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if not discarding():
                    sink.sendall(data)
        _shut(source, sink)

    def cut(self):
        _shut(*list(self._open))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self._listener, *list(self._open))
        self._listener.close()


def _shut(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
