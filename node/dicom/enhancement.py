"""Checks the order that the headers gave against the signal: contrast must arrive, and stay.

The evidence is the lesion's mean curve and a coarse "scene" of whole slices, in which vessels and
the heart show the arrival even where the lesion enhances little.
"""

import numpy as np
from numpy.typing import NDArray

from dcenode.models.kinetics import Curves, region_curves
from dcenode.models.lesion import Lesion, Signal
from dcenode.node.dicom.reasons import Code, Refusal

Scene = NDArray[np.float32]  # phase, block

_BLOCK_MM = 3.0
_ARRIVAL = 1.5  # between two post-contrast phases, nothing rises this much
_DEPARTURE = 1.3  # nor does a lesion wash out this much
_DRIFT = 1.15
_ENHANCEMENT = 1.2
_LEAST_BLOCKS = 4


def coarsen(image: Signal, pixel_mm: tuple[float, ...]) -> NDArray[np.float32]:
    """The means of blocks of about 3 mm, which noise hardly moves."""
    high, wide = (
        min(max(2, round(_BLOCK_MM / step)), size)
        for step, size in zip(pixel_mm, image.shape, strict=True)
    )
    rows, columns = image.shape[0] // high, image.shape[1] // wide
    blocks = image[: rows * high, : columns * wide].reshape(rows, high, columns, wide)
    return np.asarray(blocks.sum(axis=1).sum(axis=2).ravel() / (high * wide), dtype=np.float32)


def arrives_at_once(curve: Curves) -> bool:
    """Whether the lesion alone shows that phase 0 is the last before contrast."""
    return bool(curve[1] >= _ARRIVAL * curve[0] > 0)


def pre_contrast_phase(scene: Scene, curve: Curves | None) -> int | Refusal:
    """The last phase before contrast arrives. Protocols may scan more than one."""
    floor = _noise_floor(scene)
    steps = range(len(scene) - 1)
    arrivals = [step for step in steps if _rises(scene[step], scene[step + 1], floor, _ARRIVAL)]
    if curve is not None:
        arrivals += [
            step for step in steps if curve[step + 1] >= _ARRIVAL * max(curve[step], floor)
        ]
    if not arrivals:
        return _why_no_arrival(scene, curve, floor)
    pre = min(arrivals)
    if _rescaled(scene[pre:], floor):
        return Refusal(
            Code.UNEQUAL_SCALE,
            "The phases are not on one intensity scale: all tissue changes between two of them. "
            "Send the scanner's own images, with their rescale attributes.",
        )
    if curve is not None:
        rise = curve[pre + 1 :].max() - curve[pre]
        unenhanced = curve - curve[pre] < 0.2 * rise
        was_brighter = curve[:pre].max(initial=0) > _ENHANCEMENT * curve[pre]
        peak = pre + 1 + int(curve[pre + 1 :].argmax())
        if was_brighter or (rise > (_ENHANCEMENT - 1) * curve[pre] and unenhanced[peak:].any()):
            return _OUT_OF_ORDER
    return pre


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
    darkest = scene.min(axis=0)
    return max(0.15 * float(np.percentile(darkest, 98)), float(np.finfo(np.float32).tiny))


def _rises(before: Scene, after: Scene, floor: float, ratio: float) -> bool:
    """Motion brightens one edge and darkens the opposite one; contrast only brightens."""
    tissue = np.minimum(before, after) > floor
    brighter = int((tissue & (after > ratio * before)).sum())
    darker = int((tissue & (before > ratio * after)).sum())
    return brighter >= max(_LEAST_BLOCKS, tissue.sum() / 2000) + 3 * darker


def _rescaled(scene: Scene, floor: float) -> bool:
    """Some tissue always keeps its signal, unless the gain changed."""
    tissue = scene[:, scene.min(axis=0) > floor]
    if not tissue.size:
        return False
    low, high = np.percentile(tissue[1:] / tissue[:-1], [10, 90], axis=1)
    return bool((low > 1.25).any() or (high < 0.8).any())


def _why_no_arrival(scene: Scene, curve: Curves | None, floor: float) -> Refusal:
    leaves = _rises(scene[-1], scene[-2], floor, _ARRIVAL)
    if curve is not None and curve.max() > floor:
        darkest_last = curve[-1] <= curve[:-1].min()
        leaves = darkest_last and (leaves or curve[-2] > _DEPARTURE * curve[-1])
    if leaves:
        return _OUT_OF_ORDER
    changes = any(_rises(scene[a], scene[b], floor, _DRIFT) for a, b in ((0, -1), (-1, 0)))
    tissue = scene[:, scene.min(axis=0) > floor]
    drifting = tissue.size and (np.abs(np.log(tissue[-1] / tissue[0])) > 0.2).mean() > 0.02
    if changes or drifting or (curve is not None and curve.max() > 1.1 * max(curve.min(), floor)):
        return Refusal(
            Code.MISSING_PRE_CONTRAST,
            "The pre-contrast phase seems to be missing: the signal changes, but contrast does "
            "not arrive between any two phases. Send the pre-contrast scan of the dynamic.",
        )
    return Refusal(
        Code.NO_ENHANCEMENT,
        "There is no enhancement in any phase. "
        "Check that contrast was given and that the right series was sent.",
    )
