"""Says what a study holds, and why each part would be used or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dcenode.node.dicom.eligibility import not_breast, why_left_out
from dcenode.node.dicom.loading import LoadedLesion, find_pre_contrast, load_matched, load_unchecked
from dcenode.node.dicom.matching import drawn_on, referenced, stacks_in_frame
from dcenode.node.dicom.placed import PlacedMask
from dcenode.node.dicom.placement import place
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.roi import Raster, Roi
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.survey import Matched, Refused, Skipped, Survey, Verdict


@dataclass(frozen=True, eq=False)
class Explanation:
    facts: dict[str, Any]  # as `inspect --json` prints them
    outcomes: dict[Matched, LoadedLesion | Refusal]

    def drawable(self) -> Iterator[tuple[LoadedLesion, Refusal | None]]:
        """Lesions that their signal refuses are those most worth a look."""
        for match, outcome in self.outcomes.items():
            if isinstance(outcome, LoadedLesion):
                yield outcome, None
            elif outcome.code not in (Code.UNREADABLE_PIXELS, Code.ROI_TOO_LARGE):
                yield load_unchecked(match), outcome


def explain(survey: Survey) -> Explanation:
    outcomes = load_matched(survey)
    loaded = {v: one for v, one in outcomes.items() if isinstance(one, LoadedLesion)}
    dynamics, left_out = [], []
    for stack in survey.stacks:
        used = next((one.stack for v, one in loaded.items() if v.stack is stack), None)
        kept, reason = (used, None) if used else _check(stack, survey)
        if len(stack.phases) > 1:
            dynamics.append(_dynamic(kept, used=used is not None, reason=reason))
        else:
            left_out.append(_series(stack, reason))
        if dropped := len(stack.phases) - len(kept.phases):
            early = stack.of_phases(0, dropped)
            left_out.append(
                _series(early, "is unenhanced, and a later scan is the pre-contrast one")
            )
    for series_uid, other in {one.series_uid: one for one in survey.study.others}.items():
        left_out.append(
            {
                "series_uids": [series_uid],
                "label": f"series {other.series_number}",
                "descriptions": [other.series_description],
                "reason": f"is {other.modality or 'an object'} with no place in the patient",
            }
        )
    facts = {
        "study_uid": survey.study.uid,
        "dynamics": dynamics,
        "left_out": left_out,
        "rois": [
            _roi(v, outcomes.get(v) if isinstance(v, Matched) else None, survey)
            for v in survey.verdicts
        ],
        "lacking": survey.lacking,
    }
    return Explanation(facts, outcomes)


def _check(stack: Stack, survey: Survey) -> tuple[Stack, str | None]:
    """The stack from its pre-contrast phase on, and why no lesion is measured on it."""
    if reason := why_left_out(stack, survey.selection):
        return stack, reason
    pre = not_breast(stack, survey.selection) or stack.problem or find_pre_contrast(stack)
    if isinstance(pre, Refusal):
        return stack, f"cannot be used. {pre.reason.rstrip('.')}"
    return stack.of_phases(pre), "is a breast DCE, but no lesion is measured on it"


def _series(stack: Stack, reason: str | None) -> dict[str, Any]:
    return {
        "series_uids": list(stack.series_uids),
        "label": stack.label,
        "descriptions": list(stack.descriptions),
        "reason": reason,
    }


def _dynamic(stack: Stack, *, used: bool, reason: str | None) -> dict[str, Any]:
    return _series(stack, reason) | {
        "phases": len(stack.phases),
        "slices": stack.grid.slices,
        "rows": stack.grid.first.rows,
        "columns": stack.grid.first.columns,
        "spacing_mm": [round(mm, 4) for mm in (stack.grid.slice_mm, *stack.grid.first.pixel_mm)],
        "times_s": stack.times_s and list(stack.times_s),
        "evidence": stack.evidence or None,
        "declared_whole": stack.declared_whole,
        "used": used,
    }


def _roi(
    verdict: Verdict, outcome: LoadedLesion | Refusal | None, survey: Survey
) -> dict[str, Any]:
    refusal = verdict.refusal if isinstance(verdict, Refused) else outcome
    refusal = refusal if isinstance(refusal, Refusal) else None
    roi = verdict.roi
    return {
        "name": roi.name,
        "number": roi.number,
        "series_uid": roi.instance.series_uid,
        "label": f"{roi.instance.modality} series {roi.instance.series_number}",
        "voxels": verdict.mask.voxels if isinstance(verdict, Matched) else _voxels(roi, survey),
        "lesion": not isinstance(verdict, Skipped),
        "code": refusal and refusal.code.value,
        "reason": verdict.reason if isinstance(verdict, Skipped) else refusal and refusal.reason,
    }


def mask_as_drawn(roi: Roi, survey: Survey) -> tuple[Stack, PlacedMask] | None:
    """An ROI on the images that it was drawn on, whatever they are."""
    outline = roi.outline
    if isinstance(outline, Refusal):
        return None
    stacks = stacks_in_frame(roi, survey.study, survey.stacks)
    if isinstance(stacks, Refusal):
        stacks = referenced(roi.instance.referenced_uids, survey.stacks)
    for stack in drawn_on(roi, outline, stacks):
        mask = place(outline, stack)
        if isinstance(mask, PlacedMask) and not mask.clipped:
            return stack, mask
    return None


def _voxels(roi: Roi, survey: Survey) -> int | None:
    if placed := mask_as_drawn(roi, survey):
        return placed[1].voxels
    if isinstance(roi.outline, Raster):
        return sum(int(patch.filled.sum()) for patch in roi.outline.patches)
    return None
