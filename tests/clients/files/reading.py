"""Reading files as plain tuples."""

from pathlib import Path

from tdstream.files.deliveries import plan
from tdstream.files.logs import read_logs
from tdstream.files.options import Options, quietly

INPUTS = Path(__file__).parent / "inputs"
ENDS = {0: "", 1: "terminated", 2: "truncated"}
HEADER = "state,reward,next_state,terminated\n"
CLEAN = [("1", 0.5, "2", ""), ("2", 1.5, None, "terminated"), ("1", 0, "2", ""), ("2", 3, None, "terminated")]
CLICKS = ["home cart purchase", "home cart", "home"]


def keys(column):
    codes, names = column.spelled()
    return [None if code < 0 else names[code] for code in codes]


def read(*paths, **options):
    """The rows, as (state, reward, next state, end) or an event's (state, reward, end); and the notes."""
    rows = []
    with read_logs(paths, Options(**options)) as logs:
        for delivery in plan(logs, {}, new=True):
            for batch, _ in delivery.batches(quietly):
                ends = [ENDS[flag] for flag in batch.checked().flags]
                columns = [keys(batch.state), batch.reward.tolist()]
                if batch.next_state:
                    following = zip(keys(batch.next_state), ends, strict=True)
                    columns.append([None if end == "terminated" else key for key, end in following])
                rows += zip(*columns, ends, strict=True)
        return rows, "\n".join(logs.notes)


def steps(*paths, **options):
    return read(*paths, **options)[0]


def sessions(*paths, **options):
    """Each session's events, with `...` after those that were truncated."""
    marks = {"": " ", "terminated": "\n", "truncated": " ...\n"}
    return "".join(state + marks[end] for state, _, end in steps(*paths, **options)).splitlines()


def values(client, stream, learner="mc"):
    table = client.values(stream, learners=[learner])
    return dict(zip(table["state"], table[learner], strict=True))
