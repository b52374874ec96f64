"""Ctrl-C as a request to finish, for commands that have results to print."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signal(stop: threading.Event) -> Iterator[None]:
    """Within the block, Ctrl-C or SIGTERM sets `stop`, and a second one interrupts."""

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        # From another thread, since this one may have been interrupted while it held the event's lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
