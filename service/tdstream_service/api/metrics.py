"""/metrics, for Prometheus. Everything is read when it is scraped, so it costs the intake nothing between."""

import contextlib
from collections.abc import Callable, Iterator

from fastapi import FastAPI, Response
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector

from tdstream_schemas.errors import TdstreamError
from tdstream_service.catalog import Catalog
from tdstream_service.queries import window
from tdstream_service.stream import Stream
from tdstream_service.workers.follower import LearnerFollower

# The metric's name, its field in a stream's summary, and its help.
_COUNTERS = (
    ("transitions", "transitions", "Transitions committed to the journal."),
    ("episodes", "episodes", "Episodes that have ended."),
    ("cuts", "cuts", "Trajectories that were cut short."),
    ("duplicate_messages", "duplicates", "Envelopes that came again and were not counted."),
    ("rejected_messages", "rejected", "Messages that were refused."),
)
_GAUGES = (
    ("open_episodes", "open_episodes", "Episodes that have begun and not ended."),
    ("states", "states", "States that have been visited."),
    ("lag_transitions", "lag", "Transitions that the slowest worker has yet to read."),
)
_BY_LEARNER: tuple[tuple[str, Callable[[Stream, LearnerFollower], float], str], ...] = (
    ("behind_transitions", lambda s, f: max(s.head - f.answered, 0), "Transitions that its answers lack."),
    ("held_transitions", lambda s, f: f.fold.held, "Transitions that it holds until their episodes end."),
    ("window_transitions", lambda s, f: window(s, f)["transitions"], "How far back its values reach."),
    ("stopped", lambda s, f: bool(f.failure or f.fold.diverged), "1 if it has diverged or failed."),
)


class _Streams(Collector):
    def __init__(self, catalog: Catalog, not_ready: Callable[[], str | None]) -> None:
        self._catalog, self._not_ready = catalog, not_ready

    def collect(self) -> Iterator[Metric]:
        streams = self._catalog.streams
        summaries = {name: stream.summary() for name, stream in streams.items()}
        yield GaugeMetricFamily(
            "tdstream_broker_connected", "1 while the service is subscribed.", not self._not_ready()
        )
        for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for metric, field, text in table:
                family = kind(f"tdstream_{metric}", text, labels=["stream"])
                for name, summary in summaries.items():
                    family.add_metric([name], summary[field])
                yield family

        failed = GaugeMetricFamily(
            "tdstream_storage_failed", "1 if it can't take data in.", labels=["stream"]
        )
        size = GaugeMetricFamily("tdstream_journal_bytes", "The size of the journal.", labels=["stream"])
        for name in list(self._catalog.broken):
            failed.add_metric([name], 1)
        for name, stream in streams.items():
            failed.add_metric([name], bool(summaries[name]["error"]))
            with contextlib.suppress(TdstreamError):  # deleted or damaged, which must not hide the others
                size.add_metric([name], stream.journal.size())
        yield from (failed, size)

        for metric, measure, text in _BY_LEARNER:
            gauge = GaugeMetricFamily(f"tdstream_learner_{metric}", text, labels=["stream", "learner"])
            for name, stream in streams.items():
                for follower in stream.crew.roster.learners.values():
                    gauge.add_metric([name, follower.name], measure(stream, follower))
            yield gauge


def add_metrics(app: FastAPI, catalog: Catalog, not_ready: Callable[[], str | None]) -> None:
    registry = CollectorRegistry()
    registry.register(_Streams(catalog, not_ready))
    ProcessCollector(registry=registry)

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Counts, lag and health, in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
