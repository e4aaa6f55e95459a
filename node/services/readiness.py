"""Decides from a study's content whether its job runs now."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from dcenode.node.config.settings import Settings
from dcenode.node.dicom.survey import Survey
from dcenode.node.services.aftermath import aftermath
from dcenode.node.services.pull_orders import Need, Order, Progress, order_pull, pull_request
from dcenode.node.store import leases
from dcenode.node.store.database import Database
from dcenode.node.store.leases import Lease
from dcenode.node.store.past import read_past
from dcenode.node.store.schema import State

MOVED = "Its ROI objects were drawn on the images of another study, and are reported with those."
_NOTHING_USABLE = "Neither an MR image nor an ROI object has arrived."
_HALF_PULLED = "The archive has images of the study that have not come."
_MAY_LACK = "The headers do not show that every phase has come."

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
    database: Database,
    survey: Survey | None,
    lease: Lease,
    settings: Settings,
    *,
    reported: bool,
    in_doubt: bool = False,
) -> Hold | None:
    """There is no survey of a study that holds only other kinds of object.

    `in_doubt` says that the pixels show a phase to be missing, whatever the headers declare.
    """
    with database.read() as connection:
        past = read_past(connection, lease.job_id)
    purge = aftermath(past, survey)
    if purge.rests_as:
        return Hold(purge.rests_as, MOVED if purge.rests_as is State.MOVED else None)
    is_awaited = bool(purge.lacking or (survey and survey.has_lesion_roi))
    if reported and survey and not is_awaited:
        return None  # the last report must not stand once its lesions have been deleted

    lacking = purge.lacking or (survey.lacking if survey else _NOTHING_USABLE)
    since, days = lease.last_arrival_at, settings.jobs.deadline_days
    if past.asked_at and is_awaited and (settings.pull or purge.lacking):
        since = max(since, past.asked_at)  # time for the images to come
    now, deadline = database.clock(), since + timedelta(days=days)
    looks_whole = bool(survey and survey.declared_whole and not in_doubt)
    pull = Progress()
    if settings.pull and is_awaited:
        need = Need.CERTAIN if lacking else Need.NONE if looks_whole else Need.POSSIBLE
        order = Order(pull_request(lease, past, survey), need, since, deadline)
        pull = order_pull(database, survey, lease, settings, settings.pull, order)

    if lacking or pull.is_half_done:
        reason = f"{lacking or _HALF_PULLED} {pull.news}".strip()
        if now < deadline:
            return Hold(State.WAITING, reason, deadline)
        if purge.lacking or not is_awaited:
            return Hold(State.EXPIRED, f"Nothing more came in {days:g} days. {reason}")
        if pull.is_half_done:
            return Hold(State.FAILED, f"Nothing more came in {days:g} days. {reason}")
        return None  # someone awaits an answer, and gets "not assessed"
    if pull.wait_until and now < pull.wait_until:
        return Hold(State.WAITING, f"{_MAY_LACK} {pull.news}", pull.wait_until)
    return None if looks_whole or pull.shows_all_here else _settling(lease, settings, now)


def _settling(lease: Lease, settings: Settings, now: datetime) -> Hold | None:
    if lease.images_quiet_since is None:
        return None
    settled_at = lease.images_quiet_since + timedelta(seconds=settings.settle_s)
    reason = (
        "The headers do not show that every phase has come, so the images must be quiet "
        f"for {settings.settle_s:g} s."
    )
    return Hold(State.WAITING, reason, settled_at) if now < settled_at else None
