"""Undoes the patient's movement between phases, in the neighbourhood of one lesion."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dcenode.models.kinetics import choose_phases
from dcenode.models.lesion import Lesion, Signal
from dcenode.models.per_lesion import once_per_lesion
from dcenode.models.registration import Matcher, shifted_back

Shift = tuple[float, float, float]  # slice, row, column
Shifts = NDArray[np.float64]  # phase, axis; in voxels


class _Evidence(NamedTuple):
    correlation: float  # of edges, for a match
    gain: float  # of a shift's correlation over that of none


_LEAST_AFTER_CONTRAST = _Evidence(correlation=0.35, gain=0.03)
_LEAST_BEFORE_CONTRAST = _Evidence(correlation=0.5, gain=0.08)
# Interpolation blurs, so a shift this near a whole number of voxels is taken as whole.
_SNAP_VOXELS = 0.25
_CLEARLY_BETTER_FIT = 1.05
_MOST_LOST_SHARE = 0.1

_NO_MATCH = "the late phase does not match the early one, so motion is unknown"
_TOO_FAR = "the motion between phases is too large to correct"
_OUT_OF_VIEW = "motion took over a tenth of the lesion out of the region that is corrected"


@dataclass(frozen=True, eq=False)
class Motion:
    lesion: Lesion  # corrected; the very same object when nothing moved
    shifts_mm: tuple[Shift, ...]  # where each phase lay, from the phase that the mask fits
    untrusted: str | None  # completes "No curve type: ..."

    @property
    def largest_shift_mm(self) -> float:
        return float(np.linalg.norm(self.shifts_mm, axis=1).max())

    @property
    def aligned(self) -> bool:
        """Whether the phases now lie on each other, even if part of the lesion was lost."""
        return self.untrusted not in (_NO_MATCH, _TOO_FAR)


def correct_motion(lesion: Lesion) -> Motion:
    """One translation a phase. The answer is kept for as long as the lesion lives."""
    corrected, shifts_mm, untrusted = _correction(lesion)
    return Motion(corrected or lesion, shifts_mm, untrusted)


@once_per_lesion
def _correction(lesion: Lesion) -> tuple[Lesion | None, tuple[Shift, ...], str | None]:
    """An answer that held its own lesion would keep it alive, so an unmoved one is None."""
    shifts, untrusted = _find_shifts(lesion)
    shifts_mm = tuple(map(tuple, (shifts * lesion.spacing_mm + 0.0).tolist()))
    return _corrected(lesion, shifts) if shifts.any() else None, shifts_mm, untrusted


def _find_shifts(lesion: Lesion) -> tuple[Shifts, str | None]:
    phases = choose_phases(lesion)
    matcher = Matcher(lesion.signal[phases.early], lesion.spacing_mm)
    shifts, untrusted = np.zeros((lesion.phases, 3)), None
    for phase in reversed(range(lesion.phases)):
        if phase == phases.early:
            continue
        match = matcher.match(lesion.signal[phase])
        least = _LEAST_AFTER_CONTRAST if phase else _LEAST_BEFORE_CONTRAST
        if match.best < least.correlation:
            if phase == 0:  # a lesion can be invisible before contrast, so this is no fault
                shifts[0] = shifts[1]
            elif phase == phases.late:
                untrusted = _NO_MATCH
        elif match.at_limit:
            if phase in (0, phases.late):
                untrusted = _TOO_FAR
        elif match.best - match.unshifted > least.gain:
            shifts[phase] = matcher.refine(lesion.signal[phase], match.shift_voxels)
    shifts = _snapped(shifts)
    if shifts.any():
        shifts = _snapped(shifts - shifts[_phase_of_mask(lesion, shifts, phases.early)])
    lost = max(_lost_share(lesion, shifts[phase]) for phase in (0, phases.early, phases.late))
    if lost > _MOST_LOST_SHARE:
        untrusted = untrusted or _OUT_OF_VIEW
    return shifts, untrusted


def _snapped(shifts: Shifts) -> Shifts:
    whole = shifts.round()
    return np.where(np.abs(shifts - whole) <= _SNAP_VOXELS, whole, shifts)


def _phase_of_mask(lesion: Lesion, shifts: Shifts, early: int) -> int:
    """The phase in whose position the mask holds most enhancement; in doubt, the early one."""
    enhancement = lesion.signal[early] - shifted_back(lesion.signal[0], shifts[0])
    gain, brightness = (
        _means_in_mask(lesion, volume, shifts) for volume in (enhancement, lesion.signal[early])
    )
    # Brightness is a check: a wrong pre-contrast shift makes false enhancement.
    best = int(np.where(brightness >= brightness[early], gain, -np.inf).argmax())
    return best if gain[best] > max(_CLEARLY_BETTER_FIT * gain[early], 0) else early


def _means_in_mask(lesion: Lesion, volume: Signal, shifts: Shifts) -> NDArray[np.float64]:
    """Over the volume's median, with the mask moved back by each shift in turn."""
    points = np.argwhere(lesion.mask).T[:, None] - shifts.T[:, :, None]
    values = ndimage.map_coordinates(volume - np.median(volume), points, order=1)
    return np.asarray(values.mean(axis=1, dtype=np.float64))


def _lost_share(lesion: Lesion, shift: Shifts) -> float:
    sources = (np.argwhere(lesion.mask) + shift).round()
    return float(((sources < 0) | (sources >= lesion.mask.shape)).any(axis=1).mean())


def _corrected(lesion: Lesion, shifts: Shifts) -> Lesion:
    phases = [shifted_back(*pair) for pair in zip(lesion.signal, shifts, strict=True)]
    return replace(lesion, signal=np.stack(phases))
