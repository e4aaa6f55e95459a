"""One lesion as a TID 1411 measurement group."""

from collections.abc import Iterator

import numpy as np
from skimage.measure import find_contours

from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.report import concepts, items, wording
from dcenode.node.report.encoding import Item
from dcenode.node.report.result import LesionResult, StudyResult

_MOST_OUTLINES = 100
_MOST_POINTS = 4000  # more would not fit an explicit-VR element


def measurement_group(result: LesionResult, source: LoadedLesion, study: StudyResult) -> Item:
    comments = (
        wording.no_probability(result),
        wording.reasons(result),
        wording.curve_reading(result),
        wording.phases_used(result),
        wording.motion_corrected(result),
    )
    parts = [
        items.text(concepts.TRACKING_IDENTIFIER, result.name, items.CONTEXT),
        items.uid(concepts.TRACKING_UID, str(result.tracking_uid), items.CONTEXT),
        items.code(concepts.FINDING, concepts.LESION),
        items.code(concepts.FINDING_SITE, concepts.SITES[result.lesion.side], items.MODIFIER),
        *_measurements(result, study),
        *_evaluations(result),
        *_regions(source, result.kinetics.phases.early),
        *(items.text(concepts.COMMENT, comment) for comment in comments if comment),
    ]
    return items.container(concepts.MEASUREMENT_GROUP, parts, template="1411")


def _measurements(result: LesionResult, study: StudyResult) -> Iterator[Item]:
    """Viewers label an outline with its first five numbers, and show no text or code.

    So the probability leads, and what was not answered is given as a count as well.
    """
    kinetics = result.kinetics
    if result.prediction and study.model:
        probability = 100 * result.prediction.probability
        yield items.number(concepts.PROBABILITY_OF_CANCER, probability, concepts.PERCENT)
        yield items.number(concepts.THRESHOLD, 100 * study.model.threshold, concepts.PERCENT)
    elif result.verdict:
        yield items.number(concepts.WITHHELD, 1, concepts.LESIONS)
    if study.not_assessed:
        yield items.number(concepts.NOT_ASSESSED_COUNT, len(study.not_assessed), concepts.LESIONS)
    yield items.number(concepts.VOLUME, result.lesion.volume_mm3 / 1000, concepts.CUBIC_CENTIMETRE)
    yield items.number(concepts.LONG_AXIS, result.long_axis_mm, concepts.MILLIMETRE)
    yield items.number(concepts.SHORT_AXIS, result.short_axis_mm, concepts.MILLIMETRE)
    percentages = {
        concepts.INITIAL_ENHANCEMENT: kinetics.initial_enhancement_percent,
        concepts.DELAYED_CHANGE: kinetics.delayed_change_percent,
        **{concepts.SHARES[name]: 100 * share for name, share in (kinetics.shares or {}).items()},
    }
    for name, percent in percentages.items():
        if percent is not None:
            yield items.number(name, percent, concepts.PERCENT)
    if result.motion.largest_shift_mm and not result.motion.untrusted:
        yield items.number(
            concepts.LARGEST_SHIFT, result.motion.largest_shift_mm, concepts.MILLIMETRE
        )


def _evaluations(result: LesionResult) -> Iterator[Item]:
    if result.prediction:
        predicted = concepts.CLASSES[result.prediction.label]
        yield items.code(concepts.PREDICTED_CLASS, predicted)
    if result.kinetics.curve_type:
        pattern = concepts.PATTERNS[result.kinetics.curve_type]
        yield items.code(concepts.ENHANCEMENT_PATTERN, pattern)


def _regions(source: LoadedLesion, phase: int) -> Iterator[Item]:
    """Closed outlines on one phase. Viewers jump to the first, so it is the biggest."""
    slices, rows, columns = source.mask.box
    outlines = [
        (index, outline)
        for index, filled in enumerate(source.mask.filled, slices.start)
        for outline in find_contours(np.pad(filled, 1), 0.5, fully_connected="high")
    ]
    outlines.sort(key=lambda item: -_area(item[1]))
    for index, outline in outlines[:_MOST_OUTLINES]:
        # Less the padding, and plus half a pixel: SCOORD counts from the image's corner.
        points = outline[:, ::-1] + (columns.start - 0.5, rows.start - 0.5)
        if len(points) <= 5:  # viewers would draw these as a rectangle
            points = np.insert(points, 1, points[:2].mean(axis=0), axis=0)
        stride = -(-len(points) // _MOST_POINTS)
        closed = np.concatenate([points[:-1:stride], points[:1]])
        yield items.polyline(closed, source.stack.phases[phase][index])


def _area(outline: np.typing.NDArray[np.float64]) -> float:
    rows, columns = outline.T
    return abs(float(rows[1:] @ columns[:-1] - rows[:-1] @ columns[1:])) / 2
