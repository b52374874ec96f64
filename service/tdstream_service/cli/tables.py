"""A values reply as a table for people, as JSON or as CSV."""

import csv
import json
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import RenderableType

Json = dict[str, Any]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would obey."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def as_text(cell: str) -> str:
    """A cell that a spreadsheet won't run as a formula."""
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell


def print_values(reply: Json, format: str = "table") -> None:
    if format == "table":
        from rich.console import Console

        console = Console()
        view = values_view(reply)
        if not console.is_terminal:  # a pipe gets every digit
            console.width = 10_000
        console.print(view)
    elif format == "json":
        print(json.dumps(reply))
    else:
        write_csv([reply])


def write_csv(pages: Iterable[Json]) -> None:
    """One row a state; or, if the reply has actions, one row an action."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, page in enumerate(pages):
        rows = page["values"]
        if rows and "actions" in rows[0]:
            heading = ["state", "action", "count", "q", "advantage"]
            lines = [
                [as_text(row["state"]), as_text(action["action"]), *(action[field] for field in heading[2:])]
                for row in rows
                for action in row["actions"]
            ]
        else:
            heading = ["state", "value", "visits", *(rows[0]["estimates"] if rows else ())]
            lines = [
                [
                    as_text(row["state"]),
                    row["value"],
                    row["visits"],
                    *(e["value"] for e in row["estimates"].values()),
                ]
                for row in rows
            ]
        writer.writerows(lines if number else [heading, *lines])


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    value = round(value, 12) + 0.0  # neither rounding noise nor a signed zero
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"


def _estimate(estimate: Json) -> str:
    error = "" if estimate["stderr"] is None else f" ±{estimate['stderr']:.2g}"
    return f"{_number(estimate['value'])}{'*' if estimate.get('old') else ''}{error}"


def values_view(reply: Json) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    rows = reply["values"]
    names = list(rows[0]["estimates"]) if rows else []
    tables = [Table(box=box.SIMPLE_HEAD, show_edge=False)]
    tables[0].add_column("state", overflow="fold")
    for column in ("visits", *names):
        tables[0].add_column(column, justify="right", style="bold" if column == reply["primary"] else None)
    for row in rows:
        tables[0].add_row(
            Text(printable(row["state"])), f"{row['visits']:,}", *map(_estimate, row["estimates"].values())
        )
    if rows and "actions" in rows[0]:
        tables.append(Table("state", "action", box=box.SIMPLE_HEAD))
        for column in ("count", "Q(s, a)", "advantage"):
            tables[1].add_column(column, justify="right")
        for row in rows:
            for action in row["actions"]:
                labels = (Text(printable(text)) for text in (row["state"], action["action"]))
                tables[1].add_row(
                    *labels, f"{action['count']:,}", _number(action["q"]), _number(action["advantage"])
                )
    title = f"{reply['stream']}: {reply['transitions']:,} transitions, γ = {reply['gamma']:g}"
    return Group(
        Text(title, "bold"), *(tables if rows else ()), *(Text(printable(line)) for line in _foot(reply))
    )


def window_line(window: Json) -> str:
    if window["changed"] is None:
        return f"Values reach back {window['transitions']:,} transitions, to position {window['start']:,}."
    return (
        f"The policy or task changed, so values describe the last {window['transitions']:,} transitions "
        f"(since {window['changed']})."
    )


def _foot(reply: Json) -> list[str]:
    rows = reply["values"]
    estimates = [(name, estimate) for row in rows for name, estimate in row["estimates"].items()]
    lines = (
        [] if rows else ["No state matches." if reply["transitions"] else "No state has been visited yet."]
    )
    if reply["matching"] > len(rows):
        lines.append(
            f"{len(rows):,} of {reply['matching']:,} states; --top N shows others, --format csv all."
        )
    if any(estimate["stderr"] is not None for _, estimate in estimates):
        lines.append("± is one standard error.")
    if reply["window"]["start"]:
        lines.append(window_line(reply["window"]))
    if any(estimate.get("old") for _, estimate in estimates):
        lines.append("* is an old estimate: the state has not been seen since the change.")
    lines += dict.fromkeys(
        f"{name}: {estimate['reason']}" for name, estimate in estimates if estimate.get("reason")
    )
    lines += [f"{name} is {count:,} transitions behind." for name, count in reply["behind"].items()]
    return lines + [notice["text"] for notice in reply["notices"]]
