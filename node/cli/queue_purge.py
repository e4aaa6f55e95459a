"""`dcenode queue purge`"""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_changes import echo_outcome
from dcenode.node.cli.queue_choice import all_option, lookup_options, some_jobs, time_option
from dcenode.node.cli.queue_place import Place, note, operator, place_options
from dcenode.node.cli.queue_text import Record, counted, jobs_table, size_text
from dcenode.node.cli.reading import with_progress

if TYPE_CHECKING:
    from dcenode.node.store.lookup import Choice

_JOBS_SHOWN = 20


@click.command()
@lookup_options
@place_options
@all_option
@time_option("--older-than", "All that finished before then: 30d ago, or 2026-03-01.")
@click.option("--everything", is_flag=True, help="Also erase ROI objects, reports and findings.")
@click.option(
    "--without-commitment",
    is_flag=True,
    help="Go ahead although retention.commitment is set; the archive is not asked.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def purge(
    place: Place,
    as_json: bool,
    choice: "Choice",
    several: bool,
    older_than: datetime | None,
    everything: bool,
    without_commitment: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Delete the images of finished jobs, for good.

    Their ROI objects, reports, findings and history stay. It never asks the archive whether it
    holds the images.
    """
    from dcenode.node.store import manual_purge
    from dcenode.node.store.purging import purgeable

    if choice.is_lookup == bool(older_than):
        raise click.UsageError("either name the jobs, or give --older-than")
    if everything and older_than:
        raise click.UsageError("--everything erases only jobs that are named")
    with place.to_change() as (database, folder):
        is_guarded = place.settings.retention.commitment or manual_purge.uses_commitment(database)
        if is_guarded and not without_commitment:
            problem = (
                "This node purges only after storage commitment, which this command does not ask "
                "for: leave the purge to retention.days, or add --without-commitment"
            )
            if not dry_run:
                raise InputError(problem)
            note(problem)
        order = manual_purge.Order(
            database, folder, operator(), everything, older_than, bool(is_guarded)
        )
        ids = (
            purgeable(database, older_than) if older_than else some_jobs(database, choice, several)
        )
        if yes and not dry_run:
            outcome = order.carry_out(with_progress(ids, "Purging"))
        else:
            outcome = order.preview(with_progress(ids, "Counting"))
            if outcome.changed and not dry_run:
                _confirm(outcome.changed, everything)
                refused, agreed = outcome.skipped, [job["id"] for job in outcome.changed]
                outcome = order.carry_out(with_progress(agreed, "Purging"))
                outcome.skipped += refused
    if everything and outcome.changed:
        note("The Study Instance UID stays, with the history.")
    verb = f"{'would be ' * dry_run}{'erased' if everything else 'purged'}"
    echo_outcome(
        outcome.changed,
        outcome.skipped,
        lambda job: f"Job {job['id']}: {_amount([job])} {verb}.",
        f"{counted(len(outcome.changed), 'job')} with {_amount(outcome.changed)} {verb}",
        as_json=as_json,
        named=choice.is_lookup,
    )


def _confirm(jobs: Sequence[Record], everything: bool) -> None:
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask at: add --yes, or --dry-run")
    click.echo(jobs_table(jobs[:_JOBS_SHOWN]), err=True)
    what = "everything, findings included," if everything else "the images"
    question = f"Delete {what} of {counted(len(jobs), 'job')} ({_amount(jobs)}) for good?"
    click.confirm(question, abort=True, err=True)


def _amount(jobs: Sequence[Record]) -> str:
    objects, size_bytes = (sum(job[key] for job in jobs) for key in ("objects", "size_bytes"))
    return f"{counted(objects, 'object')}, {size_text(size_bytes)}"
