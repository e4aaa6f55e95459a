"""Keeps what arrives after a purge from spoiling a report whose images are gone."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from dcenode.node.dicom.matching import referenced
from dcenode.node.dicom.survey import Matched, Refused, Survey
from dcenode.node.store.past import Past
from dcenode.node.store.schema import State

_PURGED = (
    "The images were purged, and the last report stands until they are back. "
    "Send the whole study again."
)


@dataclass(frozen=True)
class Aftermath:
    """With no field set, the job is judged like any other."""

    rests_as: State | None = None  # nothing is new, so the job returns to this state
    lacking: str | None = None  # there is news, but no report may be made without this


def aftermath(past: Past, survey: Survey | None) -> Aftermath:
    if survey and (job_id := _stray_from(past, survey)):
        return Aftermath(
            lacking=f"An ROI filed with job {job_id}, whose images were purged, does not say "
            "whether it was drawn on those or on these. Send that study again."
        )
    if past.reported_at and past.purged_at and past.purged_at >= past.reported_at:
        return _after_report(past, past.reported_at, survey)
    if survey and past.moved_at and not past.reported_at:
        return _after_move(past, past.moved_at, survey)
    return Aftermath()


def _after_report(past: Past, reported_at: datetime, survey: Survey | None) -> Aftermath:
    reported = past.findings["lesions"] if past.findings else []
    lesions = survey.lesions if survey else []
    held = Counter(image.series_uid for image in (survey.study.images if survey else ()))
    gone = Counter(past.purged_images) - held
    needed = past.reported_series & gone.keys()
    names = Counter(one["name"] for one in reported)
    matched = Counter(one.roi.name for one in lesions if isinstance(one, Matched))
    lost = names - matched

    new_rois = {uid for uid, received_at in past.rois.items() if received_at > reported_at}
    in_view = {one.uid for one in survey.study.roi_objects} if survey else set()
    # An ROI that is filed under another study is out of view until its images are back.
    is_deleted = bool(
        new_rois and in_view >= past.rois.keys() and names - Counter(v.roi.name for v in lesions)
    )
    if is_deleted and not lesions:
        return Aftermath()  # a withdrawal needs no images
    is_drawn = any(one.roi.instance.uid in new_rois for one in lesions)
    is_asked = past.reprocessed_at is not None and past.reprocessed_at >= reported_at

    if not (is_drawn or is_deleted or is_asked):
        has_grown = matched and held - Counter(past.purged_images)
        may_differ = not needed and not lost and (has_grown or not gone)
        return Aftermath() if may_differ else Aftermath(rests_as=State.DONE)
    is_spoilt = gone and any(
        isinstance(one, Refused) and one.roi.name in lost and one.roi.instance.uid not in new_rois
        for one in lesions
    )
    if needed or is_spoilt or (gone and not matched and not is_drawn):
        return Aftermath(lacking=_PURGED)
    return Aftermath()


def _after_move(past: Past, moved_at: datetime, survey: Survey) -> Aftermath:
    """Its ROI objects are back in view, as the images that they were reported with have gone."""
    old = {uid for uid, received_at in past.rois.items() if received_at <= moved_at}
    new = [one for one in survey.lesions if one.roi.instance.uid not in old]
    if len(new) == len(survey.lesions) or survey.study.images:
        return Aftermath()
    return Aftermath(lacking=_PURGED) if new else Aftermath(rests_as=State.MOVED)


def _stray_from(past: Past, survey: Survey) -> int | None:
    """The job of an ROI that may be here only because its own images are gone."""
    for lesion in survey.lesions:
        roi = lesion.roi.instance
        job_id = past.purged_relatives.get(roi.study_uid)
        if job_id and not referenced(roi.referenced_uids, survey.stacks):
            return job_id
    return None
