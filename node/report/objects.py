"""The DICOM objects of one revision of a result."""

from collections.abc import Collection
from typing import NamedTuple

from pydicom import Dataset

from dcenode.node.config.outputs import ObjectKind
from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.report.captures import encapsulated_pdf, secondary_captures
from dcenode.node.report.filing import read_filing
from dcenode.node.report.header import clean_header, restore_identifiers
from dcenode.node.report.key_images import MOST_PICTURES, draw_key_images
from dcenode.node.report.overlay import kinetic_overlay
from dcenode.node.report.page import page_style
from dcenode.node.report.result import StudyResult
from dcenode.node.report.structured import build_report


class ResultObject(NamedTuple):
    kind: ObjectKind
    dataset: Dataset


def build_objects(
    result: StudyResult,
    kinds: Collection[ObjectKind],
    predecessor: Dataset | None = None,
    *,
    plain_sr: bool = False,
) -> list[ResultObject]:
    """The report comes first, and is always made: the next revision cites it."""
    report = build_report(result, predecessor, plain=plain_sr)
    pictures = build_pictures(result, kinds, revision=int(report.InstanceNumber))
    return [ResultObject("report", report), *pictures]


def build_pictures(
    result: StudyResult, kinds: Collection[ObjectKind], revision: int
) -> list[ResultObject]:
    """The objects that come with a report."""
    filing = read_filing(result)
    header = clean_header(filing)
    objects = []
    if "key-image" in kinds or "pdf" in kinds:
        with page_style():
            figures = draw_key_images(result, revision)
            if "key-image" in kinds:
                captures = secondary_captures(figures, result, header, revision)
                objects += [ResultObject("key-image", capture) for capture in captures]
            if "pdf" in kinds:
                document = encapsulated_pdf(figures, result, header, revision)
                objects.append(ResultObject("pdf", document))
    for number, (lesion, source) in enumerate(result.located[:MOST_PICTURES], 1):
        placeable = lesion.kinetics.shares and source.stack.first.instance.frame_uids
        if "kinetic-map" in kinds and placeable:
            title = f"{PRODUCT} kinetic map of lesion {number}, revision {revision}"
            overlay = kinetic_overlay(lesion, source, header, title)
            objects.append(ResultObject("kinetic-map", overlay))
    for made in objects:
        restore_identifiers(made.dataset, filing)
    return objects
