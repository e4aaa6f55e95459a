"""Checks the order that the headers gave against the signal: contrast must arrive, and stay.

The evidence is the lesion's mean curve and a coarse "scene" of whole slices, in which vessels and
the heart show the arrival even where the lesion enhances little.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcenode.models.kinetics import Curves, region_curves
from dcenode.models.lesion import Lesion
from dcenode.node.dicom.geometry import Plane
from dcenode.node.dicom.reasons import Code, Refusal

Scene = NDArray[np.float32]  # phase, block

_BLOCK_MM = 3.0
_ARRIVAL = 1.5  # between two post-contrast phases, nothing rises this much
_DEPARTURE = 1.3  # nor does a lesion wash out this much
_DRIFT = 1.15
_ENHANCEMENT = 1.2
_LEAST_BLOCKS = 4
# In two real studies, 1 to 12 % of tissue showed the arrival, and under 0.1 % any later step.
_LEAST_SHARE = 0.003
_BOLUS_S = 75.0
_BLANK = 0.1
_BRIGHTEST_SHARE = 0.02


def block_shape(plane: Plane) -> tuple[int, int]:
    """About 3 mm, in pixels: noise hardly moves the mean of such a block."""
    high, wide = (
        min(max(2, round(_BLOCK_MM / step)), size)
        for step, size in zip(plane.pixel_mm, (plane.rows, plane.columns), strict=True)
    )
    return high, wide


def coarsen(image: NDArray[Any], high: int, wide: int) -> NDArray[np.float32]:
    """The mean of each whole block. Adding views is far quicker than a sum along a short axis."""
    rows, columns = (
        size - size % step for size, step in zip(image.shape, (high, wide), strict=True)
    )
    strips = image[0:rows:high, :columns].astype(np.float32)
    for row in range(1, high):
        strips += image[row:rows:high, :columns]
    along = strips.ravel()
    blocks = along[0::wide].copy()
    for column in range(1, wide):
        blocks += along[column::wide]
    blocks /= high * wide
    return blocks


def arrives_at_once(curve: Curves) -> bool:
    """Whether the lesion alone shows that phase 0 is the last before contrast."""
    return bool(curve[1] >= _ARRIVAL * curve[0] > 0)


def pre_contrast_phase(
    scene: Scene, curve: Curves | None, times_s: tuple[float, ...] | None
) -> int | Refusal:
    """The last phase before contrast arrives. Protocols may scan more than one."""
    if (_share(scene >= _brightness(scene[0]) / _BLANK) > _BRIGHTEST_SHARE).any():
        return Refusal(
            Code.NOT_DCE,
            "The first phase is blank, as in a series of subtractions. "
            "Send the dynamic itself, and draw the ROI on it.",
        )
    floor = _noise_floor(scene)
    arrived = _first_enhanced(scene, curve, times_s, floor)
    if arrived is None:
        return _why_no_arrival(scene, curve, floor)
    course = _brightest_curve(scene) if curve is None else curve
    pre, rise = arrived - 1, course[arrived:].max() - course[:arrived].min()
    # Contrast may have come in over several phases, each adding a tenth of it or more a minute.
    minutes = np.minimum(np.diff(times_s or 60 * np.arange(len(scene))) / 60, 1)
    while pre > 0 and course[pre] - course[pre - 1] > 0.1 * minutes[pre - 1] * max(
        rise, course[pre]
    ):
        pre -= 1
    if _rescaled(scene[pre:], floor, arrived - pre):
        return Refusal(
            Code.UNEQUAL_SCALE,
            "The phases are not on one intensity scale: all tissue changes between two of them. "
            "Send the scanner's own images, with their rescale attributes.",
        )
    return _OUT_OF_ORDER if curve is not None and _loses_contrast(curve, pre) else pre


def runs_backwards(scene: Scene) -> Refusal | None:
    """Tissue that enhances mildly, as glands and muscle do, goes on enhancing.

    This is the only sign of post-contrast phases reversed behind a true pre-contrast scan.
    """
    tissue = scene[:, scene.min(axis=0) > _noise_floor(scene)]
    gain = (tissue[1] + tissue[-1]) / (2 * tissue[0])
    mild = tissue[:, (gain > 1.1) & (gain < _ARRIVAL)]
    if not mild.size or np.median(mild[-1] / mild[1]) >= 0.99:
        return None
    return Refusal(
        Code.IMPLAUSIBLE_PHASE_ORDER,
        "The post-contrast phases seem reversed: normal tissue fades, and only instance numbers "
        "give their order. Send the dynamic again from the scanner, with its acquisition times.",
    )


def not_enhancing(lesion: Lesion, scene: Scene) -> Refusal | None:
    """An outline in air, fat or a cyst has no kinetics to read, and may have slipped."""
    regions = region_curves(lesion)
    peaks = regions[1:].max(axis=0) / np.maximum(regions[0], _noise_floor(scene))
    if np.percentile(peaks, 90) >= _ENHANCEMENT:
        return None
    return Refusal(
        Code.ROI_NOT_ENHANCING,
        "Nothing in the ROI enhances by 20 %, though the study has contrast. "
        "Check that the outline lies on the lesion.",
    )


_OUT_OF_ORDER = Refusal(
    Code.IMPLAUSIBLE_PHASE_ORDER,
    "The phases are reversed or out of order: an unenhanced one follows an enhanced one, and the "
    "headers do not explain it. Send the dynamic again from the scanner.",
)


def _noise_floor(scene: Scene) -> float:
    """A signal well above that of air, and below that of suppressed fat."""
    return max(0.15 * _brightness(scene.min(axis=0)), float(np.finfo(np.float32).tiny))


def _brightness(blocks: Scene) -> float:
    """NumPy's percentile. That partitions at several places, ten times slower."""
    below, share = divmod((len(blocks) - 1) * (1 - _BRIGHTEST_SHARE), 1)
    rest = np.partition(blocks, int(below))[int(below) :]
    return float(rest[0] + share * (rest[1:].min() - rest[0]) if share else rest[0])


