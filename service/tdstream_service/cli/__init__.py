"""The command line: a thin layer over the library. Commands import what is heavy only when they run."""

import io
import sys

from tdstream_schemas.errors import TdstreamError


def main() -> None:
    from tdstream_service.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a pipe's own encoding has no γ.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app(prog_name="tdstream")
    except TdstreamError as error:
        sys.exit(f"tdstream: {error}")
