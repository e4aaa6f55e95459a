"""`dcenode queue`"""

import click

from dcenode.node.cli import queue_changes, queue_export, queue_pause, queue_purge, queue_views
from dcenode.node.cli.queue_watch import watch


@click.group(
    commands=[
        queue_views.list_jobs,
        queue_views.show,
        queue_views.stats,
        queue_views.audit,
        watch,
        queue_changes.retry,
        queue_changes.reprocess,
        queue_changes.resend,
        queue_changes.cancel,
        queue_pause.pause,
        queue_pause.resume,
        queue_purge.purge,
        queue_export.export,
    ]
)
def queue() -> None:
    """See and steer the node's jobs, whether or not it is running.

    A JOB is a job's id or its Study Instance UID; --accession and --patient also find jobs. The
    exit status is 0 if the command did its work, 1 if not, and 2 for a wrong command line.
    """
