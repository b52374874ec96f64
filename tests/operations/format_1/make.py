"""How journal.db.gz here was made: `python -m tests.operations.format_1.make FILE`, by a tdstream of format 1.

The sample stands for journals that users have, so it is never made again; a new format gets a new folder.
It has no values.db, which is derived, and would tie it to the learners' arrays.
"""

import gzip
import sys
import tempfile
from pathlib import Path

from tdstream import Client
from tdstream_schemas.batch import make_batch
from tdstream_schemas.frames import Bookmark
from tdstream_service.server import Server
from tdstream_service.stream import JOURNAL

SETTINGS = {"gamma": 0.5, "idle_timeout": "never", "learners": {"mc": {"kind": "mc"}}}
ENVELOPE = {
    "producer": "run-1",
    "seq": 0,
    "transitions": [
        {"state": "A", "action": "left", "reward": 1, "next_state": "B", "agent": "robot", "episode": 1},
        {"state": "01", "reward": 4, "next_state": [1, 2], "agent": "robot", "episode": 2},
        {"state": "B", "action": "right", "reward": 2, "terminated": True, "agent": "robot", "episode": 1},
    ],
}
EVENTS = [{"episode": "visitor", "state": "home"}, {"episode": "visitor", "state": "cart", "reward": 2}]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        with Server(data, http_port=0, mqtt_port=0) as server, Client(server.url) as client:
            client.configure("sample", **SETTINGS)
            client.request("POST", "/v1/streams/sample/transitions", ENVELOPE)
            client.post("sample", EVENTS, events=True)
            batch = make_batch([7], [0.25], [None], terminated=True)
            client.post_batch("sample", batch, Bookmark("log.csv", None, "row 1"))
        Path(sys.argv[1]).write_bytes(gzip.compress(Path(data, "sample", JOURNAL).read_bytes(), mtime=0))
