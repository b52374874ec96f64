"""`tdstream evaluate`"""

from contextlib import ExitStack
from functools import partial
from typing import Annotated

import typer

from tdstream_schemas import limits
from tdstream_service.cli import reading
from tdstream_service.cli.options import Format
from tdstream_service.cli.query import print_pages
from tdstream_service.cli.tables import printable

_TABLE_ROWS = 20


def evaluate(
    files: reading.Files,
    gamma: reading.Gamma = None,
    format: Annotated[Format, typer.Option(help="JSON and CSV hold every state.")] = Format.table,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, max=limits.PAGE, metavar="N", help="Only the most visited states.", show_default=False
        ),
    ] = None,
    column: reading.Column = None,
    skip_bad_rows: reading.SkipBadRows = False,
    decimal: reading.Decimal = None,
    encoding: reading.Encoding = "utf-8-sig",
    goal: reading.Goal = None,
    reward: reading.Reward = None,
    open_ends: reading.OpenEnds = False,
    time_format: reading.TimeFormat = None,
) -> None:
    """The values of logs or offline data sets, with no service. Nothing is kept."""
    from tdstream.files.deliveries import plan
    from tdstream.files.feeding import mappings, notes
    from tdstream.files.logs import read_logs
    from tdstream.files.options import Options
    from tdstream.files.wishes import Wishes, settings_for

    options = Options(reading.columns_of(column), open_ends, skip_bad_rows, decimal, time_format, encoding)
    wishes = Wishes(gamma, goal or (), reading.rewards_of(reward))
    with ExitStack() as stack:
        with reading.reporting() as (say, progress), read_logs(files, options, progress) as logs:
            for line in mappings(logs):
                say(line)
            settings, deliveries = settings_for(logs, wishes, None), plan(logs, {}, new=True)
            for line in notes(logs, deliveries):
                say(line)

            from tdstream_service.evaluator import Evaluator  # only now, so that a bad file is refused sooner

            evaluator = stack.enter_context(Evaluator(**settings))
            for delivery in deliveries:
                for batch, _ in delivery.batches(progress):
                    evaluator.send_columns(batch)
            say(reading.summary(evaluator.counts))

        title = printable(files[0]) + f" and {len(files) - 1} more" * (len(files) > 1)
        whole = not top and format is not Format.table
        ask = partial(
            evaluator.query,
            limit=limits.PAGE if whole else top or _TABLE_ROWS,
            sort=None if whole else "visits",
            descending=not whole,
        )
        print_pages(lambda **page: ask(**page) | {"stream": title}, format, whole)
