"""`tdstream feed`"""

from typing import Annotated

import typer

from tdstream_service.cli import reading
from tdstream_service.cli.options import Token, Url

_FIRST_VALUES = 10


def feed(
    stream: Annotated[str, typer.Argument(help="The stream to add to. It is made if need be.")],
    files: reading.Files,
    gamma: reading.Gamma = None,
    new_sessions: Annotated[
        bool,
        typer.Option(
            "--new-sessions", "--new-episodes", help="Nothing in this log is part of one fed before."
        ),
    ] = False,
    column: reading.Column = None,
    skip_bad_rows: reading.SkipBadRows = False,
    decimal: reading.Decimal = None,
    encoding: reading.Encoding = "utf-8-sig",
    goal: reading.Goal = None,
    reward: reading.Reward = None,
    open_ends: reading.OpenEnds = False,
    time_format: reading.TimeFormat = None,
    idle_timeout: reading.IdleTimeout = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Add logs or offline data sets to a stream. Nothing counts twice."""
    import tdstream
    from tdstream.files.logs import counted
    from tdstream_service.cli.tables import print_values

    with reading.reporting() as (say, progress):
        fed = tdstream.feed(
            stream,
            *files,
            gamma=gamma,
            columns=reading.columns_of(column),
            goal=goal or (),
            rewards=reading.rewards_of(reward),
            open_ends=open_ends,
            skip_bad_rows=skip_bad_rows,
            new_sessions=new_sessions,
            decimal=decimal,
            time_format=time_format,
            encoding=encoding,
            idle_timeout=idle_timeout and (reading.number(idle_timeout) or idle_timeout),
            url=url,
            token=token,
            say=say,
            progress=progress,
        )
    print(f"Fed {counted(fed.added, 'row')}" + f" and skipped {fed.skipped:,}" * bool(fed.skipped) + ".")
    if fed.added or fed.already:
        with tdstream.Client(url, token=token) as client:
            print(f"{stream} holds: {reading.summary(client.stream(stream))}")
            print_values(client.query(stream, limit=_FIRST_VALUES, sort="visits", descending=True), "table")
