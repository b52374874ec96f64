"""`tdstream query`."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

import typer

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_service.cli.options import Format, Token, Url
from tdstream_service.cli.tables import Json, print_values, values_view, write_csv

_SCREENFUL = 100
_WATCH_PAUSE = 0.5


def query(
    stream: str,
    states: Annotated[list[str] | None, typer.Argument(help="With none, the visited states.")] = None,
    learner: Annotated[list[str] | None, typer.Option(help="Only this learner; may be repeated.")] = None,
    actions: Annotated[
        bool, typer.Option("--actions", help="Each action's count, Q(s, a) and advantage.")
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(min=1, max=limits.PAGE, help="The N states of highest value, or first by --sort."),
    ] = None,
    sort: Annotated[
        str | None, typer.Option(help="state, or from the highest: value, visits or a learner.")
    ] = None,
    search: Annotated[str | None, typer.Option(help="Only states that contain this text.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date until Ctrl-C.")] = False,
    format: Annotated[Format, typer.Option(help="json and csv give every state.")] = Format.table,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show the current V(s), with the learners side by side."""
    from tdstream.client import Client

    if states and (top or sort or search):
        raise BadInput("--top, --sort and --search choose among all states, so name none with them")
    for_people = format is Format.table
    sort = sort or ("value" if top else "state" if for_people else None)
    with Client(url, token) as client:
        ask = partial(
            client.query,
            stream,
            states or None,
            learners=learner,
            actions=actions,
            stderr=bool(states) and len(states or ()) <= limits.STDERR_STATES and format is not Format.csv,
            search=search,
            sort=sort,
            descending=sort not in (None, "state"),
            limit=top or (_SCREENFUL if for_people else limits.PAGE),
        )
        show = partial(print_pages, ask, format, whole=not top and not for_people)
        if watch:
            _watch(ask, show, for_people)
        else:
            show()


def print_pages(ask: Callable[..., Json], format: str, whole: bool) -> None:
    """Print the reply to `ask`; if `whole`, with all the pages that follow it."""

    def pages() -> Iterator[Json]:
        page = ask()
        yield page
        while whole and page["next"] is not None:
            page = ask(after=page["next"])
            yield page

    if format == "csv":
        write_csv(pages())
    else:
        first, *rest = pages()
        for page in rest:
            first["values"] += page["values"]
            first["next"] = page["next"]
        print_values(first, format)


def _watch(ask: Callable[[], Json], show: Callable[[], Any], for_people: bool) -> None:
    from rich.console import Console
    from rich.live import Live

    try:
        if for_people and Console().is_terminal:
            with Live(auto_refresh=False) as live:
                while True:
                    live.update(values_view(ask()), refresh=True)
                    time.sleep(_WATCH_PAUSE)
        while True:
            show()
            print(end="", flush=True)
            time.sleep(2 * _WATCH_PAUSE)
    except KeyboardInterrupt:
        pass
