"""A study's result as a TID 1500 Structured Report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from pydicom import Dataset
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage, generate_uid

from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.report import concepts, items, wording
from dcenode.node.report.encoding import Item, as_dataset
from dcenode.node.report.filing import Filing, read_filing
from dcenode.node.report.groups import measurement_group
from dcenode.node.report.maker import MAKER, RELEASE
from dcenode.node.report.result import StudyResult

_SERIES_NUMBER = 9001
_SAME_IN_ALL: Item = {
    **MAKER,
    "Modality": "SR",
    "SeriesNumber": _SERIES_NUMBER,
    "SeriesDescription": "dcenode breast DCE report (research use)",
    "CompletionFlag": "COMPLETE",
    "VerificationFlag": "UNVERIFIED",
    "PreliminaryFlag": "PRELIMINARY",
    "PerformedProcedureCodeSequence": [],
    "ReferencedPerformedProcedureStepSequence": [],
    "CodingSchemeIdentificationSequence": [
        {
            "CodingSchemeDesignator": concepts.PRIVATE_SCHEME,
            "CodingSchemeName": "dcenode concepts",
            "CodingSchemeResponsibleOrganization": PRODUCT,
        }
    ],
    "ContributingEquipmentSequence": [
        {**MAKER, "PurposeOfReferenceCodeSequence": items.coded(concepts.PROCESSING_EQUIPMENT)}
    ],
}


def build_report(
    result: StudyResult,
    predecessor: Dataset | None = None,
    *,
    plain: bool = False,
    first_number: int = 1,
) -> Dataset:
    """A revision stays in its predecessor's series, where viewers show only the last.

    With no predecessor it opens a series, at `first_number`.
    """
    filing, content = read_filing(result), _content(result)
    identifiers, codec = filing.attributes_for("".join(items.texts(content)))
    day, time = datetime.now().astimezone().strftime("%Y%m%d %H%M%S.%f").split()
    report = {
        **_SAME_IN_ALL,
        **identifiers,
        **content,
        "SOPClassUID": ComprehensiveSRStorage if plain else Comprehensive3DSRStorage,
        "SOPInstanceUID": generate_uid(None),
        "SeriesInstanceUID": predecessor.SeriesInstanceUID if predecessor else generate_uid(None),
        "InstanceNumber": int(predecessor.InstanceNumber) + 1 if predecessor else first_number,
        "InstanceCreationDate": day,
        "InstanceCreationTime": time,
        "ContentDate": day,
        "ContentTime": time,
        "CurrentRequestedProcedureEvidenceSequence": _evidence(result, filing),
    }
    if predecessor:
        cited = predecessor.SeriesInstanceUID, predecessor.SOPClassUID, predecessor.SOPInstanceUID
        report["PredecessorDocumentsSequence"] = _in_study(predecessor.StudyInstanceUID, [cited])
    return as_dataset(report, codec)


def _evidence(result: StudyResult, filing: Filing) -> list[Item]:
    early = (
        image.instance
        for lesion, source in result.located
        for image in source.stack.phases[lesion.kinetics.phases.early].values()
    )
    cited = {one.uid: (one.series_uid, one.sop_class, one.uid) for one in (filing.source, *early)}
    return _in_study(filing.source.study_uid, cited.values())


def _in_study(study_uid: str, cited: Iterable[tuple[str, str, str]]) -> list[Item]:
    """Each object is given by its series, its class and its own UID."""
    by_series = defaultdict(list)
    for series_uid, sop_class, uid in cited:
        by_series[series_uid].append(items.reference(sop_class, uid))
    series = [
        {"SeriesInstanceUID": series_uid, "ReferencedSOPSequence": references}
        for series_uid, references in by_series.items()
    ]
    return [{"StudyInstanceUID": study_uid, "ReferencedSeriesSequence": series}]


def _content(result: StudyResult) -> Item:
    # Under the usual title, a viewer shows a black page for a report with no outline.
    title = concepts.MEASUREMENT_REPORT if result.lesions else concepts.DYNAMIC_CONTRAST_REPORT
    device_uid = generate_uid(entropy_srcs=[PRODUCT, RELEASE])
    parts = [
        items.code(concepts.LANGUAGE, concepts.ENGLISH, items.MODIFIER),
        items.code(concepts.OBSERVER_TYPE, concepts.DEVICE, items.CONTEXT),
        items.uid(concepts.DEVICE_UID, device_uid, items.CONTEXT),
        items.text(concepts.DEVICE_NAME, PRODUCT, items.CONTEXT),
        items.code(concepts.PROCEDURE_REPORTED, concepts.MR_PROCEDURE, items.MODIFIER),
    ]
    if result.lesions:
        about = [
            (concepts.ALGORITHM_NAME, PRODUCT),
            (concepts.ALGORITHM_VERSION, RELEASE),
            *((concepts.ALGORITHM_PARAMETERS, text) for text in _parameters(result)),
        ]
        algorithm = [items.text(name, text, items.MODIFIER) for name, text in about]
        groups = [measurement_group(*lesion, result) for lesion in result.located]
        parts.append(items.container(concepts.IMAGING_MEASUREMENTS, [*algorithm, *groups]))
    parts.append(items.container(concepts.QUALITATIVE_EVALUATIONS, _notes(result)))
    return items.container(title, parts, template="1500", relationship="")


def _parameters(result: StudyResult) -> Iterator[str]:
    model = result.model
    if model is None:
        yield "no trained model: measurements and the curve-type rule only"
        return
    named = {
        "method": model.method,
        "backbone": model.backbone,
        "combiner": model.combiner,
        "threshold": f"{model.threshold:.4g}",
        "model sha256": model.sha256,
    }
    yield from (f"{name}: {value}" for name, value in named.items() if value)


def _notes(result: StudyResult) -> Iterator[Item]:
    for entry in result.not_assessed:
        yield items.text(concepts.NOT_ASSESSED, f"{entry.name}: {entry.reason} ({entry.code})")
    for skipped in result.skipped:
        yield items.text(concepts.COMMENT, f"Skipped {skipped.roi.name}: {skipped.reason}.")
    if result.phantom:
        yield items.text(concepts.COMMENT, wording.PHANTOM)
    yield items.text(concepts.COMMENT, wording.RESEARCH_USE)
