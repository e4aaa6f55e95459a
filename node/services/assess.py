"""The node's job: from a surveyed study to its result."""

from dcenode.models.kinetics import measure_kinetics
from dcenode.models.lesion import Lesion
from dcenode.models.prediction import Classifier
from dcenode.models.shape import axes_mm
from dcenode.node.dicom.loading import LoadedLesion, load_lesions
from dcenode.node.dicom.reasons import NotAssessed
from dcenode.node.dicom.survey import Skipped, Survey
from dcenode.node.report.result import LesionResult, StudyResult


def assess_study(survey: Survey, classifier: Classifier | None) -> StudyResult:
    entries = load_lesions(survey)
    return StudyResult(
        study=survey.study,
        lesions=tuple(
            assess_lesion(entry.roi.name, entry.lesion, classifier, entry)
            for entry in entries
            if isinstance(entry, LoadedLesion)
        ),
        not_assessed=tuple(entry for entry in entries if isinstance(entry, NotAssessed)),
        skipped=tuple(verdict for verdict in survey.verdicts if isinstance(verdict, Skipped)),
        model=classifier.identity if classifier else None,
    )


def assess_lesion(
    name: str, lesion: Lesion, classifier: Classifier | None, source: LoadedLesion | None = None
) -> LesionResult:
    long_axis_mm, short_axis_mm = axes_mm(lesion)
    return LesionResult(
        name=name,
        lesion=lesion,
        long_axis_mm=long_axis_mm,
        short_axis_mm=short_axis_mm,
        kinetics=measure_kinetics(lesion),
        verdict=classifier.predict(lesion) if classifier else None,
        source=source,
    )
