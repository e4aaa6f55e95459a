"""Reads the pixels around each lesion, and nothing more than a few slices beside them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dcenode.models.crop import Box, crop_box, crop_lesion
from dcenode.models.lesion import Lesion, Side, Signal
from dcenode.models.view import View, standard_view
from dcenode.node.dicom import limits
from dcenode.node.dicom.enhancement import (
    arrives_at_once,
    not_enhancing,
    pre_contrast_phase,
    runs_backwards,
)
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.geometry import Points, transform
from dcenode.node.dicom.placed import PlacedMask
from dcenode.node.dicom.reasons import Code, NotAssessed, Refusal
from dcenode.node.dicom.roi import Roi
from dcenode.node.dicom.scene import SharedSlices, read_box, sample_scene
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.survey import Matched, Survey

Progress = Callable[[Sequence[Matched]], Iterable[Matched]]

WHOLE_STUDY = "study"  # the name under which a study with no lesion is not assessed
_MIDLINE_MM = 10.0
_HEADER_SIDES: dict[str, Side] = {"L": "left", "R": "right"}


@dataclass(frozen=True, eq=False)
class LoadedLesion:
    roi: Roi
    lesion: Lesion
    stack: Stack  # from the pre-contrast phase on
    mask: PlacedMask  # on the stack's own grid
    box: Box  # where the lesion's crop lies on that grid

    @property
    def view(self) -> View:
        """How the crop was turned."""
        return standard_view(self.stack.grid.affine)

    @property
    def centre_mm(self) -> Points:
        return transform(self.stack.grid.affine, self.mask.centre)

    def stack_slice(self, lesion_slice: int) -> int:
        """The index in the stack of a slice of the lesion's crop."""
        indices = np.arange(self.box[0].start, self.box[0].stop)
        return int(self.view.turn(indices[:, None, None])[lesion_slice, 0, 0])


def load_lesions(survey: Survey, progress: Progress = iter) -> list[LoadedLesion | NotAssessed]:
    """One entry for each lesion ROI; a study without any gives one that says so."""
    if refusal := survey.no_lesion_roi:
        return [NotAssessed(WHOLE_STUDY, refusal.code, refusal.reason)]
    entries: list[LoadedLesion | NotAssessed] = []
    outcomes = load_matched(survey, progress)
    for verdict in survey.lesions:
        loaded = outcomes[verdict] if isinstance(verdict, Matched) else verdict.refusal
        if isinstance(loaded, Refusal):
            entries.append(NotAssessed(verdict.roi.name, loaded.code, loaded.reason))
        else:
            entries.append(loaded)
    return entries


def load_matched(
    survey: Survey, progress: Progress = iter
) -> dict[Matched, LoadedLesion | Refusal]:
    crops = limits.Allowance(limits.MAX_CROP_VALUES)
    outcomes: dict[Matched, LoadedLesion | Refusal] = {}
    boxes = {match: _box(match) for match in survey.verdicts if isinstance(match, Matched)}
    shared = SharedSlices((match.stack, box) for match, box in boxes.items())
    for match in progress(list(boxes)):
        try:
            outcomes[match] = _load(match, boxes[match], crops, shared)
        except UnreadableFileError as error:
            outcomes[match] = _unreadable(match.stack, error)
        except limits.TooLargeError as error:
            outcomes[match] = limits.too_large(str(error))
        shared.finish(match.stack, boxes[match])
    return outcomes


def find_pre_contrast(stack: Stack) -> int | Refusal:
    """The check of a dynamic's signal, where no lesion helps with it."""
    try:
        _check_files(stack)
        scene = sample_scene(stack, range(0), SharedSlices())
        return pre_contrast_phase(scene, None, stack.times_s)
    except UnreadableFileError as error:
        return _unreadable(stack, error)
    except limits.TooLargeError as error:
        return Refusal(Code.ROI_TOO_LARGE, f"It is too large: {error}.")


def load_unchecked(match: Matched) -> LoadedLesion:
    """Only for showing a lesion that the checks of its signal have refused."""
    box = _box(match)
    return _cropped(match, match.stack, read_box(match.stack, box, SharedSlices())[0], box)


def _load(
    match: Matched, box: Box, crops: limits.Allowance, shared: SharedSlices
) -> LoadedLesion | Refusal:
    stack = match.stack
    _check_files(stack)
    if not crops.take(len(stack.phases) * math.prod(axis.stop - axis.start for axis in box)):
        return limits.too_large(
            f"the study's lesions span over {limits.MAX_CROP_VALUES:,} voxels, counting all phases"
        )
    signal, scene = read_box(stack, box, shared)
    curve = signal[:, match.mask.within(box)].mean(axis=1, dtype=np.float64)
    if not arrives_at_once(curve):
        elsewhere = sample_scene(stack, range(box[0].start, box[0].stop), shared)
        scene = np.concatenate([scene, elsewhere], axis=1)
    pre = pre_contrast_phase(scene, curve, stack.times_s)
    if isinstance(pre, Refusal):
        return pre
    stack = stack.of_phases(pre) if pre else stack
    in_doubt = stack.by_numbering and stack.series_uids[0] != stack.of_phases(1).series_uids[0]
    if in_doubt and (refusal := runs_backwards(scene[pre:])):
        return refusal
    loaded = _cropped(match, stack, signal[pre:], box)
    return not_enhancing(loaded.lesion, scene) or loaded


def _box(match: Matched) -> Box:
    grid = match.stack.grid
    return crop_box(match.mask.filled, match.mask.box, grid.shape, grid.affine)


def _cropped(match: Matched, stack: Stack, signal: Signal, box: Box) -> LoadedLesion:
    affine = stack.grid.affine.copy()
    affine[:3, 3] = transform(affine, np.array([axis.start for axis in box]))
    lesion = crop_lesion(
        signal,
        match.mask.within(box),
        affine,
        times_s=stack.times_s,
        side=_side(stack, match),
        age_years=stack.first.instance.age_years,
        phantom=all(instance.phantom for instance in stack.instances),
    )
    return LoadedLesion(match.roi, lesion, stack, match.mask, box)


def _check_files(stack: Stack) -> None:
    for instance in stack.instances:
        if instance.pixel_problem:
            raise UnreadableFileError(instance.path, instance.pixel_problem)


def _unreadable(stack: Stack, error: UnreadableFileError) -> Refusal:
    reason = f"An image of {stack.label} {error.problem}. Send the dynamic again, uncompressed."
    return Refusal(Code.UNREADABLE_PIXELS, reason)


def _side(stack: Stack, match: Matched) -> Side | None:
    """What the headers and the coordinates agree on, or the one of them that is clear."""
    sides = {_HEADER_SIDES[i.laterality] for i in stack.instances if i.laterality in _HEADER_SIDES}
    leftward_mm = transform(stack.grid.affine, match.mask.centre)[0]
    if abs(leftward_mm) > _MIDLINE_MM:
        sides.add("left" if leftward_mm > 0 else "right")
    # Free text is too loose to give a side, but it can cast doubt on one.
    for text in (match.roi.name, *stack.descriptions):
        named = set(re.findall("(?<![a-z])(left|right)(?![a-z])", text.lower()))
        if named and not named >= sides:
            return None
    return sides.pop() if len(sides) == 1 else None
