"""One lesion as a TID 1411 measurement group."""

from collections.abc import Iterator

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code
from skimage.measure import find_contours

from dcenode.node.config.printable import printable
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.stack import Source
from dcenode.node.report import concepts, wording
from dcenode.node.report.result import LesionResult, StudyResult

_MOST_OUTLINES = 100
_MOST_POINTS = 4000  # more would not fit an explicit-VR element


def measurement_group(
    result: LesionResult, source: LoadedLesion, study: StudyResult
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(
            uid=result.tracking_uid,
            identifier=printable(result.name),
        ),
        referenced_regions=list(_regions(source, result.kinetics.phases.early)),
        finding_type=concepts.LESION,
        finding_sites=[hd.sr.FindingSite(concepts.SITES[result.lesion.side])],
        measurements=list(_measurements(result, study)),
        qualitative_evaluations=list(_evaluations(result)),
    )
    comments = (
        wording.no_probability(result),
        wording.reasons(result),
        wording.curve_reading(result),
        wording.phases_used(result),
        wording.motion_corrected(result),
    )
    group[0].ContentSequence.extend(
        hd.sr.TextContentItem(concepts.COMMENT, comment, hd.sr.RelationshipTypeValues.CONTAINS)
        for comment in comments
        if comment
    )
    return group


def _measurements(result: LesionResult, study: StudyResult) -> Iterator[hd.sr.Measurement]:
    """Viewers label an outline with its first five numbers, and show no text or code.

    So the probability leads, and what was not answered is given as a count as well.
    """

    def measure(name: Code, value: float, unit: Code) -> hd.sr.Measurement:
        return hd.sr.Measurement(name, float(f"{value:.4g}"), unit)

    kinetics = result.kinetics
    if result.prediction and study.model:
        probability = 100 * result.prediction.probability
        yield measure(concepts.PROBABILITY_OF_CANCER, probability, concepts.PERCENT)
        yield measure(concepts.THRESHOLD, 100 * study.model.threshold, concepts.PERCENT)
    elif result.verdict:
        yield measure(concepts.WITHHELD, 1, concepts.LESIONS)
    if study.not_assessed:
        yield measure(concepts.NOT_ASSESSED_COUNT, len(study.not_assessed), concepts.LESIONS)
    yield measure(concepts.VOLUME, result.lesion.volume_mm3 / 1000, concepts.CUBIC_CENTIMETRE)
    yield measure(concepts.LONG_AXIS, result.long_axis_mm, concepts.MILLIMETRE)
    yield measure(concepts.SHORT_AXIS, result.short_axis_mm, concepts.MILLIMETRE)
    percentages = {
        concepts.INITIAL_ENHANCEMENT: kinetics.initial_enhancement_percent,
        concepts.DELAYED_CHANGE: kinetics.delayed_change_percent,
        **{concepts.SHARES[name]: 100 * share for name, share in (kinetics.shares or {}).items()},
    }
    for name, percent in percentages.items():
        if percent is not None:
            yield measure(name, percent, concepts.PERCENT)
    if result.motion.largest_shift_mm and not result.motion.untrusted:
        yield measure(concepts.LARGEST_SHIFT, result.motion.largest_shift_mm, concepts.MILLIMETRE)


def _evaluations(result: LesionResult) -> Iterator[hd.sr.QualitativeEvaluation]:
    if result.prediction:
        predicted = concepts.CLASSES[result.prediction.label]
        yield hd.sr.QualitativeEvaluation(concepts.PREDICTED_CLASS, predicted)
    if result.kinetics.curve_type:
        pattern = concepts.PATTERNS[result.kinetics.curve_type]
        yield hd.sr.QualitativeEvaluation(concepts.ENHANCEMENT_PATTERN, pattern)


def _regions(source: LoadedLesion, phase: int) -> Iterator[hd.sr.ImageRegion]:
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
        yield hd.sr.ImageRegion(
            hd.sr.GraphicTypeValues.POLYLINE,
            np.concatenate([points[:-1:stride], points[:1]]),
            _image(source.stack.phases[phase][index]),
        )


def _area(outline: np.typing.NDArray[np.float64]) -> float:
    rows, columns = outline.T
    return abs(float(rows[1:] @ columns[:-1] - rows[:-1] @ columns[1:])) / 2


def _image(source: Source) -> hd.sr.SourceImageForRegion:
    instance = source.instance
    frames = [source.frame.stamps.frame_index + 1] if len(instance.frames) > 1 else None
    return hd.sr.SourceImageForRegion(instance.sop_class, instance.uid, frames)
