"""Which of an archive's series a job could need, from the little that C-FIND tells."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from pydicom import Dataset

from dcenode.node.config.selection import Selection, matches
from dcenode.node.dicom.attributes import Attributes
from dcenode.node.dicom.contrast import read_contrast
from dcenode.node.dicom.eligibility import MEASURABLE_KINDS
from dcenode.node.net.query import QueryError, Series, Session

_OTHER_SCAN = re.compile(r"(?<![A-Z])(T2(?!\d)|STIR|TIRM|LOCALI[SZ]ER|SCOUT)", re.IGNORECASE)
_DYNAMIC = re.compile(r"T1|DYN|DCE", re.IGNORECASE)


def wanted_series(session: Session, request: dict[str, Any], selection: Selection) -> list[Series]:
    """`request` is from `pull_request`. Another patient's study is never looked into."""
    patient_id, rois = request["patient_id"], list(request["rois"].values())
    series_of = cache(session.series_of)
    filed_under = dict.fromkeys([request["study_uid"], *(roi["study_uid"] for roi in rois)])
    patients = {uid: session.patient_of(uid) for uid in filed_under}
    own = [uid for uid, patient in patients.items() if patient == patient_id]
    studies_of = cache(session.studies_of)

    def holding(named: set[str], studies: Iterable[str]) -> list[str]:
        return [uid for uid in studies if any(one.uid in named for one in series_of(uid))]

    homes = [] if rois else list(own)
    for roi in rois:
        if named := set(roi["named_uids"]):
            homes += holding(named, own) or holding(named, studies_of(patient_id)) or own
        else:
            homes += own
    named = {uid for roi in rois for uid in roi["named_uids"]} | set(request["series_uids"])
    wanted = [
        series
        for uid in dict.fromkeys(homes)
        for series in series_of(uid)
        if series.uid in named or could_matter(series, selection)
    ]
    if wanted:
        return wanted
    if set(patients.values()) - {None, patient_id}:
        raise QueryError("it has the study under another patient id; correct the id of the ROI")
    raise QueryError(
        "it has no MR series for this ROI; check that it is the archive that holds the study"
    )


def could_matter(series: Series, selection: Selection) -> bool:
    """In doubt it could: a series fetched in vain costs time, and one left out a phase."""
    if series.modality not in ("MR", "") or matches(selection.ignore_series, series.description):
        return False
    if matches(selection.prefer_series, series.description):
        return True
    if _OTHER_SCAN.search(series.description) and not _DYNAMIC.search(series.description):
        return False
    header = Dataset()
    header.SeriesDescription = series.description[:64]
    return read_contrast(Attributes(header)).kind in MEASURABLE_KINDS
