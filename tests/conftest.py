import itertools
import os
import subprocess
import sys

import pytest

from tdstream import Client
from tdstream_service.server import Server
from tests.programs import Mosquitto

_numbers = itertools.count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI installs all that tests need, yet: {report.longrepr}"
    return report


pytest_make_collect_report = pytest_runtest_makereport  # a whole file may be skipped, too


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("TDSTREAM_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A running service on its embedded broker, shared by all tests."""
    with Server(tmp_path_factory.mktemp("data"), http_port=0, mqtt_port=0) as server:
        yield server


@pytest.fixture(scope="session")
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def name(request):
    """A stream name that no other test uses. The shared service drops the stream afterwards."""
    name = f"stream-{next(_numbers)}"
    catalog = request.getfixturevalue("service").catalog if "service" in request.fixturenames else None
    yield name
    # Or its files would soon take more descriptors than the select() of a plain paho client can watch.
    if catalog and name in catalog.streams:
        catalog.delete(name)


@pytest.fixture
def cli(service):
    """Runs `tdstream ARGUMENTS` against the shared service, and returns the finished process."""

    def run(*arguments, input=None, timeout=120, **options):
        env = os.environ | {
            "TDSTREAM_URL": service.url,
            "TDSTREAM_BROKER": service.broker_url,
            "COLUMNS": "160",
        }
        command = [sys.executable, "-m", "tdstream_service", *map(str, arguments)]
        return subprocess.run(
            command, env=env, input=input, capture_output=True, text=True, timeout=timeout, **options
        )

    return run


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker
