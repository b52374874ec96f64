import contextlib
import random
import shutil
import sqlite3

import httpx
import pytest

from tdstream import Client, Producer
from tdstream.outbox import Undelivered
from tdstream_schemas.errors import Unavailable
from tdstream_schemas.messages import Query
from tdstream_service.catalog import Catalog
from tdstream_service.queries import table_reply
from tdstream_service.stream import JOURNAL, VALUES
from tests.operations.traffic import gap, settled, walk
from tests.operations.warm import WarmService, tdstream
from tests.programs import eventually


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def execute(path, sql):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(sql)


def spoil_steps(folder):
    execute(folder / JOURNAL, "UPDATE blocks SET steps = zeroblob(length(steps))")
    (folder / VALUES).unlink()


TRIALS = 12
REBUILT = {
    "deleted": lambda folder: (folder / VALUES).unlink(),
    "emptied": lambda folder: (folder / VALUES).write_bytes(b""),
    "overwritten": lambda folder: overwrite(folder / VALUES, 20_000, b"\xff" * 200_000),
    "altered": lambda folder: execute(folder / VALUES, "UPDATE pages SET data = zeroblob(length(data))"),
}
REFUSED = {
    "not-sqlite": (lambda folder: overwrite(folder / JOURNAL, 0, b"x" * 100), "journal.db is damaged"),
    "cut-short": (
        lambda folder: (folder / JOURNAL).write_bytes((folder / JOURNAL).read_bytes()[:50_000]),
        "journal.db is damaged",
    ),
    "other-gamma": (
        lambda folder: execute(folder / JOURNAL, "UPDATE meta SET json = replace(json, '0.75', '0.74')"),
        "journal.db is damaged .its record of",
    ),
    "spoilt-steps": (spoil_steps, "journal.db is damaged .a record doesn't match"),
    "newer": (
        lambda folder: execute(folder / JOURNAL, "PRAGMA user_version = 2"),
        "journal.db has format version 2, but this tdstream reads up to version 1",
    ),
}


@pytest.fixture(scope="module")
def harmed(tmp_path_factory):
    """A service that has started on copies of the stream `sound`, each harmed in its own way."""
    with WarmService(tmp_path_factory.mktemp("harmed") / "data") as service, Client(service.url) as client:
        client.configure("sound", gamma=0.75)
        with Producer("sound", service.broker_url) as producer:
            producer.send_batch(*walk(0, 0, 20_000))
        service.stop()
        service.sound = shutil.copytree(service.data / "sound", service.data.with_name("sound"))
        for name, harm in (REBUILT | {name: harm for name, (harm, _) in REFUSED.items()}).items():
            harm(shutil.copytree(service.sound, service.data / name))
        service.journals = {name: (service.data / name / JOURNAL).read_bytes() for name in REFUSED}
        service.client = client
        yield service.start()


@pytest.mark.parametrize("name", REBUILT)
def test_lost_or_damaged_values_are_learned_again_from_the_journal(harmed, name):
    assert gap(settled(harmed.client, name), settled(harmed.client, "sound")) < 1e-9


@pytest.mark.parametrize("name", REFUSED)
def test_a_journal_that_is_damaged_or_newer_is_reported_and_takes_nothing_in(harmed, name):
    eventually(lambda: name in httpx.get(f"{harmed.url}/healthz").json()["damaged"])
    with pytest.raises(Unavailable, match=REFUSED[name][1]):
        harmed.client.post(name, [{"state": 0, "reward": 1, "terminated": True}])


def test_a_producer_is_told_of_the_damage(harmed):
    with (
        pytest.raises(Undelivered, match="is damaged"),
        Producer("cut-short", harmed.broker_url, timeout=1) as lost,
    ):
        lost.send(0, None, 1.0, 1)


def test_a_damaged_journal_is_left_as_it_was(harmed):
    assert harmed.stop() == 0
    assert {name: (harmed.data / name / JOURNAL).read_bytes() for name in REFUSED} == harmed.journals
    harmed.start()


def test_a_backup_names_the_damaged_streams_and_holds_the_others(harmed, tmp_path):
    status, output = tdstream("backup", tmp_path / "copy", "--data", harmed.data)
    assert status == 1 and all(f"{name} ({harmed.data / name / JOURNAL}" in output for name in REFUSED), (
        output
    )
    assert {path.parent.name for path in tmp_path.glob(f"copy/*/{JOURNAL}")} == {"sound", *REBUILT}


@pytest.mark.parametrize("file", [JOURNAL, VALUES])
def test_random_damage_gives_the_right_values_or_none(harmed, tmp_path, file):
    right, chance = settled(harmed.client, "sound"), random.Random(0)
    content = (harmed.sound / file).read_bytes()
    for trial in range(TRIALS):
        folder = shutil.copytree(harmed.sound, tmp_path / str(trial) / "lake")
        if file == JOURNAL:
            (folder / VALUES).unlink()
        page = 16384 * chance.randrange(min(len(content) // 16384, 14))  # where the tables have their roots
        offset = page + chance.choice([chance.randrange(16), 16383 - chance.randrange(1200)])
        overwrite(folder / file, offset, chance.randbytes(2))
        with contextlib.closing(Catalog(folder.parent)) as catalog:
            catalog.open()
            if stream := catalog.streams.get("lake"):
                table = table_reply(stream, Query(limit=1000), None)["columns"]
                assert (file == JOURNAL and stream.intake.trouble) or gap(table, right) < 1e-9, offset
            else:
                assert file == JOURNAL, catalog.broken


def test_a_data_folder_that_was_moved_away_is_not_made_again(tmp_path):
    with contextlib.closing(Catalog(tmp_path / "data")) as catalog:
        (tmp_path / "data").rename(tmp_path / "moved")
        with pytest.raises(Unavailable, match="can't create"):
            catalog.get("new", create=True)
    assert not (tmp_path / "data").exists()
