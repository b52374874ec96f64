import pytest

from tdstream import Client
from tests.operations.warm import WarmService
from tests.programs import Mosquitto


@pytest.fixture(scope="module")
def queued(tmp_path_factory):
    """A service process on Mosquitto. A test that stops either starts it again."""
    folder = tmp_path_factory.mktemp("queued")
    with Mosquitto(folder / "mosquitto") as broker, WarmService(folder / "data", broker.url) as service:
        service.mosquitto = broker
        with Client(service.url) as service.client:
            yield service
