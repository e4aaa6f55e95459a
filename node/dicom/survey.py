"""Decides, without the pixels of any image, which lesions a study has and on which dynamic."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcenode.node.config.selection import Selection
from dcenode.node.dicom import limits
from dcenode.node.dicom.dynamics import find_stacks
from dcenode.node.dicom.eligibility import not_breast, why_left_out
from dcenode.node.dicom.files import UnreadableFileError, read_file, reading
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.matching import match_dynamic, referenced, stacks_in_frame
from dcenode.node.dicom.placed import PlacedMask
from dcenode.node.dicom.placement import place
from dcenode.node.dicom.reasons import Code, Refusal, counted
from dcenode.node.dicom.roi import Contours, Roi, unreadable
from dcenode.node.dicom.roi_size import why_too_large
from dcenode.node.dicom.roles import is_named_lesion, why_no_lesion
from dcenode.node.dicom.rtstruct import read_structures
from dcenode.node.dicom.seg import read_segments
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.study import Study

_SAME_NAME_OVERLAP = 0.5  # of the smaller mask
_SAME_LESION_DICE = 0.6


@dataclass(frozen=True, eq=False)
class Matched:
    """A lesion, on its dynamic."""

    roi: Roi
    stack: Stack
    mask: PlacedMask


@dataclass(frozen=True, eq=False)
class Refused:
    """What is or may be a lesion, and cannot be assessed."""

    roi: Roi
    refusal: Refusal


@dataclass(frozen=True, eq=False)
class Skipped:
    """An ROI that is no lesion, or is one that another ROI stands for."""

    roi: Roi
    reason: str


Verdict = Matched | Refused | Skipped


@dataclass(frozen=True, eq=False)
class Survey:
    study: Study
    selection: Selection
    stacks: tuple[Stack, ...]
    verdicts: tuple[Verdict, ...]  # one for each ROI, the oldest object's first

    @property
    def lesions(self) -> list[Matched | Refused]:
        return [verdict for verdict in self.verdicts if not isinstance(verdict, Skipped)]

    @property
    def measurable(self) -> list[Stack]:
        """The dynamics that a lesion could be measured on, as far as their headers tell."""
        return [
            stack
            for stack in self.stacks
            if not (
                stack.problem
                or why_left_out(stack, self.selection)
                or not_breast(stack, self.selection)
            )
            and not any(instance.pixel_problem for instance in stack.instances)
        ]

    @property
    def has_lesion_roi(self) -> bool:
        return bool(self.lesions)

    @property
    def no_lesion_roi(self) -> Refusal | None:
        if self.lesions:
            return None
        beside = f" (skipped: {counted(len(self.verdicts), 'other ROI')})" if self.verdicts else ""
        return Refusal(
            Code.NO_LESION_ROI,
            f"There is no lesion ROI{beside}. Outline the lesion and send it as SEG or RTSTRUCT.",
        )

    @property
    def lacking(self) -> str | None:
        """What the study waits for; None once a job has something to say."""
        if any(isinstance(verdict, Matched) for verdict in self.verdicts):
            return None
        refusals = [
            self.no_lesion_roi,
            *(v.refusal for v in self.lesions if isinstance(v, Refused)),
        ]
        return next((one.reason for one in refusals if one and one.may_mend), None)

    @property
    def declared_whole(self) -> bool:
        """Whether the headers prove that no further image can change the result."""
        return self.has_lesion_roi and all(
            isinstance(lesion, Matched)
            and lesion.stack.declared_whole
            # The series that the ROI names may be a copy that is still on its way.
            and (not (uids := lesion.roi.instance.referenced_uids) or referenced(uids, self.stacks))
            for lesion in self.lesions
        )

    @property
    def fingerprint(self) -> str:
        """Changes when the result could: a tissue mask or another scan leaves it as it is."""
        inputs = [
            (
                lesion.roi.instance.uid,
                lesion.roi.number,
                sorted(instance.uid for instance in lesion.stack.instances)
                if isinstance(lesion, Matched)
                else lesion.refusal.code.value,
            )
            for lesion in self.lesions
        ]
        return hashlib.sha256(repr(inputs).encode()).hexdigest()


def survey_study(
    study: Study, selection: Selection, stacks: Sequence[Stack] | None = None
) -> Survey:
    """`stacks` are those of the study's images, where they have been found before."""
    stacks = find_stacks(study.images) if stacks is None else list(stacks)
    rois = [roi for instance in study.roi_objects for roi in _read_rois(instance, study)]
    rois.sort(key=lambda roi: (roi.recency, roi.number))
    replaced = {uid for roi in rois for uid in roi.replaces if uid != roi.instance.uid}
    masks = limits.Allowance(limits.MAX_MASK_PIXELS)
    verdicts = [
        Skipped(roi, "a later structure set replaces its own")
        if roi.instance.uid in replaced
        else _judge(roi, study, stacks, selection, masks)
        for roi in rois
    ]
    return Survey(study, selection, tuple(stacks), tuple(_without_duplicates(verdicts, selection)))


