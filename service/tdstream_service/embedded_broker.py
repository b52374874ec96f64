"""The service's own broker: a child process, started again if it dies."""

import contextlib
import json
import logging
import subprocess
import sys
import threading

log = logging.getLogger(__name__)


class EmbeddedBroker:
    def __init__(self, host: str, port: int, token: str | None, service: str) -> None:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._options = json.dumps({"address": address, "token": token, "service": service}).encode() + b"\n"
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._start()
        self._thread = threading.Thread(target=self._supervise, name="broker", daemon=True)
        self._thread.start()

    def _start(self) -> None:
        # In a session of its own, so that Ctrl-C leaves it running until the service has drained it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tdstream_service.relay"],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # it has died already, which the supervisor will see
            self.process.stdin.write(self._options)

    def _supervise(self) -> None:
        while True:
            code = self.process.wait()
            assert self.process.stdin is not None
            self.process.stdin.close()
            if self._closed.wait(0.2):
                return
            with self._lock:
                if not self._closed.is_set():
                    log.warning("the embedded broker ended with status %d; starting it again", code)
                    self._start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self.process.kill()
        self._thread.join()
