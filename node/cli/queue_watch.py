"""`dcenode queue watch`"""

import json
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from dcenode.node.cli.queue_choice import STATES, lookup_options
from dcenode.node.cli.queue_place import Place, note, note_standstill, place_options
from dcenode.node.cli.queue_text import Record, job_line, jobs_table

if TYPE_CHECKING:
    from dcenode.node.store.database import Database
    from dcenode.node.store.lookup import Choice

TIMED_OUT, ENDED_OTHERWISE, INTERRUPTED = 3, 4, 130  # exit statuses

_POLL_S = 1
_POLL_NAMED_S = 0.1
_FIRST_JOBS = 20
_REMEMBERED_JOBS = 100_000
_AT_REST = {"done", "failed", "moved", "expired", "cancelled"}

Show = Callable[[Sequence[Record]], None]


@click.command()
@lookup_options
@place_options
@click.option(
    "--wait-for",
    "wanted",
    type=click.Choice(STATES),
    multiple=True,
    metavar="STATE",
    help="End when the jobs named have this state; may be repeated.",
)
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="End after this long.",
)
def watch(
    place: Place, as_json: bool, choice: "Choice", wanted: tuple[str, ...], timeout_s: float | None
) -> None:
    """Follow the jobs as they change, or wait for one.

    A terminal gets a live table, and a pipe a line for each change. With --wait-for, the exit
    status is 3 at the time-out, and 4 if a job comes to rest in another state. A study that has not
    arrived yet is waited for.
    """
    if wanted and not choice.is_lookup:
        raise click.UsageError("--wait-for needs JOB, --study, --accession or --patient")
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    with place.to_read() as (database, _):
        is_live = sys.stdout.isatty() and not as_json
        if not is_live:
            note_standstill(database)
        try:
            with _table(database) if is_live else _lines(as_json) as show:
                status = _follow(database, choice, wanted, deadline, show)
        except KeyboardInterrupt:
            status = INTERRUPTED if wanted else 0
    if status in (TIMED_OUT, ENDED_OTHERWISE):
        cause = "The time ran out" if status == TIMED_OUT else "A job came to rest"
        note(f"{cause} before the state {' or '.join(wanted)} was reached.")
    raise click.exceptions.Exit(status)


def _follow(
    database: "Database", choice: "Choice", wanted: tuple[str, ...], deadline: float, show: Show
) -> int:
    from dcenode.node.store.admin import list_jobs
    from dcenode.node.store.audit import Follower

    follower = Follower(database)
    jobs = list_jobs(database, None if choice.is_lookup else _FIRST_JOBS, choice)
    seen: dict[int, tuple[object, ...]] = {}
    while True:
        looks = {job["id"]: (job["state"], job["reason"], job["instances"]) for job in jobs}
        show([job for job in jobs if seen.get(job["id"]) != looks[job["id"]]])
        seen = (seen if len(seen) < _REMEMBERED_JOBS else {}) | looks
        if wanted:
            unwanted = {job["state"] for job in jobs} - set(wanted)
            if unwanted & _AT_REST:
                return ENDED_OTHERWISE
            arrived = {name for job in jobs for name in (str(job["id"]), job["study_uid"])}
            if jobs and not unwanted and arrived >= set(choice.names):
                return 0
        if (left_s := deadline - time.monotonic()) <= 0:
            return TIMED_OUT if wanted else 0
        time.sleep(min(_POLL_NAMED_S if choice.is_lookup else _POLL_S, left_s))
        jobs = list_jobs(database, None, choice) if choice.is_lookup else follower.changed()


@contextmanager
def _lines(as_json: bool) -> Iterator[Show]:
    def show(jobs: Sequence[Record]) -> None:
        for job in jobs:
            click.echo(json.dumps(job) if as_json else job_line(job))

    yield show


@contextmanager
def _table(database: "Database") -> Iterator[Show]:
    from rich.live import Live
    from rich.text import Text

    from dcenode.node.config.printable import printable
    from dcenode.node.store.overview import activity, standstill

    latest: list[Record] = []

    def show(jobs: Sequence[Record]) -> None:
        notes = list(map(printable, standstill(activity(database))))
        rows = max(1, shutil.get_terminal_size().lines - len(notes) - 2)
        changed = {job["id"] for job in jobs}
        latest[:] = [*(job for job in latest if job["id"] not in changed), *jobs][-rows:]
        text = "\n".join([jobs_table(latest), *notes])
        live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)

    with Live(auto_refresh=False) as live:
        yield show
