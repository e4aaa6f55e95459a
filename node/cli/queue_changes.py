"""The queue commands that change jobs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_choice import all_option, filter_options, some_jobs, text_option
from dcenode.node.cli.queue_pause import destination_name
from dcenode.node.cli.queue_place import (
    Place,
    echo_json,
    note,
    note_standstill,
    operator,
    place_options,
)
from dcenode.node.cli.queue_text import Record, counted
from dcenode.node.cli.reading import with_progress

if TYPE_CHECKING:
    from dcenode.node.store.bulk import Change
    from dcenode.node.store.lookup import Choice

_DUE = "due now; a running node takes it up at once"
_WAS_PURGED = " A purge has taken its images and pictures."
_JOBS_NAMED = 20


@click.command()
@filter_options
@place_options
@all_option
def retry(place: Place, as_json: bool, choice: "Choice", several: bool) -> None:
    """Run failed or cancelled jobs, or send reports now."""
    from dcenode.node.store.changes import RETRY

    _change(place, as_json, choice, several, RETRY, _DUE)


@click.command()
@filter_options
@place_options
@all_option
def reprocess(place: Place, as_json: bool, choice: "Choice", several: bool) -> None:
    """Assess reported studies again, as new revisions.

    The node uses its present model and settings. A filter passes over purged jobs; one that is
    named waits until its images are sent again, or pulled.
    """
    from dcenode.node.store import changes

    _change(place, as_json, choice, several, changes.reprocess(purged_too=choice.is_lookup), _DUE)


@click.command()
@filter_options
@place_options
@all_option
@text_option("--to", metavar="DESTINATION", help="Only to this one, as the config names it.")
def resend(place: Place, as_json: bool, choice: "Choice", several: bool, to: str | None) -> None:
    """Send the newest results again, with the same UIDs.

    They go to the destinations in --config, or without any to where they went before.
    """
    from dcenode.node.store import changes
    from dcenode.node.store.pausing import past_destinations

    routes = place.settings.routes
    if to:
        with place.to_change() as (database, _):
            to = destination_name(to, routes or past_destinations(database))
    _change(place, as_json, choice, several, changes.resend(routes or None, to), "to be sent again")


@click.command()
@filter_options
@place_options
@all_option
def cancel(place: Place, as_json: bool, choice: "Choice", several: bool) -> None:
    """Stop jobs and their deliveries. `retry` undoes it."""
    from dcenode.node.store.changes import CANCEL

    _change(place, as_json, choice, several, CANCEL, "cancelled")


def _change(
    place: Place, as_json: bool, choice: "Choice", several: bool, change: "Change", said: str
) -> None:
    from dcenode.node.store.bulk import change_jobs

    with place.to_change() as (database, _):
        ids = some_jobs(database, choice, several)
        outcome = change_jobs(
            database, change, ids, choice, operator(), lambda all_: with_progress(all_, "Changing")
        )
        if outcome.changed and not as_json:
            note_standstill(database)
    echo_outcome(
        outcome.changed,
        outcome.skipped,
        lambda job: f"Job {job['id']} is {said}.{_WAS_PURGED * bool(job['purged_at'])}",
        f"{counted(len(outcome.changed), 'job')} changed",
        as_json=as_json,
        named=choice.is_lookup,
    )


def echo_outcome(
    changed: Sequence[Record],
    skipped: Sequence[Record],
    line: Callable[[Record], str],
    total: str,
    *,
    as_json: bool,
    named: bool,
) -> None:
    """To pass over a job is an error if it was `named`, and not if a filter found it."""
    is_alone = named and len(changed) + len(skipped) == 1
    if is_alone and skipped:
        raise InputError(skipped[0]["why"])
    if as_json:
        echo_json({**(changed[0] if is_alone else {}), "jobs": changed, "skipped": skipped})
    else:
        for job in changed[:_JOBS_NAMED]:
            click.echo(line(job))
        for job in skipped[:_JOBS_NAMED]:
            note(job["why"])
        if not is_alone:
            more = (
                "; --json lists them all" if max(len(changed), len(skipped)) > _JOBS_NAMED else ""
            )
            click.echo(f"{total}, {len(skipped)} passed over{more}.")
    if named and skipped:
        raise click.exceptions.Exit(1)
