"""Feeding files to a stream, each row once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tdstream.client import Client
from tdstream.files.deliveries import Delivery, plan
from tdstream.files.live import Live
from tdstream.files.logs import Logs, counted, read_logs
from tdstream.files.options import FilePath, Options, Progress, quietly
from tdstream.files.wishes import Wishes, settings_for
from tdstream_schemas.batch import Batch
from tdstream_schemas.errors import BadInput, Conflict, NotFound, Unavailable
from tdstream_schemas.frames import Bookmark


@dataclass(frozen=True)
class Fed:
    added: int  # rows: transitions or events
    already: int  # rows that the stream had before
    skipped: int  # bad rows
    report: list[str]  # how the files were read, and what is worth knowing about them


def feed(
    stream: str,
    *paths: FilePath,
    gamma: float | None = None,
    columns: Mapping[str, str] | None = None,
    goal: Iterable[Any] = (),
    rewards: Mapping[Any, float] | None = None,
    open_ends: bool = False,
    skip_bad_rows: bool = False,
    new_sessions: bool = False,
    decimal: str | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8-sig",
    idle_timeout: float | str | None = None,
    url: str | None = None,
    token: str | None = None,
    say: Callable[[str], object] | None = None,
    progress: Progress = quietly,
) -> Fed:
    """Check the files and add to `stream` the rows that it lacks. docs/files.md describes the options.

    `say` hears each line of the report as soon as it is known. The path "-" is standard input.
    """
    options = Options(columns or {}, open_ends, skip_bad_rows, decimal, time_format, encoding)
    wishes = Wishes(gamma, goal, rewards or {}, idle_timeout)
    report: list[str] = []

    def tell(line: str) -> None:
        report.append(line)
        if say:
            say(line)

    with Client(url, token=token) as client:
        try:  # first, so that nobody waits for a file to be read only to hear that there is no service
            status = client.stream(stream)
        except NotFound:
            status = None
        except Unavailable as error:
            raise Unavailable(
                f"{error}. With no service, `tdstream evaluate FILE` gives a file's values"
            ) from None
        if "-" in paths:
            if len(paths) > 1:
                raise BadInput("feed standard input (-) and files with separate commands")
            return Fed(*Live(client, stream, status, options, wishes, tell).run(), report)
        with read_logs(paths, options, progress) as logs:
            for line in mappings(logs):
                tell(line)
            settings = settings_for(logs, wishes, status)
            deliveries = plan(logs, client.bookmarks(stream) if status else {}, new_sessions)
            if settings:
                client.configure(stream, **settings)
            for line in notes(logs, deliveries):
                tell(line)
            for delivery in deliveries:
                _deliver(client, stream, delivery, progress)
    return Fed(
        added=sum(delivery.rows for delivery in deliveries),
        already=sum(delivery.start for delivery in deliveries),
        skipped=sum(source.skipped for source in logs.sources),
        report=report,
    )


def mappings(logs: Logs) -> list[str]:
    return [f"{source.name}: {source.columns or 'a Minari data set'}" for source in logs.sources]


def notes(logs: Logs, deliveries: Sequence[Delivery]) -> list[str]:
    return logs.notes + [
        f"{delivery.name}: {counted(delivery.start, 'row')} already fed; "
        + (f"adding the other {delivery.rows:,}" if delivery.rows else "nothing new")
        for delivery in deliveries
        if delivery.start
    ]


def _one_ahead(batches: Iterator[tuple[Batch, Bookmark]]) -> Iterator[tuple[Batch, Bookmark]]:
    """Prepare the next batch while the service commits this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (ready := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield ready


def _deliver(client: Client, stream: str, delivery: Delivery, progress: Progress) -> None:
    fed = 0
    for batch, bookmark in _one_ahead(delivery.batches(progress)):
        try:
            client.post_batch(stream, batch, bookmark=bookmark)
        except (Conflict, Unavailable) as error:
            advice = "The same command goes on from there, and counts nothing twice"
            raise type(error)(
                f"{delivery.name}: stopped after {counted(fed, 'row')}: {error}. {advice}"
            ) from None
        fed += len(batch)
