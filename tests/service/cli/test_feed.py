import json
import os
import socket
import subprocess
import sys
import time

import pytest

import tdstream
from tdstream import NotFound, Unavailable
from tests.clients.files.reading import INPUTS, values


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_feed_shows_its_mapping_counts_and_values_and_export_writes_them_out(cli, name, tmp_path):
    fed = cli("feed", name, INPUTS / "clicks.csv", "--goal", "purchase")
    assert "events with episode=session_id, time=timestamp, state=event" in fed.stderr
    assert "Fed 6 rows." in fed.stdout and "episodes 3" in fed.stdout and "0.3333" in fed.stdout
    assert "Wrote 6 transitions" in cli("export", name, tmp_path / "out.parquet").stdout


def test_with_no_service_feed_says_how_to_start_one():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match=r"tdstream serve.*tdstream evaluate"):
            tdstream.feed("s", INPUTS / "clean.csv", url=f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_lines_on_standard_input_count_as_they_arrive(service, client, name):
    def await_transitions(count):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and process.poll() is None:
            try:
                if client.stream(name)["transitions"] == count:
                    return
            except NotFound:
                pass
            time.sleep(0.02)
        pytest.fail(f"the stream never held {count} transitions")

    command = [
        sys.executable,
        "-m",
        "tdstream_service",
        "feed",
        name,
        "-",
        "--gamma",
        "1",
        "--url",
        service.url,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        text = lines(
            {"episode": 1, "obs": "z", "reward": 7, "done": True},
            {"episode": 2, "obs": "a", "reward": 1, "next_obs": "b"},
            {"episode": 2, "obs": "b", "reward": 2, "done": True},
        ).encode()
        first = text.index(b"\n") + 1
        for count, part in enumerate([text[:first], text[first:-9], text[-9:]], 1):
            os.write(process.stdin.fileno(), part)
            await_transitions(count)
    assert process.returncode == 0
    assert values(client, name) == {"z": 7, "a": 3, "b": 2}


def test_a_bad_line_on_standard_input_stops_the_feed_after_the_lines_before_it(cli, client, name):
    step = {"s": "a", "r": 1, "done": True}
    fed = cli("feed", name, "-", input=lines(step) + "oops\n" + lines(step))
    assert fed.returncode == 1
    assert "line 2 is not a JSON object. Rows fed before that: 1" in fed.stderr
    assert client.stream(name)["transitions"] == 1


def test_events_on_standard_input_are_live_events(cli, client, name):
    text = lines({"session": 1, "page": "home"}) + "oops\n" + lines({"session": 1, "page": "buy"})
    options = "--goal", "buy", "--idle-timeout", "never", "--skip-bad-rows"
    assert "Fed 2 rows and skipped 1." in cli("feed", name, "-", *options, input=text).stdout
    assert values(client, name) == {"home": 1, "buy": 1}