def _read_rois(instance: Instance, study: Study) -> list[Roi]:
    """A damaged object may have held a lesion, so it stays in view as one unreadable ROI."""
    try:
        with reading(instance.path):
            if problem := why_too_large(instance):
                raise UnreadableFileError(instance.path, problem)
            dataset = read_file(instance.path, pixels=False)
            if "StructureSetROISequence" in dataset:
                rois = read_structures(instance, dataset)
            else:
                planes = {i.uid: i.frames[0].plane for i in study.images if len(i.frames) == 1}
                rois = read_segments(instance, dataset, planes)
        if len(rois) > limits.MAX_ROIS:
            problem = f"holds over {limits.MAX_ROIS} ROIs"
        elif "StructureSetROISequence" in dataset or "SegmentSequence" in dataset:
            return rois
        else:
            problem = "lists no ROIs"
    except UnreadableFileError as error:
        problem = error.problem
    name = f"{instance.modality} series {instance.series_number}"
    return [Roi(instance, 0, name, "", (), "", 0, (), lambda: unreadable(problem))]


def _judge(
    roi: Roi, study: Study, stacks: list[Stack], selection: Selection, masks: limits.Allowance
) -> Verdict:
    if reason := why_no_lesion(roi, selection):
        return Skipped(roi, reason)
    outline = roi.outline
    if isinstance(outline, Refusal):
        return Refused(roi, outline)
    if not (outline.polygons_mm if isinstance(outline, Contours) else outline.patches):
        return _empty(roi, "it has no filled pixel or closed contour")
    in_frame = stacks_in_frame(roi, study, stacks)
    if isinstance(in_frame, Refusal):
        return Refused(roi, in_frame)
    match = match_dynamic(roi, outline, in_frame, selection)
    if isinstance(match, Refusal):
        return Refused(roi, match)
    stack, mask = match
    if not mask.voxels:
        return _empty(roi, "it holds the centre of no voxel")
    volume_cm3 = mask.voxels * stack.grid.voxel_mm3 / 1000
    if volume_cm3 > selection.max_lesion_cm3 and not is_named_lesion(roi, selection):
        return Skipped(roi, f"at {volume_cm3:.0f} cm3 it is too large to be a lesion")
    if not masks.take(mask.filled.size):
        cause = f"the study's lesions span over {limits.MAX_MASK_PIXELS:,} voxels"
        return Refused(roi, limits.too_large(cause))
    return Matched(roi, stack, mask)


def _empty(roi: Roi, cause: str) -> Refused:
    reason = f"The ROI is empty: {cause}. Outline the lesion and send it again."
    return Refused(roi, Refusal(Code.EMPTY_ROI, reason))


def _without_duplicates(verdicts: list[Verdict], selection: Selection) -> Iterator[Verdict]:
    """Of two objects' outlines of one lesion, the newer stands."""
    for position, verdict in enumerate(verdicts):
        later = (one for one in verdicts[position + 1 :] if isinstance(one, Matched))
        newer = next((one for one in later if _stands_for(one, verdict, selection)), None)
        if newer is None:
            yield verdict
        else:
            source = f"series {newer.roi.instance.series_number}"
            yield Skipped(verdict.roi, f"the same lesion is outlined again, later, in {source}")


def _stands_for(newer: Matched, older: Verdict, selection: Selection) -> bool:
    if isinstance(older, Skipped) or older.roi.instance is newer.roi.instance:
        return False
    if isinstance(older, Refused):
        # Sending an ROI again is what its refusal asks for. Generic names repeat across
        # lesions, so one that can be located must also be in the same place.
        if older.roi.name != newer.roi.name:
            return False
        if older.refusal.code in (Code.EMPTY_ROI, Code.UNREADABLE_ROI, Code.ROI_TOO_LARGE):
            return True
    outline = older.roi.outline
    if isinstance(outline, Refusal) or older.roi.frame_uid != newer.roi.frame_uid:
        return False
    same_grid = isinstance(older, Matched) and older.stack is newer.stack
    mask = older.mask if isinstance(older, Matched) and same_grid else place(outline, newer.stack)
    if isinstance(mask, Refusal):
        return False
    shared = int((mask.within(newer.mask.box) & newer.mask.filled).sum())
    one_series = older.roi.instance.series_uid == newer.roi.instance.series_uid
    if older.roi.name == newer.roi.name and (one_series or is_named_lesion(newer.roi, selection)):
        return shared > 0 and shared >= _SAME_NAME_OVERLAP * min(mask.voxels, newer.mask.voxels)
    # A margin, a hot spot or an unnamed tissue mask also holds or lies in the lesion.
    return 2 * shared >= _SAME_LESION_DICE * (mask.voxels + newer.mask.voxels)
