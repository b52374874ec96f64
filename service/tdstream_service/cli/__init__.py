"""The command line: a thin layer over the library. Commands import what is heavy only when they run."""

import io
import sys

from tdstream_schemas.errors import TdstreamError


def main() -> None:
    from tdstream_service.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # on Windows, a pipe's own has no γ
    try:
        app(prog_name="tdstream")
    except TdstreamError as error:
        sys.exit(f"tdstream: {error}")
