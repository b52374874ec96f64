"""`tdstream` commands forked from a process that has already loaded the service and its kernels.

Each is a real process that runs the real command, but starts in a tenth of a second, not in several.
"""

import contextlib
import functools
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.programs import ROOT, Service

_CONTEXT = multiprocessing.get_context("forkserver")


def _run(arguments, log, env):
    from tdstream_service.cli import main

    with open(log, "a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    main()


@functools.cache
def _warm_up():
    _CONTEXT.set_forkserver_preload(["tests.operations.preloaded"])
    with contextlib.chdir(ROOT):
        multiprocessing.forkserver.ensure_running()


class Forked:
    """The command `tdstream ARGUMENTS`, with as much of Popen's interface as the tests use."""

    def __init__(self, arguments, log, env=None):
        _warm_up()
        options = list(map(str, arguments)), log, dict(env or os.environ)
        self._process = _CONTEXT.Process(target=_run, args=options, daemon=True)
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def interrupt(self):
        os.kill(self.pid, signal.SIGINT)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"still running after {timeout} s"
        return self.poll()


class WarmService(Service):
    def launch(self):
        return Forked(self.command[3:], self.log, self.env)


def tdstream(*arguments, env=None):
    """Run a command to its end, and return its status and all that it printed."""
    with tempfile.NamedTemporaryFile() as log:
        command = Forked(arguments, log.name, env)
        try:
            return command.wait(180), Path(log.name).read_text()
        finally:
            command.kill()
