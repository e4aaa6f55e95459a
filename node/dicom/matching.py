"""Finds the stack that an ROI was drawn on, and the dynamic that it applies to."""

from collections.abc import Iterable, Sequence

from dcenode.node.config.selection import Selection
from dcenode.node.dicom.eligibility import MEASURABLE_KINDS, not_breast, why_left_out, why_not_dce
from dcenode.node.dicom.placed import PlacedMask
from dcenode.node.dicom.placement import place, shares_pixels
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.roi import Outline, Roi
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.study import Study

_OUTSIDE = Refusal(
    Code.ROI_OUTSIDE_IMAGES,
    "The ROI reaches beyond the images of the dynamic. "
    "Send all of its slices, or check that the ROI was drawn on them.",
)


def stacks_in_frame(roi: Roi, study: Study, stacks: Sequence[Stack]) -> list[Stack] | Refusal:
    """The stacks of the ROI's patient in which its coordinates hold."""
    own = [s for s in stacks if s.first.instance.patient_id == roi.instance.patient_id]
    if (stacks and not own) or (not stacks and roi.frame_uid in study.other_patients_frames):
        return Refusal(
            Code.OTHER_PATIENT,
            "The ROI has another patient id than the images. "
            "Check whose it is, correct the id and send it again.",
        )
    if not own:
        return Refusal(Code.NO_IMAGES, "The ROI has no images. Send the dynamic it was drawn on.")
    if not roi.frame_uid:
        # A SEG needs no frame of reference where it names its images.
        frames = {
            s.first.instance.frame_uids for s in referenced(roi.instance.referenced_uids, own)
        }
        in_frame = [stack for stack in own if {stack.first.instance.frame_uids} == frames]
    else:
        in_frame = [stack for stack in own if roi.frame_uid in stack.first.instance.frame_uids]
    return in_frame or Refusal(
        Code.OTHER_FRAME_OF_REFERENCE,
        "The ROI was drawn in another frame of reference than the images here. "
        "Send the series it was drawn on, or draw it on the dynamic.",
    )


def referenced(uids: Iterable[str], stacks: Sequence[Stack]) -> list[Stack]:
    """The stacks named by their images or, failing that, by their series."""
    named = set(uids)
    by_image = [stack for stack in stacks if any(one.uid in named for one in stack.instances)]
    return by_image or [stack for stack in stacks if not named.isdisjoint(stack.series_uids)]


def drawn_on(roi: Roi, outline: Outline, stacks: Sequence[Stack]) -> list[Stack]:
    """By reference, else by grid; every stack when neither tells."""
    named = referenced(roi.instance.referenced_uids, stacks) or list(stacks)
    return [stack for stack in named if shares_pixels(outline, stack.grid)] or named


def match_dynamic(
    roi: Roi, outline: Outline, stacks: Sequence[Stack], selection: Selection
) -> tuple[Stack, PlacedMask] | Refusal:
    canvases = drawn_on(roi, outline, stacks)
    is_named = bool(referenced(roi.instance.referenced_uids, stacks))
    dynamics = [stack for stack in stacks if not why_left_out(stack, selection)]
    if all(map(why_not_dce, canvases)) and (is_named or dynamics):
        return Refusal(
            Code.NOT_DCE,
            f"The ROI was drawn on {canvases[0].label}, which {why_not_dce(canvases[0])}. "
            "Draw it on the contrast-enhanced dynamic or its subtraction.",
        )
    # A computed image may be a reformat of its dynamic; a scan on another grid is another scan,
    # and the patient may have moved in between.
    sources = referenced(
        (uid for s in canvases for one in s.instances for uid in one.referenced_uids), dynamics
    )
    same_grid = [d for d in dynamics if any(d.grid.overlaps(canvas.grid) for canvas in canvases)]
    reformat = any(canvas.contrast.derived for canvas in canvases)
    candidates = same_grid or (dynamics if reformat else [])
    registered = {canvas.contrast.registered for canvas in canvases}
    if is_named and all(_is_partial(canvas, selection) for canvas in canvases):
        # A registered copy does not stand in for the raw dynamic, or the other way round.
        candidates = [stack for stack in candidates if stack.contrast.registered in registered]
    if not candidates:
        return _no_dynamic(canvases[0], selection)

    placed = {stack: place(outline, stack) for stack in candidates}
    masks = {stack: mask for stack, mask in placed.items() if isinstance(mask, PlacedMask)}
    if not masks:
        return next(mask for mask in placed.values() if isinstance(mask, Refusal))

    def rank(stack: Stack) -> tuple[float, ...]:
        return (
            not masks[stack].voxels,
            not stack.is_described_by(selection.prefer_series),
            stack not in canvases,
            stack not in sources and not any(c in dynamics for c in canvases),
            stack.contrast.registered not in registered,
            masks[stack].clipped,
            MEASURABLE_KINDS.index(stack.contrast.kind),
            stack.contrast.echo,
            stack.contrast.derived and not stack.contrast.registered,
            _echo_ms(stack, masks),
        )

    best, *others = sorted(masks, key=rank)
    # A series that was exported again, under new UIDs, is no rival.
    others = [one for one in others if _identity(one) != _identity(best)]
    if others and masks[best].voxels and rank(others[0]) == rank(best):
        return Refusal(
            Code.AMBIGUOUS_DYNAMIC,
            f"The ROI fits both {best.label} and {others[0].label}, and does not say which it was "
            "drawn on. Send only one of them, or set prefer_series in the node's settings.",
        )
    refusal = not_breast(best, selection) or best.problem
    return refusal or (_OUTSIDE if masks[best].clipped else (best, masks[best]))


def _identity(stack: Stack) -> tuple[object, ...]:
    return stack.stamps, stack.contrast, stack.descriptions, stack.first.frame.other_dimensions


def _is_partial(stack: Stack, selection: Selection) -> bool:
    """Whether it may be the first to arrive of a dynamic's phases."""
    ignored = stack.is_described_by(selection.ignore_series)
    return len(stack.phases) == 1 and stack.contrast.kind in MEASURABLE_KINDS and not ignored


def _echo_ms(stack: Stack, rivals: Iterable[Stack]) -> float:
    """The echo time, where that is a choice between the echoes of one acquisition."""
    one_acquisition = len({rival.stamps[-1][0].acquired_s for rival in rivals}) == 1
    return round(stack.contrast.echo_ms or 0, 1) if one_acquisition else 0


def _no_dynamic(canvas: Stack, selection: Selection) -> Refusal:
    return Refusal(
        Code.NO_DYNAMIC,
        f"There is no dynamic where the ROI was drawn: {canvas.label} "
        f"{why_left_out(canvas, selection)}. Send the pre-contrast and all post-contrast phases.",
    )
