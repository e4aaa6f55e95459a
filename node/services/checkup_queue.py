"""The doctor's checks of the database, and of the queue in it."""

from collections.abc import Iterator

from dcenode.models.errors import InputError
from dcenode.node.config.settings import Settings
from dcenode.node.services.checkup_finding import Finding, failed, ok, warning
from dcenode.node.store import overview, visiting
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.records import Record
from dcenode.node.store.schema import REVISION, State

_STUCK_AFTER_S = 900


def database(settings: Settings) -> tuple[list[Finding], list[Record]]:
    """Also gives the living processes."""
    folder = DataFolder(settings.data)
    try:
        found = visiting.look(folder, settings.database_url)
        if found.revision != REVISION:
            return [_other_revision(found)], []
        with visiting.visit(folder, settings.database_url) as opened:
            queue = overview.overview(opened)
    except (InputError, OSError) as error:
        remedy = (
            "Check that the server is running, and the settings database and data."
            if settings.database
            else "Run this as the node's user, check data, or restore a damaged file."
        )
        return [failed("database", f"{error}.", remedy)], []
    sound = ok("database", f"{found.name} is at revision {REVISION}.")
    return [sound, *_queue(settings, queue)], queue["processes"]


def _other_revision(found: visiting.Found) -> Finding:
    if found.revision is None:
        return ok("database", f"`dcenode serve` will create the queue in {found.name}.")
    message = f"{found.name} is at revision {found.revision}, and this release uses {REVISION}."
    if found.revision > REVISION:
        return failed("database", message, "Install the newer release of dcenode.")
    remedy = "Stop every node and back the database up; `dcenode serve` then upgrades it."
    return warning("database", message, remedy)


def _queue(settings: Settings, queue: Record) -> Iterator[Finding]:
    if not queue["processes"]:
        yield warning("queue", "No node is running.", "Start `dcenode serve`.")
    else:
        for role in overview.unserved_roles(queue):
            message = f"No running process has the role {role}."
            yield warning("queue", message, f"Start `dcenode serve --role {role}`.")
    for pause in queue["pauses"]:
        message = f"{pause['actor']} paused {pause['name']} at {pause['since']}."
        yield warning("queue", message, "Run `dcenode queue resume`.")
    if count := queue["states"][State.FAILED]:
        remedy = "`dcenode queue list --state failed` says why; then retry or cancel them."
        yield warning("queue", f"Failed jobs: {count}.", remedy)
    if queue["processes"] and (waited_s := queue["due"]["waited_s"]) > _STUCK_AFTER_S:
        message = f"A job has waited {waited_s / 60:.0f} min for a worker."
        yield warning("queue", message, "See the log, or start more workers.")
    for box in queue["outbox"]:
        yield from _outbox(settings, box)


def _outbox(settings: Settings, box: Record) -> Iterator[Finding]:
    name, is_stuck = box["destination"], box["waited_s"] > _STUCK_AFTER_S
    if is_stuck or box["problem"]:
        message = (
            f"Objects for {name} ({box['objects']}) have waited up to {box['waited_s'] / 60:.0f} "
            f"min: {box['problem'] or 'nothing has tried to send them'}."
        )
        remedy = (
            "Mend the destination, or end the pause; a running node keeps trying."
            if name in settings.routes
            else "It is not in these settings: add it, or cancel its jobs with --destination."
        )
        yield (failed if is_stuck else warning)("outbox", message, remedy)
