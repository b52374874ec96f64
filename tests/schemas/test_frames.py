import random

import msgspec
import numpy as np
import pytest

from tdstream import BadInput
from tdstream_schemas.batch import make_batch
from tdstream_schemas.frames import Bookmark, Content, decode_content, decode_header, encode_body, frame
from tdstream_service import Evaluator


def spelled(batch):
    columns = {name: column.spelled() for name, column in batch.keyed().items()}
    keyed = {
        name: [None if code < 0 else keys[code] for code in codes] for name, (codes, keys) in columns.items()
    }
    return keyed, batch.reward.tolist(), batch.flags.tolist()


def sample(rows):
    rng = np.random.default_rng(rows)
    return make_batch(
        rng.integers(-3, 70_000, rows),
        rng.normal(size=rows),
        [f"s{n}" for n in rng.integers(0, 5, rows)],
        actions=[None if n else (1, 2) for n in rng.integers(0, 2, rows)],
        terminated=rng.random(rows) < 0.2,
        episode=7,
    )


@pytest.mark.parametrize("rows", [1, 2, 31, 32, 1000])
def test_a_frame_gives_back_what_was_put_in(rows):
    sent = Content(sample(rows), 0.5, [[0.0, 1.0]], Bookmark("file", None, "10"))
    data = frame(encode_body(sent), seq=9, first=4)
    received = decode_content(data)
    assert decode_header(data)[:2] == (9, 4)
    assert spelled(received.batch) == spelled(sent.batch)
    assert received[1:] == sent[1:]


def altered(change):
    body = msgspec.msgpack.decode(encode_body(Content(sample(4))))
    change(body)
    return frame(msgspec.msgpack.encode(body))


def column(name, code, values):
    return altered(lambda body: body["columns"].update({name: [code, np.array(values, code).tobytes()]}))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"state": "A", "reward": 1, "terminated": true}', "not a tdstream frame"),
        (b"TDS\x02" + bytes(30), "version 2"),
        (frame(b"", seq=1, first=2), "first <= seq"),
        (frame(encode_body(Content(sample(4))))[:-1], "checksum"),
        (frame(b"\x91" * 100_000), "malformed"),
        (frame(b"\x81\xa1x" + b"\x91" * 100_000), "malformed"),
        (altered(lambda body: body.update(rows=2**40)), "rows"),
        (altered(lambda body: body["columns"].pop("reward")), "no reward column"),
        (column("state", "i4", [1, 2, 3]), "state has 12 bytes"),
        (column("state", "f8", [1, 2, 3, 4]), "state can't have the type"),
        (column("next_state", "i4", [0, 0, 99, 0]), r"next_state\[2\] has an index out of range"),
        (column("action", "i1", [0, -2, 0, 0]), r"action\[1\] has an index out of range"),
        (column("next_state", "i1", [-1]), "next_state.* is missing"),
        (column("reward", "f8", [0, 0, 0, np.nan]), r"reward\[3\] must be a finite"),
        (column("reward", "f8", [1e308]), "reward.* at most"),
        (column("flags", "u1", [0, 4, 0, 0]), "flags.* unknown"),
        (column("flags", "i1", [-1]), "flags must have the type u1"),
        (altered(lambda body: body["keys"].update(action=["x" * 5000])), "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_is_refused_with_its_cause(data, cause):
    with pytest.raises(BadInput, match=cause):
        decode_content(data)


def test_a_mutated_frame_is_refused_or_can_be_learned():
    rng = random.Random(1)
    bodies = [encode_body(Content(sample(rows))) for rows in (1, 5, 40)]
    refused = rows = 0
    with Evaluator(follow=False) as evaluator:
        for _ in range(1500):
            body = bytearray(rng.choice(bodies))
            for _ in range(rng.randint(1, 3)):
                body[rng.randrange(len(body))] = rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])
            try:
                batch = decode_content(frame(bytes(body))).batch
                evaluator.send_columns(batch)
                rows += len(batch)
            except BadInput:
                refused += 1
        assert evaluator.counts["transitions"] == rows > 1000
        assert refused > 500
        assert sum(evaluator.values(learners=["td0"])["visits"]) == rows
