import contextlib
import resource
import sqlite3
import sys
import time

import httpx
import pytest

from tdstream import Client, Producer
from tdstream_schemas.errors import Unavailable
from tdstream_service.intake.ledger import Ledger
from tdstream_service.stream import JOURNAL, VALUES
from tests.operations.bare import count, publish
from tests.operations.traffic import Agents, gap, settled, walk
from tests.operations.warm import WarmService
from tests.programs import eventually

STEP = {"state": 0, "reward": 1, "terminated": True}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_full_disk_stops_receipts_and_loses_nothing_and_the_service_resumes(queued):
    def limit_files(size):
        resource.prlimit(queued.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    client = queued.client
    publish(queued.broker_url, "bare", range(10))
    with Agents("frames", queued.broker_url) as agents:
        eventually(lambda: count(client, "frames") > 1000 and count(client, "bare") == 10)
        limit_files(20_000)
        eventually(lambda: not queued.is_ready())
        stored = count(client, "frames")
        publish(queued.broker_url, "bare", range(10, 500))
        publish(queued.broker_url, "new", range(100))
        with pytest.raises(Unavailable, match=JOURNAL):
            client.post("bare", [STEP])
        time.sleep(1.5)  # long enough for the service to try again, and to fail a checkpoint
        assert httpx.get(f"{queued.url}/healthz").status_code == 503
        assert count(client, "frames") == stored < sum(agents.sent)
        assert client.value("frames", 0, "td0") is not None
        limit_files(resource.RLIM_INFINITY)
    agents.check(client)
    eventually(lambda: (count(client, "bare"), count(client, "new")) == (500, 100))
    eventually(queued.is_ready)


def test_a_message_that_meets_a_bug_is_refused_and_those_around_it_count(service, client, name, monkeypatch):
    def take(ledger, deliveries, take=Ledger.take):
        take(ledger, deliveries)
        if any(b'"state": 1,' in delivery.payload for delivery in deliveries):
            raise RuntimeError("a bug")

    monkeypatch.setattr(Ledger, "take", take)
    publish(service.broker_url, name, range(5))
    eventually(lambda: count(client, name) == 4)
    assert client.values(name)["state"] == ["0", "2", "3", "4"]


def test_a_slow_reader_pauses_the_stream_before_the_wal_outgrows_its_bound(
    service, client, name, monkeypatch
):
    monkeypatch.setattr("tdstream_service.storage.database.WAL_BYTES", 2**20)
    monkeypatch.setattr("tdstream_service.storage.database.BUSY_SECONDS", 0.1)
    monkeypatch.setattr("tdstream_service.storage.journal._CHECK_WAL_EVERY", 2**20)
    client.configure(name, learners={"td0": {"kind": "td0"}})
    journal = service.catalog.data / name / JOURNAL
    with contextlib.closing(sqlite3.connect(journal)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM blocks").fetchall()
        with Agents(name, service.broker_url, count=1, batch=50_000, pause=0.05) as agents:
            assert "has been reading" in eventually(lambda: client.stream(name)["error"])
            assert journal.with_name(f"{JOURNAL}-wal").stat().st_size < 2**23
            reader.execute("COMMIT")
    agents.check(client)


def test_keep_bounds_the_journal_but_spares_what_no_checkpoint_has_and_a_relearn_says_where_it_starts(
    tmp_path,
):
    with WarmService(tmp_path / "data") as service, Client(service.url) as client:
        client.configure("lake", keep=2**20, follow=False)
        with Producer("lake", service.broker_url) as producer:
            producer.send_batch(*walk(0, 0, 500_000))
            producer.flush()
            eventually(lambda: client.stream("lake")["journal_bytes"] <= 2**20)
            eventually(lambda: (service.data / "lake" / JOURNAL).stat().st_size <= 2**21)
            producer.send_batch(*walk(0, 500_000, 800_000))
        before = settled(client, "lake")
        client.configure("lake")  # wakes the intake, which trims what it may
        service.kill()
        service.start()
        assert gap(settled(client, "lake"), before) < 1e-9

        eventually(lambda: client.stream("lake")["journal_bytes"] <= 2**20)
        start = client.configure("lake", gamma=0.5)["journal_start"]
        assert client.query("lake", [0])["window"]["start"] == start > 500_000


def test_values_deleted_under_a_running_service_are_written_again(service, client, name):
    values = service.catalog.data / name / VALUES
    client.post(name, [STEP])
    values.unlink()
    client.post(name, [STEP])
    eventually(values.exists)
