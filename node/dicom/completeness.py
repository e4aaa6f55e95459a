"""What the headers say about phases that are not there."""

from itertools import pairwise

import numpy as np

from dcenode.node.dicom.ordering import read_clock
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.stack import Source, Stack


def declared_whole(stack: Stack) -> bool:
    declared, declaring = _declaration(stack)
    return 1 < declared == len(declaring)


def missing_phase(stack: Stack) -> Refusal | None:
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
    in_one_series = len({source.instance.series_uid for source in declaring}) == 1
    # Where each phase is a series, the count may take in a pre-contrast scan that states none.
    present = len(declaring) if in_one_series and len(declaring) > 1 else len(stack.phases)
    if present < declared:
        return _missing(f"{stack.label} has {present} of the {declared} that its headers declare")
    if len(set(numbered)) < len(positions) and (before := _hole(stack)) is not None:
        return _missing(f"the instance numbers of {stack.label} skip one after phase {before}")
    return None


def _samples(stack: Stack) -> list[Source]:
    return [next(iter(phase.values())) for phase in stack.phases]


def _declaration(stack: Stack) -> tuple[int, list[Source]]:
    """The declared number of phases, and one frame of each phase that declares it."""
    samples = _samples(stack)
    declared = max(source.frame.declared_phases or 0 for source in samples)
    return declared, [source for source in samples if source.frame.declared_phases == declared]


def _hole(stack: Stack) -> int | None:
    """The phase after which the numbering of a series, and its time if known, jump by a phase."""
    numbers = read_clock([one for phase in stack.stamps for one in phase], "instance_number")
    if numbers is None or len(stack.series_uids) > 1 or len(stack.phases) < 3:
        return None
    by_slice = np.diff(numbers.reshape(len(stack.phases), -1), axis=0)
    by_slice *= np.sign(by_slice[0, 0])
    steps = by_slice[:, 0]
    unit = steps.min()
    if unit <= 0 or (steps % unit).any() or (by_slice != steps[:, None]).any():
        return None
    jumps = steps > unit
    if stack.times_s is not None:
        jumps &= np.diff(stack.times_s) > 1.5 * np.diff(stack.times_s).min()
    return int(jumps.argmax()) + 1 if jumps.any() else None


def _missing(cause: str) -> Refusal:
    return Refusal(Code.MISSING_PHASE, f"A phase is missing: {cause}. Send the whole dynamic.")
