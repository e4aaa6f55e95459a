"""What the headers say about phases that are not there."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dcenode.node.dicom.ordering import read_clock
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.stack import Source, Stack

_NEARBY_MM = 10.0
_SOON_S = 600.0


def declared_whole(stack: Stack) -> bool:
    declared, declaring = _declaration(stack)
    return 1 < declared == len(declaring)


def missing_phase(stack: Stack, others: Sequence[Stack]) -> Refusal | None:
    positions = [source.frame.stamps.temporal_position for source in _samples(stack)]
    numbered = [position for position in positions if position is not None]
    if len(numbered) == len(positions) and len(set(numbered)) > 1:
        step = min(abs(b - a) for a, b in pairwise(numbered) if b != a)
        if step == 1 and numbered[0] > 1:
            return Refusal(
                Code.MISSING_PRE_CONTRAST,
                f"The pre-contrast phase is missing: the phases of {stack.label} are numbered "
                f"from {numbered[0]}. Send the first phase.",
            )
        if skipped := [a + 1 for a, b in pairwise(numbered) if step == 1 and b - a > 1]:
            return _missing(f"phase {skipped[0]} of {stack.label} has not arrived")

    declared, declaring = _declaration(stack)
    present = len(stack.phases)
    if len(declaring) > 1 and len({source.instance.series_uid for source in declaring}) == 1:
        # The series' count takes in a separate pre-contrast scan only if its numbering does.
        before = (declaring[0].frame.stamps.temporal_position or 1) - 1
        present = min(present, len(declaring) + before)
    if present < declared:
        return _missing(f"{stack.label} has {present} of the {declared} that its headers declare")
    if len(set(numbered)) < len(positions) and (phase := _hole(stack, others)) is not None:
        return _missing(f"the numbering of {stack.label} skips one after phase {phase}")
    if stray := next((other for other in others if _is_stray_phase(other, stack)), None):
        return Refusal(
            Code.DISPLACED_PHASE,
            f"A phase was scanned in another position: {stray.label} repeats {stack.label}, but "
            "not on the same voxels. Send a dynamic that is resampled to one grid.",
        )
    return None


def _samples(stack: Stack) -> list[Source]:
    return [next(iter(phase.values())) for phase in stack.phases]


def _declaration(stack: Stack) -> tuple[int, list[Source]]:
    """The declared number of phases, and one frame of each phase that declares it."""
    samples = _samples(stack)
    declared = max(source.frame.declared_phases or 0 for source in samples)
    return declared, [source for source in samples if source.frame.declared_phases == declared]


def _hole(stack: Stack, others: Sequence[Stack]) -> int | None:
    """The phase after which the numbering of a series, and its time if known, jump by a phase."""
    if len(stack.series_uids) > 1 or len(stack.phases) < 2:
        return None
    steps = _steps(stack, "instance_number")
    if steps is not None and len(steps) == 1:
        # With no other step to compare, a volume's worth of numbers must be unaccounted for.
        alone = not any(stack.series_uids[0] in other.series_uids for other in others)
        volumes = steps[0] / stack.grid.slices
        return 1 if alone and volumes > 1 and volumes.is_integer() else None
    jumps = np.zeros(len(stack.phases) - 1, dtype=bool)
    if steps is not None and not (steps % steps.min()).any():
        jumps = steps > steps.min()
    if stack.times_s is not None:
        if (steps := _steps(stack, "acquisition_number")) is not None and steps.min() == 1:
            jumps[1:] |= steps[1:] > 1  # scanners do skip a number after the pre-contrast scan
        jumps &= np.diff(stack.times_s) > 1.5 * np.diff(stack.times_s).min()
    return int(jumps.argmax()) + 1 if jumps.any() else None


def _steps(stack: Stack, field: str) -> NDArray[np.float64] | None:
    """From phase to phase, if the numbers run one way and alike at every slice."""
    numbers = read_clock([one for phase in stack.stamps for one in phase], field)
    if numbers is None:
        return None
    steps = np.diff(numbers.reshape(len(stack.phases), -1), axis=0)
    steps *= np.sign(steps[0, 0])
    return steps[:, 0] if (steps > 0).all() and (steps == steps[:, :1]).all() else None


def _is_stray_phase(other: Stack, stack: Stack) -> bool:
    """Whether it is the same scan, during or soon after the dynamic, and slightly displaced."""
    ours, theirs = stack.grid, other.grid
    if not (
        len(other.phases) < len(stack.phases)
        and other.first.instance.frame_uids == stack.first.instance.frame_uids
        and other.contrast.repeats(stack.contrast)
        and ours.shape == theirs.shape
        and math.dist(ours.first.position_mm, theirs.first.position_mm) < _NEARBY_MM
        and not ours.overlaps(theirs)
    ):
        return False
    first, stray = stack.stamps[0][0], other.stamps[0][0]
    if stack.times_s and first.acquired_s and stray.acquired_s:
        return 0 < stray.acquired_s - first.acquired_s < stack.times_s[-1] + _SOON_S
    return (stray.series_number or 0) > (first.series_number or 0)


def _missing(cause: str) -> Refusal:
    return Refusal(Code.MISSING_PHASE, f"A phase is missing: {cause}. Send the whole dynamic.")
