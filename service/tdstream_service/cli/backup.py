"""`tdstream backup`."""

from pathlib import Path
from typing import Annotated

import typer

from tdstream_schemas.errors import Unavailable
from tdstream_schemas.topics import stream_name
from tdstream_service.cli.options import DEFAULT_DATA, Data


def backup(
    target: Annotated[Path, typer.Argument(help="A new folder. To restore, serve it with --data.")],
    data: Data = DEFAULT_DATA,
    stream: Annotated[
        list[str] | None, typer.Option(help="Copy only this stream; repeat it.", show_default="all")
    ] = None,
) -> None:
    """Copy the data folder, while the service runs or not, and check the copy."""
    from tdstream_service.backup import back_up

    outcomes = back_up(data, target, [stream_name(name) for name in stream or ()])
    for name, outcome in outcomes.items():
        if isinstance(outcome, int):
            print(f"{name}: {outcome:,} transitions")
    if failures := [f"{name} ({why})" for name, why in outcomes.items() if not isinstance(why, int)]:
        raise Unavailable(f"the backup in {target} lacks {', '.join(failures)}")
