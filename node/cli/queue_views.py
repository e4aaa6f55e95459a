"""The queue commands that only look."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from dcenode.node.cli import queue_text
from dcenode.node.cli.queue_choice import (
    filter_options,
    lookup_options,
    one_job,
    text_option,
    time_option,
)
from dcenode.node.cli.queue_place import Place, echo_json, note, note_standstill, place_options
from dcenode.node.cli.queue_text import Record

if TYPE_CHECKING:
    from dcenode.node.store.lookup import Choice

_ROWS_IN_A_TABLE = 50

_limit_option = click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"Only the newest.  [default: {_ROWS_IN_A_TABLE}; with --json, all]",
)


@click.command("list")
@filter_options
@place_options
@_limit_option
def list_jobs(place: Place, as_json: bool, choice: "Choice", limit: int | None) -> None:
    """List the jobs, one a study."""
    from dcenode.node.store import admin, overview

    with place.to_read() as (database, _):
        if as_json:
            jobs = admin.list_jobs(database, limit, choice)
            echo_json({"jobs": jobs} | overview.activity(database))
            return
        nothing = "No study has arrived yet." if choice.is_empty else "No job fits."
        _echo_newest(
            lambda most: admin.list_jobs(database, most, choice),
            limit,
            queue_text.jobs_table,
            nothing,
        )
        note_standstill(database)


@click.command()
@lookup_options
@place_options
def show(place: Place, as_json: bool, choice: "Choice") -> None:
    """Show a job's series, results and history."""
    from dcenode.node.store import admin

    with place.to_read() as (database, folder):
        job = admin.describe_job(database, folder, str(one_job(database, choice)))
        if as_json:
            echo_json(job)
            return
        click.echo(queue_text.job_page(job))
        if job["state"] in ("waiting", "running", "sending"):
            note_standstill(database)


@click.command()
@place_options
def stats(place: Place, as_json: bool) -> None:
    """Sum up jobs, outbox, turnaround, disk and processes."""
    from dcenode.node.store import overview

    with place.to_read() as (database, folder):
        disk = overview.disk_use(folder) | {"studies_never_purged": overview.never_purged(database)}
        summary = overview.overview(database) | {"disk": disk}
    if as_json:
        echo_json(summary)
        return
    click.echo(queue_text.stats_page(summary))
    for sentence in overview.standstill(summary):
        note(sentence)


@click.command()
@lookup_options
@place_options
@time_option("--since", "From then on: 2026-03-01, 12h or 30d ago.")
@time_option("--until", "Before then.")
@text_option("--actor", metavar="NAME", help="By this sender's AE title or operator's account.")
@text_option("--kind", "kinds", multiple=True, metavar="KIND", help="May be repeated.")
@_limit_option
def audit(
    place: Place,
    as_json: bool,
    choice: "Choice",
    since: datetime | None,
    until: datetime | None,
    actor: str | None,
    kinds: tuple[str, ...],
    limit: int | None,
) -> None:
    """Show who sent, received and changed what."""
    from dcenode.node.store import admin
    from dcenode.node.store.audit import kinds_recorded, trail

    with place.to_read() as (database, _):
        if choice.is_lookup:
            admin.find_jobs(database, choice, several=True)

        def newest(most: int | None) -> Sequence[Record]:
            return trail(
                database, choice, since=since, until=until, actor=actor, kinds=kinds, limit=most
            )

        if kinds and not newest(1) and set(kinds) - (recorded := kinds_recorded(database)):
            note(f"The kinds of event so far are: {', '.join(sorted(recorded))}.")
        if as_json:
            echo_json({"events": newest(limit)})
        else:
            _echo_newest(newest, limit, queue_text.events_table, "No event fits.")


def _echo_newest(
    newest: Callable[[int], Sequence[Record]],
    limit: int | None,
    table: Callable[[Sequence[Record]], str],
    nothing: str,
) -> None:
    limit = limit or _ROWS_IN_A_TABLE
    rows = newest(limit + 1)
    click.echo(table(rows[-limit:]) if rows else nothing)
    if len(rows) > limit:
        click.echo(f"These are the newest {limit}; --limit shows more.")
