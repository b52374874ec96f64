"""The command line: a thin layer over the library. Commands import what is heavy only when they run."""

import sys

from tdstream_schemas.errors import TdstreamError


def main() -> None:
    from tdstream_service.cli.app import app

    try:
        app(prog_name="tdstream")
    except TdstreamError as error:
        sys.exit(f"tdstream: {error}")
