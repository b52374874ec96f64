"""The commands, by name."""

from typing import Annotated

import typer

from tdstream_service.cli import stream
from tdstream_service.cli.backup import backup
from tdstream_service.cli.demo import demo
from tdstream_service.cli.evaluate import evaluate
from tdstream_service.cli.export import export
from tdstream_service.cli.feed import feed
from tdstream_service.cli.query import query
from tdstream_service.cli.serve import serve
from tdstream_service.cli.simulate import simulate
from tdstream_service.cli.study import study

# Plain help and tracebacks: the decorated ones take longer to import than a query takes to run.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("tdstream"))
        raise typer.Exit


@app.callback()
def _tdstream(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """V(s) from a live stream of transitions. Start with `tdstream demo`."""


for command in (demo, serve, simulate, feed, query, evaluate, export, backup, study):
    app.command()(command)
app.add_typer(stream.app, name="stream")