def _share(blocks: NDArray[np.bool_]) -> NDArray[np.float64]:
    """In each phase. Counting against a limit is far quicker than finding a percentile."""
    return np.array([np.count_nonzero(phase) / len(phase) for phase in blocks])


def _first_enhanced(
    scene: Scene, curve: Curves | None, times_s: tuple[float, ...] | None, floor: float
) -> int | None:
    """Compares each phase with the one before it, and in fast scans with the last minute's."""
    for phase in range(1, len(scene)):
        recent = [e for e in range(phase) if times_s and times_s[phase] - times_s[e] <= _BOLUS_S]
        for earlier in {phase - 1, *recent[:1]}:
            in_lesion = curve is not None and curve[phase] >= _ARRIVAL * max(curve[earlier], floor)
            if in_lesion or _rises(scene[earlier], scene[phase], floor, _ARRIVAL):
                return phase
    return None


def _brightest_curve(scene: Scene) -> Curves:
    """Stands in for a lesion's."""
    gain = scene[-1] - scene[0]
    return np.asarray(scene[:, gain >= np.percentile(gain, 99.5)].mean(axis=1, dtype=np.float64))


def _loses_contrast(curve: Curves, pre: int) -> bool:
    """Whether it is enhanced before the pre-contrast phase, or unenhanced after its peak."""
    peak = pre + 1 + int(curve[pre + 1 :].argmax())
    enhanced = _ENHANCEMENT * curve[pre]
    falls_back = curve[peak:].min() - curve[pre] < 0.2 * (curve[peak] - curve[pre])
    return bool(curve[:pre].max(initial=0) > enhanced or (curve[peak] > enhanced and falls_back))


def _rises(before: Scene, after: Scene, floor: float, ratio: float) -> bool:
    """Motion brightens one edge and darkens the opposite one; contrast only brightens."""
    tissue = np.minimum(before, after) > floor
    # Dim tissue reaches any ratio by noise, so the change must also be large in itself.
    large = tissue & (np.abs(after - before) > 5 * (ratio - 1) * floor)
    brighter = int((large & (after > ratio * before)).sum())
    darker = int((large & (before > ratio * after)).sum())
    return brighter >= max(_LEAST_BLOCKS, _LEAST_SHARE * tissue.sum()) + 3 * darker


def _rescaled(scene: Scene, floor: float, arrival_steps: int) -> bool:
    """Contrast never darkens most tissue, and leaves some as it was; a change of gain does."""
    tissue = scene.compress(scene.min(axis=0) > floor, axis=1)
    if not tissue.size:
        return False
    steps = tissue[1:] / tissue[:-1]
    return bool(
        (_share(steps < 0.85) > 0.5).any()
        or (_share(steps > 1.25) > 0.9).any()
        or (_share(steps[arrival_steps:] > 1.15) > 0.75).any()
    )


def _why_no_arrival(scene: Scene, curve: Curves | None, floor: float) -> Refusal:
    leaves = _rises(scene[-1], scene[-2], floor, _ARRIVAL)
    if curve is not None and curve.max() > floor:
        darkest_last = curve[-1] <= curve[:-1].min()
        leaves = darkest_last and (leaves or curve[-2] > _DEPARTURE * curve[-1])
    if leaves:
        return _OUT_OF_ORDER
    changes = any(_rises(scene[a], scene[b], floor, _DRIFT) for a, b in ((0, -1), (-1, 0)))
    # Neither noise nor motion moves the median of the brightest tissue.
    both = np.minimum(scene[0], scene[-1])
    bright = scene[:, both > max(floor, np.percentile(both, 95))]
    drifting = bright.size and abs(np.median(bright[-1] / bright[0]) - 1) > 0.025
    if changes or drifting or (curve is not None and curve.max() > 1.1 * max(curve.min(), floor)):
        return Refusal(
            Code.MISSING_PRE_CONTRAST,
            "The pre-contrast phase seems to be missing: the signal changes, but contrast does "
            "not arrive between any two phases. Send the pre-contrast scan; it must have the "
            "dynamic's own grid, sequence and processing.",
        )
    return Refusal(
        Code.NO_ENHANCEMENT,
        "There is no enhancement in any phase. "
        "Check that contrast was given and that the right series was sent.",
    )
