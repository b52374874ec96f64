"""What a stream's journal holds, in a form that is easy to compare."""

from tdstream_schemas.batch import TERMINATED, TRUNCATED

_FLAGS = {0: "on", TERMINATED: "terminated", TRUNCATED: "truncated"}


def trajectories(client, stream):
    """Each trajectory as a list of (state, next state, flag), in the order of their first steps."""
    found, under_way = [], {}
    for batch in client.journal(stream):
        columns = map(_keys, (batch.episode, batch.state, batch.next_state))
        for episode, state, next_state, flags in zip(*columns, batch.flags.tolist(), strict=True):
            if episode not in under_way:
                found.append(under_way.setdefault(episode, []))
            under_way[episode].append((state, None if flags == TERMINATED else next_state, _FLAGS[flags]))
            if flags:
                del under_way[episode]
    return found


def _keys(column):
    return [str(code) if column.keys is None else column.keys[code] for code in column.codes.tolist()]
