"""Puts phases in order by the best evidence in their headers, and times them if it can."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dcenode.node.dicom.attributes import DAY_S
from dcenode.node.dicom.frames import Stamps
from dcenode.node.dicom.reasons import Code, Refusal

_EVIDENCE = {  # the best first
    "acquired_s": "AcquisitionTime",
    "temporal_position": "TemporalPositionIdentifier",
    "trigger_s": "TriggerTime",
    "content_s": "ContentTime",
    "acquisition_number": "AcquisitionNumber",
    "series_number": "SeriesNumber",
    "instance_number": "InstanceNumber",
    "frame_index": "the order of the frames",
}
_MUST_AGREE = {"acquired_s", "temporal_position", "trigger_s"}
_NUMBERING = {"instance_number", "frame_index"}
_SHORTEST_CONTENT_STEP_S = 3.0  # ContentTime that ticks faster tells when the files were written
_LONGEST_STEP_S = 2 * 3600.0


@dataclass(frozen=True, eq=False)
class Order:
    indices: NDArray[np.intp]  # for each slice, its frames from the earliest to the latest
    evidence: str
    problem: Refusal | None
    by_numbering: bool = False  # alone, which some scanners reverse


def order_phases(slices: Sequence[Sequence[Stamps]], ignore: Sequence[str] = ()) -> Order:
    """Sorts the frames of each slice. Weaker evidence only breaks the ties of stronger."""
    shape = (len(slices), len(slices[0]))
    stamps = [one for frames in slices for one in frames]
    clocks = {
        field: values.reshape(shape)
        for field in _EVIDENCE
        if field not in ignore
        and (values := read_clock(stamps, field)) is not None
        and _ticks_evenly(values.reshape(shape), field)
    }
    indices = np.lexsort([np.zeros(shape), *reversed(clocks.values())])
    steps = {
        field: np.diff(np.take_along_axis(values, indices, axis=1))
        for field, values in clocks.items()
    }
    tied = np.ones((shape[0], shape[1] - 1), dtype=bool)
    deciding, agreeing, disagreeing = [], [], []
    for field, step in steps.items():
        if step[tied].any():
            deciding.append(field)
        elif (step >= 0).all():
            agreeing.append(field)
        else:
            disagreeing.append(field)
        tied &= step == 0

    evidence = ", then ".join(_EVIDENCE[field] for field in deciding)
    for verb, fields in (("confirmed by", agreeing), ("overruling", disagreeing)):
        if fields:
            evidence += f"; {verb} {', '.join(_EVIDENCE[field] for field in fields)}"
    conflicts = [field for field in steps if field in _MUST_AGREE and (steps[field] < 0).any()]
    if conflicts:
        cause = f"{_EVIDENCE[deciding[0]]} and {_EVIDENCE[conflicts[0]]} give different orders"
    elif tied.any() or _starts_twice(steps, deciding):
        cause = "no time or number in the headers tells them all apart"
    else:
        return Order(indices, evidence, None, bool(deciding) and _NUMBERING.issuperset(deciding))
    reason = (
        f"The order of the phases is unknown: {cause}. "
        "Send the dynamic again from the scanner, with its acquisition times."
    )
    return Order(indices, "", Refusal(Code.UNKNOWN_PHASE_ORDER, reason))


def _starts_twice(steps: dict[str, NDArray[np.float64]], deciding: list[str]) -> bool:
    """Where a clock runs, two frames at its first moment are two kinds of image, not phases."""
    clocks = [field for field in deciding if field not in _NUMBERING]
    return not _MUST_AGREE.isdisjoint(clocks) and not any(
        steps[field][:, 0].any() for field in clocks
    )


def read_clock(stamps: Sequence[Stamps], field: str) -> NDArray[np.float64] | None:
    """One kind of stamp from every frame, or None if a frame lacks it."""
    values = np.array([getattr(one, field) for one in stamps], dtype=np.float64)
    if np.isnan(values).any():
        return None
    if field in ("acquired_s", "content_s") and DAY_S / 2 < np.ptp(values) < DAY_S:
        # Midnight passed, and the date did not move on.
        values[values < values.max() - DAY_S / 2] += DAY_S
    return values


def phase_starts(phases: Sequence[Sequence[Stamps]], field: str) -> NDArray[np.float64] | None:
    values = read_clock([one for phase in phases for one in phase], field)
    if values is None:
        return None
    return np.minimum.reduceat(values, np.cumsum([0, *map(len, phases[:-1])]))


def phase_times_s(
    phases: Sequence[Sequence[Stamps]], *, computed: bool
) -> tuple[float, ...] | None:
    """Seconds from the first phase, by the first clock that runs through them all.

    The ContentTime of images that were computed afterwards tells only when that was.
    """
    acquired = phase_starts(phases, "acquired_s")
    trigger = phase_starts(phases, "trigger_s")
    clocks = [(acquired, 0.0), (trigger, 0.0)]
    if acquired is not None:
        # Some scanners give a series one time, and count each phase from there.
        offsets = [min(one.trigger_s or 0 for one in phase) for phase in phases]
        clocks.insert(1, (acquired + offsets, 0.0))
    if not computed:
        clocks.append((phase_starts(phases, "content_s"), _SHORTEST_CONTENT_STEP_S))
    for starts, shortest_s in clocks:
        if starts is not None and all(shortest_s < s < _LONGEST_STEP_S for s in np.diff(starts)):
            return tuple((starts - starts[0]).round(3).tolist())
    return None


def _ticks_evenly(values: NDArray[np.float64], field: str) -> bool:
    """A stamp that follows the phases steps alike at every slice; a shuffled one does not."""
    steps = np.diff(np.sort(values))
    typical = np.median(steps, axis=0)
    if field == "content_s" and (typical[typical > 0] <= _SHORTEST_CONTENT_STEP_S).any():
        return False
    return bool(steps.any() and (np.abs(steps - typical) <= typical / 2).all())
