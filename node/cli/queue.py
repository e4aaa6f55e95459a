"""`dcenode queue`"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcenode.models.errors import InputError
from dcenode.node.cli.queue_text import Record, job_page, jobs_table
from dcenode.node.config import defaults

if TYPE_CHECKING:
    from dcenode.node.store.database import Database
    from dcenode.node.store.folder import DataFolder

_JOBS_IN_A_TABLE = 50


def _common_options(command: Callable[..., None]) -> Callable[..., None]:
    path = click.Path(path_type=Path)
    data_help = f"The node's data folder.  [default: {defaults.DATA}]"
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print only JSON."),
        click.option("--config", type=path, metavar="FILE", help="Take the data folder from it."),
        click.option("--data", type=path, metavar="DIR", envvar="DCENODE_DATA", help=data_help),
    ):
        command = option(command)
    return command


@contextmanager
def _opened(data: Path | None, config: Path | None) -> Iterator[tuple["Database", "DataFolder"]]:
    from sqlalchemy.exc import DBAPIError

    from dcenode.node.store.database import Database
    from dcenode.node.store.folder import DataFolder

    if config:
        from dcenode.node.config.settings import load_settings

        data = load_settings(config, data=data).data
    folder = DataFolder(data or defaults.DATA)
    if not folder.database.is_file():
        raise InputError(f"There is no queue in {folder.root}: name the node's folder with --data")
    try:
        with closing(Database(folder.database)) as database:
            yield database, folder
    except DBAPIError as error:
        raise InputError(f"Cannot use the database {folder.database}: {error.orig}") from error


@click.group()
def queue() -> None:
    """See and retry the node's jobs, whether or not it is running."""


@queue.command("list")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"Only the newest jobs.  [default: {_JOBS_IN_A_TABLE}; with --json, all]",
)
@_common_options
def list_jobs(data: Path | None, config: Path | None, as_json: bool, limit: int | None) -> None:
    """List the jobs, one a study."""
    from dcenode.node.store import admin

    with _opened(data, config) as (database, _):
        if as_json:
            click.echo(json.dumps({"jobs": admin.list_jobs(database, limit)}, indent=2))
            return
        limit = limit or _JOBS_IN_A_TABLE
        jobs = admin.list_jobs(database, limit + 1)
    click.echo(jobs_table(jobs[-limit:]) if jobs else "No study has arrived yet.")
    if len(jobs) > limit:
        click.echo(f"These are the newest {limit}; --limit shows more.")


@queue.command()
@click.argument("job")
@_common_options
def show(job: str, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Show a job's series, results and history. JOB is its id or Study Instance UID."""
    from dcenode.node.store import admin

    with _opened(data, config) as (database, folder):
        described = admin.describe_job(database, folder, job)
    click.echo(json.dumps(described, indent=2) if as_json else job_page(described))


@queue.command()
@click.argument("job")
@_common_options
def retry(job: str, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Run a failed job again, or send its unsent reports now."""
    from dcenode.node.store import admin

    with _opened(data, config) as (database, _):
        retried = admin.retry_job(database, job)
    _say_due(retried, as_json)


@queue.command()
@click.argument("job")
@_common_options
def reprocess(job: str, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Assess a reported study again, with the node's present model, as a new revision."""
    from dcenode.node.store import admin

    with _opened(data, config) as (database, _):
        _say_due(admin.reprocess_job(database, job), as_json)


def _say_due(job: Record, as_json: bool) -> None:
    said = f"Job {job['id']} is due now; a running node takes it up at once."
    click.echo(json.dumps(job, indent=2) if as_json else said)
