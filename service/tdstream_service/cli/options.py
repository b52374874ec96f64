"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DATA = Path("tdstream-data")

Url = Annotated[
    str | None,
    typer.Option("--url", envvar="TDSTREAM_URL", help="The service.", show_default="http://127.0.0.1:8300"),
]
Broker = Annotated[
    str | None,
    typer.Option(
        "--broker",
        envvar="TDSTREAM_BROKER",
        help="The MQTT broker, or several with commas.",
        show_default=False,
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token",
        envvar="TDSTREAM_TOKEN",
        help="The service's token. Prefer the variable: other users can see a command line.",
    ),
]
Data = Annotated[
    Path, typer.Option("--data", envvar="TDSTREAM_DATA", help="The folder that holds the streams.")
]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
