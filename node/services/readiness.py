"""Decides from a study's content whether its job runs now."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from dcenode.node.config.settings import Settings
from dcenode.node.dicom.survey import Survey
from dcenode.node.store import leases
from dcenode.node.store.database import Database
from dcenode.node.store.leases import Lease
from dcenode.node.store.schema import State

_NOTHING_USABLE = "Neither an MR image nor an ROI object has arrived."

log = structlog.get_logger()


@dataclass(frozen=True)
class Hold:
    """The job does not run now."""

    state: State
    reason: str | None = None
    look_again_at: datetime | None = None


def apply_hold(database: Database, lease: Lease, hold: Hold) -> None:
    with leases.holding(database, lease) as transaction:
        leases.release(transaction, lease, hold.state, hold.reason, hold.look_again_at)
    log.info(hold.state, job=lease.job_id, reason=hold.reason or "Nothing new to report.")


def hold_for(
    database: Database, survey: Survey | None, lease: Lease, settings: Settings, *, reported: bool
) -> Hold | None:
    """There is no survey of a study that holds only other kinds of object."""
    if reported and survey and not survey.has_lesion_roi:
        return None  # the last report must not stand once its lesions have been deleted
    now = database.clock()
    lacking = survey.lacking if survey else _NOTHING_USABLE
    if lacking:
        days = settings.jobs.deadline_days
        deadline = lease.last_arrival_at + timedelta(days=days)
        if now < deadline:
            return Hold(State.WAITING, lacking, deadline)
        if survey and survey.has_lesion_roi:
            return None  # someone awaits an answer, and gets "not assessed"
        return Hold(State.EXPIRED, f"Nothing more came in {days:g} days. {lacking}")
    return None if survey and survey.declared_whole else settling(lease, settings, now)


def settling(lease: Lease, settings: Settings, now: datetime) -> Hold | None:
    if lease.images_quiet_since is None:
        return None
    settled_at = lease.images_quiet_since + timedelta(seconds=settings.settle_s)
    reason = (
        "The headers do not show that every phase has come, so the images must be quiet "
        f"for {settings.settle_s:g} s."
    )
    return Hold(State.WAITING, reason, settled_at) if now < settled_at else None
