"""A study's result as a TID 1500 Structured Report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from dcenode.node.config.printable import printable
from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.report import concepts, wording
from dcenode.node.report.groups import measurement_group
from dcenode.node.report.header import RELEASE, clean_header, equipment, new_instance, reference_to
from dcenode.node.report.result import StudyResult

_SERIES_NUMBER = 9001
_CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


def build_report(
    result: StudyResult, predecessor: Dataset | None = None, *, plain: bool = False
) -> Dataset:
    """A revision stays in its predecessor's series, where viewers show only the last."""
    header = clean_header(result)
    cited = {
        image.instance.uid: image.instance
        for lesion, source in result.located
        for image in source.stack.phases[lesion.kinetics.phases.early].values()
    }
    cited.pop(header.SOPInstanceUID, None)
    document: Callable[..., Dataset] = hd.sr.ComprehensiveSR if plain else hd.sr.Comprehensive3DSR
    return document(
        evidence=[header, *map(reference_to, cited.values())],
        content=_content(result),
        series_instance_uid=predecessor.SeriesInstanceUID if predecessor else generate_uid(None),
        series_number=_SERIES_NUMBER,
        series_description="dcenode breast DCE report (research use)",
        instance_number=int(predecessor.InstanceNumber) + 1 if predecessor else 1,
        previous_versions=[predecessor] if predecessor else None,
        is_complete=True,
        coding_schemes=[
            hd.coding_schemes.CodingSchemeIdentificationItem(
                concepts.PRIVATE_SCHEME, name="dcenode concepts", responsible_organization=PRODUCT
            )
        ],
        contributing_equipment=[equipment()],
        **new_instance(),
    )


def _content(result: StudyResult) -> hd.sr.ContainerContentItem:
    """highdicom's MeasurementReport cannot hold a study with nothing to measure."""
    # Under the usual title, a viewer shows a black page for a report with no outline.
    title = concepts.MEASUREMENT_REPORT if result.lesions else concepts.DYNAMIC_CONTRAST_REPORT
    items = [
        *hd.sr.LanguageOfContentItemAndDescendants(hd.sr.templates.DEFAULT_LANGUAGE),
        *hd.sr.ObserverContext(
            hd.sr.CodedConcept.from_code(concepts.DEVICE),
            hd.sr.DeviceObserverIdentifyingAttributes(
                uid=generate_uid(entropy_srcs=[PRODUCT, RELEASE]), name=PRODUCT
            ),
        ),
        hd.sr.CodeContentItem(
            concepts.PROCEDURE_REPORTED,
            concepts.MR_PROCEDURE,
            hd.sr.RelationshipTypeValues.HAS_CONCEPT_MOD,
        ),
    ]
    if result.lesions:
        algorithm = hd.sr.AlgorithmIdentification(PRODUCT, RELEASE, list(_parameters(result)))
        groups: list[Any] = [measurement_group(*lesion, result)[0] for lesion in result.located]
        items.append(_container(concepts.IMAGING_MEASUREMENTS, [*algorithm, *groups]))
    items.append(_container(concepts.QUALITATIVE_EVALUATIONS, list(_notes(result))))
    root = hd.sr.ContainerContentItem(title, template_id="1500")
    root.ContentSequence = hd.sr.ContentSequence(items)
    _separate(root)
    return root


def _container(name: Code, items: Sequence[hd.sr.ContentItem]) -> hd.sr.ContainerContentItem:
    container = hd.sr.ContainerContentItem(name, relationship_type=_CONTAINS)
    container.ContentSequence = hd.sr.ContentSequence(items)
    return container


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


def _notes(result: StudyResult) -> Iterator[hd.sr.TextContentItem]:
    notes = [
        (concepts.NOT_ASSESSED, f"{entry.name}: {entry.reason} ({entry.code})")
        for entry in result.not_assessed
    ]
    notes += [(concepts.COMMENT, f"Skipped {s.roi.name}: {s.reason}.") for s in result.skipped]
    if result.phantom:
        notes.append((concepts.COMMENT, wording.PHANTOM))
    notes.append((concepts.COMMENT, wording.RESEARCH_USE))
    for name, text in notes:
        yield hd.sr.TextContentItem(name, printable(text), _CONTAINS)


def _separate(item: Dataset) -> None:
    """Some viewers hide the concept names in a CONTINUOUS container, highdicom's default."""
    if item.ValueType == "CONTAINER":
        item.ContinuityOfContent = "SEPARATE"
        for child in item.ContentSequence:
            _separate(child)
