"""`tdstream stream list|show|set|delete`."""

import json
import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tdstream_schemas.errors import BadInput, NotFound
from tdstream_service.cli.options import Token, Url
from tdstream_service.cli.tables import Json, printable, window_line

if TYPE_CHECKING:
    from tdstream.client import Client

app = typer.Typer(
    help="List, inspect, change and delete streams.", no_args_is_help=True, rich_markup_mode=None
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_COUNTS = ("transitions", "episodes", "open_episodes", "states", "cuts", "duplicates", "rejected", "lag")
_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([KMGT]?)(I?)B?")


def _client(url: str | None, token: str | None) -> "Client":
    from tdstream.client import Client

    return Client(url, token)


@app.command("list")
def list_streams(as_json: AsJson = False, url: Url = None, token: Token = None) -> None:
    """Every stream, with its counts."""
    streams = _client(url, token).streams()
    if as_json:
        print(json.dumps(streams))
        return
    if not streams:
        print("No streams yet. Try: tdstream simulate random-walk")
        return
    served = [stream for stream in streams if "gamma" in stream]
    lines = [["stream", "gamma", *_COUNTS]]
    lines += [[s["stream"], f"{s['gamma']:g}", *(f"{s[count]:,}" for count in _COUNTS)] for s in served]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    for stream in streams:
        if stream["error"]:
            print(f"{stream['stream']}: {stream['error']}")


@app.command()
def show(stream: str, as_json: AsJson = False, url: Url = None, token: Token = None) -> None:
    """A stream's settings, counts, notices and latest refusals."""
    status = _client(url, token).stream(stream)
    print(json.dumps(status) if as_json else _described(status))


def _described(status: Json) -> str:
    fields = {name: status[name] for name in ("stream", "gamma", "follow")}
    fields |= {
        name: status[name] for name in ("goal", "rewards", "idle_timeout", "keep", "bins") if status[name]
    }
    fields |= {name: f"{status[name]:,}" for name in (*_COUNTS, "journal_bytes")}
    lines = [f"{name:<14} {value}" for name, value in fields.items()]
    lines += ["", "learners"]
    for name, settings in status["learners"].items():
        options = ",".join(
            f"{key}={value}" for key, value in settings.items() if value is not None and key != "kind"
        )
        primary = "  (primary)" * (name == status["primary"])
        lines.append(f"  {name}={settings['kind']}:{options}{primary}")
    lines += ["", window_line(status["window"]), *(notice["text"] for notice in status["notices"])]
    if status["problems"]:
        lines += ["", "latest problems"]
        lines += [f"  {p['time']}  {p['sender'] or '-'}  {p['reason']}" for p in status["problems"][-10:]]
    return "\n".join(map(printable, lines))


@app.command("set")
def set_stream(
    stream: str,
    gamma: Annotated[
        float | None, typer.Option(help="The discount; the learners learn again under it.")
    ] = None,
    learner: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]KIND[:SETTING=VALUE,...]",
            help="Add or replace a learner, as in fast=td_lambda:alpha=0.1,lambda=0.8. "
            "NAME:SETTING=VALUE changes one that exists.",
        ),
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Remove a learner.")] = None,
    primary: Annotated[
        str | None, typer.Option(metavar="NAME", help="The learner that gives `value`.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="POSITION|now|start", help="Start the learners named by --learner, or all, from here."
        ),
    ] = None,
    follow: Annotated[
        bool | None, typer.Option("--follow/--no-follow", help="Follow a changing policy.")
    ] = None,
    goal: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="For events: a state to reach.")
    ] = None,
    reward: Annotated[
        list[str] | None, typer.Option(metavar="STATE=VALUE", help="For events: a reward.")
    ] = None,
    idle_timeout: Annotated[
        str | None, typer.Option(metavar="SECONDS|never", help="For events: when an idle session is over.")
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="SIZE|all", help="Bound the journal, as in 10GB.")
    ] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Create a stream, or change one while it runs."""
    from tdstream_schemas.cells import cell_key

    client = _client(url, token)
    change: Json = {"gamma": gamma, "primary": primary, "follow": follow}
    change["goal"] = goal and [cell_key(state) for state in goal]
    change["rewards"] = reward and {cell_key(state): value for state, value in map(_assignment, reward)}
    change["idle_timeout"] = idle_timeout and _value(idle_timeout)
    change = {name: value for name, value in change.items() if value is not None}
    if keep is not None:
        change["keep"] = _size(keep)
    if learner or remove or since:
        change["learners"] = _learners(_present_learners(client, stream), learner or [], remove or [], since)
    print(_described(client.configure(stream, **change)))


def _present_learners(client: "Client", stream: str) -> Json:
    try:
        return dict(client.stream(stream)["learners"])
    except NotFound:
        from tdstream_schemas.settings import StreamSettings

        return dict(StreamSettings().model_dump()["learners"])


def _learners(learners: Json, specs: list[str], removed: list[str], since: str | None) -> Json:
    for name in removed:
        if learners.pop(name, None) is None:
            raise NotFound(f"--remove: there is no learner {name}; the stream has {', '.join(learners)}")
    named = []
    for spec in specs:
        head, _, options = spec.partition(":")
        name, _, kind = head.partition("=")
        base = {"kind": kind} if kind else learners.get(name, {"kind": name})
        learners[name] = base | dict(map(_assignment, filter(None, options.split(","))))
        named.append(name)
    for name in (named or list(learners)) if since else ():
        learners[name] = learners[name] | {"since": None if since == "start" else _value(since or "")}
    return learners


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise BadInput(f"{text!r} should have the form NAME=VALUE")
    return name.strip(), _value(value.strip())


def _value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def _size(text: str) -> int | None:
    if text == "all":
        return None
    if not (size := _SIZE.fullmatch(text.upper())):
        raise BadInput(f"--keep: {text!r} is not a size such as 500MB or 10GiB, nor `all`")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** "_KMGT".index(size[2] or "_"))


@app.command()
def delete(
    stream: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask, even at a terminal.")] = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Delete a stream, its journal and its values."""
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {stream} and all its transitions?", abort=True)
    _client(url, token).delete(stream)
    print(f"Deleted {stream}.")
