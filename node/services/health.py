"""Whether this process can do its work. What a restart or another host cannot mend only warns."""

from sqlalchemy.exc import DBAPIError

from dcenode.node.config.settings import Settings
from dcenode.node.store import overview
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.records import Record
from dcenode.node.store.schema import State


def health(settings: Settings, database: Database, folder: DataFolder, process_id: str) -> Record:
    problems, warnings = [], []
    try:
        if overview.disk_use(folder)["free_bytes"] < settings.limits.reserve_mb * 1e6:
            problems.append("The disk has less free space than limits.reserve_mb.")
    except OSError as error:
        problems.append(f"The data folder cannot be reached: {error.strerror}.")
    try:
        queue = overview.overview(database)
    except DBAPIError:
        problems.append("The database cannot be read.")
    else:
        if process_id not in (process["id"] for process in queue["processes"]):
            problems.append("This process has not renewed its sign of life in the database.")
        warnings += overview.standstill(queue)
        if failed := queue["states"][State.FAILED]:
            warnings.append(f"Failed jobs: {failed}.")
        # The cause stays out: it can quote a peer.
        warnings += [
            f"Deliveries to {box['destination']} are failing."
            for box in queue["outbox"]
            if box["problem"]
        ]
    status = "failed" if problems else "warning" if warnings else "ok"
    return {"status": status, "problems": problems, "warnings": warnings}
