import gzip
from pathlib import Path

from tdstream_service.stream import JOURNAL
from tests.operations.format_1.make import ENVELOPE


def test_a_journal_of_format_1_goes_on_from_where_it_was(service, client, name):
    (service.catalog.data / name).mkdir()
    sample = Path(__file__).with_name("format_1") / f"{JOURNAL}.gz"
    (service.catalog.data / name / JOURNAL).write_bytes(gzip.decompress(sample.read_bytes()))

    status = client.stream(name)
    assert [status[field] for field in ("gamma", "transitions", "episodes", "open_episodes")] == [
        0.5,
        5,
        2,
        2,
    ]
    assert client.bookmarks(name) == {"log.csv": "row 1"}
    again = client.request("POST", f"/v1/streams/{name}/transitions", ENVELOPE).json()
    assert again == {"accepted": 0, "seq": 0, "refused": []}

    client.post(name, [{"state": [1, 2], "reward": 8, "terminated": True, "agent": "robot", "episode": 2}])
    client.post(name, [{"episode": "visitor", "state": "paid", "reward": 8, "terminated": True}], events=True)
    table = client.values(name)
    values = {"A": 2, "B": 2, "01": 8, "[1,2]": 8, "home": 3, "cart": 6, "paid": 8, "7": 0.25}
    assert dict(zip(table["state"], table["value"], strict=True)) == values
    assert client.stream(name)["cuts"] == 0
