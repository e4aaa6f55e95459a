"""The node's job: from a surveyed study to its result."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dcenode.models.lesion import Lesion
from dcenode.models.motion import correct_motion
from dcenode.models.prediction import Classifier
from dcenode.models.shape import axes_mm
from dcenode.node.dicom.loading import LoadedLesion, load_lesions
from dcenode.node.dicom.reasons import NotAssessed
from dcenode.node.dicom.survey import Skipped, Survey
from dcenode.node.report.result import LesionResult, StudyResult, corrected_kinetics
from dcenode.node.report.tracking import Findings, with_tracking_uids

Progress = Callable[[Sequence[Any], str], Iterable[Any]]  # the items, and what is done to them


def assess_study(
    survey: Survey,
    classifier: Classifier | None,
    earlier: Sequence[Findings] = (),
    progress: Progress = lambda items, _: items,
) -> StudyResult:
    """`earlier` holds the study's earlier results as JSON, the newest first."""
    entries = load_lesions(survey, lambda matches: progress(matches, "Reading lesions"))
    lesions = [
        assess_lesion(entry.roi.name, entry.lesion, classifier, entry)
        for entry in progress(entries, "Assessing lesions")
        if isinstance(entry, LoadedLesion)
    ]
    return StudyResult(
        study=survey.study,
        lesions=with_tracking_uids(lesions, earlier),
        not_assessed=tuple(entry for entry in entries if isinstance(entry, NotAssessed)),
        skipped=tuple(verdict for verdict in survey.verdicts if isinstance(verdict, Skipped)),
        model=classifier.identity if classifier else None,
    )


def assess_lesion(
    name: str, lesion: Lesion, classifier: Classifier | None, source: LoadedLesion | None = None
) -> LesionResult:
    long_axis_mm, short_axis_mm = axes_mm(lesion)
    motion = correct_motion(lesion)
    return LesionResult(
        name=name,
        lesion=lesion,
        long_axis_mm=long_axis_mm,
        short_axis_mm=short_axis_mm,
        motion=motion,
        kinetics=corrected_kinetics(lesion, motion),
        verdict=classifier.predict(lesion) if classifier else None,
        source=source,
    )


def rehearse(classifier: Classifier | None) -> None:
    """Assesses a made-up lesion, for the libraries that set themselves up on first use."""
    mask = np.zeros((9, 24, 24), dtype=bool)
    mask[3:6, 8:16, 8:16] = True
    tissue = np.random.default_rng(0).uniform(300, 400, mask.shape)
    signal = np.array([tissue * (1 + gain * mask) for gain in (0, 1, 0.9)], dtype=np.float32)
    assess_lesion("", Lesion(signal, mask, (2, 1, 1), (0, 90, 400), phantom=True), classifier)
