"""The worker's half of a pull: orders it, and reads how far it has come."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any

from dcenode.node.config.archive import Pull
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.survey import Matched, Survey
from dcenode.node.services.back_off import back_off
from dcenode.node.store import errands, leases, schema
from dcenode.node.store.database import Database
from dcenode.node.store.errands import Errand, Purpose
from dcenode.node.store.leases import Lease
from dcenode.node.store.past import Past, held_by_series
from dcenode.node.store.related import is_job_or_related


class Need(Enum):
    """Of more images."""

    NONE = auto()
    POSSIBLE = auto()  # the archive is asked once
    CERTAIN = auto()  # it is asked until the deadline


@dataclass(frozen=True)
class Order:
    request: dict[str, Any]
    need: Need
    since: datetime
    deadline: datetime


@dataclass(frozen=True)
class Progress:
    news: str = ""  # for the job's reason
    is_half_done: bool = False  # the archive has images that could change the result
    wait_until: datetime | None = None  # for a first answer about a study that looks whole
    shows_all_here: bool = False


def pull_request(lease: Lease, past: Past, survey: Survey | None) -> dict[str, Any]:
    """A request that differs from the last is a new errand, with a fresh count of tries."""
    patient_id = survey.study.patient_id if survey else past.patient_id
    rois = (lesion.roi.instance for lesion in (survey.lesions if survey else ()))
    return {
        "patient_id": patient_id,
        "study_uid": lease.study_uid,
        "rois": {
            roi.uid: {"study_uid": roi.study_uid, "named_uids": list(roi.referenced_uids)}
            for roi in rois
            if roi.patient_id == patient_id
        },
        "series_uids": sorted(past.reported_series),
        "asked_at": past.asked_at and past.asked_at.isoformat(),
    }


def order_pull(
    database: Database,
    survey: Survey | None,
    lease: Lease,
    settings: Settings,
    pull: Pull,
    order: Order,
) -> Progress:
    request = order.request
    with leases.holding(database, lease) as transaction:
        connection = transaction.connection
        known = errands.where(
            connection,
            is_job_or_related(schema.errands.c.job_id, lease.job_id),
            schema.errands.c.kind == Purpose.PULL,
        )
        last = next((one for one in known if one.job_id == lease.job_id), None)
        errand = Errand(lease.job_id, Purpose.PULL, request=request)
        if last:
            errand = last if last.request == request else replace(errand, found=last.found)
        held = held_by_series(connection, lease.job_id) if known else {}
        found = {uid: n for one in (*known, errand) for uid, n in one.found.items()}
        is_half_done = not _has_succeeded(errand) and _is_short(survey, found, held)
        shows_all_here = any(_shows_all(one, request, survey, lease, held) for one in known)

        due_at = wait_until = None
        if order.need is Need.CERTAIN or is_half_done:
            due_at = lease.last_arrival_at + timedelta(seconds=pull.after_s)
            if errand.tried_at:
                due_at = max(due_at, errand.tried_at + back_off(errand.tries - 1, pull))
            due_at = due_at if max(due_at, transaction.now) < order.deadline else None
        elif order.need is Need.POSSIBLE and not (errand.tries or shows_all_here):
            quiet = timedelta(seconds=min(pull.after_s, settings.settle_s))
            if due_at := lease.images_quiet_since and lease.images_quiet_since + quiet:
                patience = timedelta(seconds=settings.timeouts.dimse_s)
                wait_until = max(due_at, order.since) + patience
        if due_at or last:
            errands.put(connection, replace(errand, due_at=due_at, seen_at=lease.last_arrival_at))
    return Progress(_news(errand, pull), is_half_done, wait_until, shows_all_here)


def _has_succeeded(errand: Errand) -> bool:
    return errand.tried_at is not None and errand.problem is None


def _matched(survey: Survey | None) -> list[Matched]:
    return [one for one in (survey.lesions if survey else ()) if isinstance(one, Matched)]


def _is_short(survey: Survey | None, found: Mapping[str, int], held: Mapping[str, int]) -> bool:
    """A series with too few images to be a phase of the dynamic holds nothing up."""
    stacks = [lesion.stack for lesion in _matched(survey)]
    return any(
        uid in stack.series_uids or images >= len(stack.instances) // len(stack.phases)
        for uid, images in found.items()
        if held.get(uid, 0) < images
        for stack in stacks
    )


def _shows_all(
    errand: Errand,
    request: dict[str, Any],
    survey: Survey | None,
    lease: Lease,
    held: Mapping[str, int],
) -> bool:
    """An archive that has less than the node is still being sent the study, and shows nothing."""
    used = {uid for lesion in _matched(survey) for uid in lesion.stack.series_uids}
    return bool(
        used
        and _has_succeeded(errand)
        and errand.request["rois"] == request["rois"]
        and errand.tried_at
        and lease.images_quiet_since
        and lease.images_quiet_since <= errand.tried_at
        and all(errand.found.get(uid) == held.get(uid) for uid in used)
    )


def _news(errand: Errand, pull: Pull) -> str:
    if errand.problem:
        return f"The pull from {pull.address} failed: {errand.problem}."
    if _has_succeeded(errand):
        return f"{pull.address} has no more of it."
    return f"{pull.address} is asked for what is missing, once the study is quiet."
