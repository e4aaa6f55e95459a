"""This process's counters, and gauges of the whole queue, in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from sqlalchemy.exc import DBAPIError

from dcenode.node.config import counters  # noqa: F401 - puts them in the registry
from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Settings
from dcenode.node.store import overview
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

_QUANTILES = {"0.5": "median_s", "0.95": "p95_s", "1": "longest_s"}


def metrics_text(settings: Settings, database: Database, folder: DataFolder) -> bytes:
    return generate_latest(REGISTRY) + generate_latest(_Queue(settings, database, folder))


@dataclass(frozen=True)
class _Queue:
    settings: Settings
    database: Database
    folder: DataFolder

    def collect(self) -> Iterator[Metric]:
        yield _gauge(
            "disk_reserve_bytes", "limits.reserve_mb.", self.settings.limits.reserve_mb * 1e6
        )
        with suppress(OSError):
            disk = overview.disk_use(self.folder)
            yield _gauge("disk_free_bytes", "Free on the data folder's disk.", disk["free_bytes"])
            yield _gauge("disk_total_bytes", "The size of that disk.", disk["total_bytes"])
        try:
            gauges = list(self._from_database())
        except DBAPIError:
            gauges = []
        yield _gauge("database_up", "Whether the database can be read.", bool(gauges))
        yield from gauges

    def _from_database(self) -> Iterator[Metric]:
        queue = overview.overview(self.database)
        yield _gauges("jobs", "Jobs in each state.", "state", queue["states"])
        waited_s = (queue["oldest_waiting"] or {}).get("waited_s", 0)
        yield _gauge(
            "oldest_waiting_seconds", "Since the quietest waiting job got an object.", waited_s
        )
        yield _gauge("due_jobs", "Jobs that wait only for a worker.", queue["due"]["jobs"])
        yield _gauge("oldest_due_seconds", "The longest such wait.", queue["due"]["waited_s"])

        idle = dict.fromkeys(self.settings.routes, 0)
        for name, key, meaning in (
            ("outbox_objects", "objects", "Objects still to be sent."),
            ("outbox_oldest_seconds", "waited_s", "How long the oldest has been owed."),
        ):
            owed = {box["destination"]: box[key] for box in queue["outbox"]}
            yield _gauges(name, meaning, "destination", idle | owed)

        for until, spread in queue["turnaround"].items():
            seconds = {q: spread[key] for q, key in _QUANTILES.items() if spread["studies"]}
            meaning = f"From a study's last image or ROI until it was {until}."
            yield _gauges(f"{until}_after_seconds", meaning, "share", seconds)

        roles = {str(r): sum(r in one["roles"] for one in queue["processes"]) for r in Role}
        yield _gauges("processes", "Living processes that have each role.", "role", roles)
        paused = dict.fromkeys(roles, 0) | idle | {pause["name"]: 1 for pause in queue["pauses"]}
        yield _gauges("paused", "Whether a role or destination is paused.", "name", paused)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dcenode_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"dcenode_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
