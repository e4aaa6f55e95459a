"""The value that file formats end in and that every measurement and model starts from."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dcenode.models.errors import InputError

Side = Literal["left", "right"]
Mask = NDArray[np.bool_]
Signal = NDArray[np.float32]
Spacing = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Lesion:
    """A 4-D crop around one ROI. Phase 0 is the pre-contrast scan.

    The crop stops at the edge of the images, so it can be smaller than a tile.
    """

    signal: Signal  # phase, slice, row, column
    mask: Mask  # slice, row, column
    spacing_mm: Spacing  # slice, row, column
    times_s: tuple[float, ...] | None = None  # from phase 0
    side: Side | None = None
    age_years: float | None = None
    phantom: bool = False

    def __post_init__(self) -> None:
        if self.signal.ndim != 4 or self.signal.shape[1:] != self.mask.shape:
            raise InputError(
                f"a signal of shape {self.signal.shape} does not fit a mask of {self.mask.shape}"
            )
        if self.phases < 2:
            raise InputError("a lesion needs a pre-contrast phase and at least one later phase")
        if not self.mask.any():
            raise InputError("the mask is empty")
        if not np.isfinite(self.signal).all():
            raise InputError("the images hold values that are not finite numbers")
        if not all(0 < step < math.inf for step in self.spacing_mm):
            raise InputError(f"the spacing {self.spacing_mm} mm is not positive")
        if self.times_s is not None and (
            len(self.times_s) != self.phases or not (np.diff(self.times_s) > 0).all()
        ):
            raise InputError(f"the times {self.times_s} are not {self.phases} rising numbers")

    @property
    def phases(self) -> int:
        return len(self.signal)

    @property
    def voxels(self) -> int:
        return int(self.mask.sum())

    @property
    def volume_mm3(self) -> float:
        return self.voxels * math.prod(self.spacing_mm)

    @cached_property
    def content_hash(self) -> str:
        """Identifies the lesion by its pixels and geometry, with nothing about the patient."""
        spacing_mm = [round(step, 4) for step in self.spacing_mm]
        digest = hashlib.sha256(repr((self.signal.shape, spacing_mm)).encode())
        digest.update(self.signal.tobytes())
        digest.update(self.mask.tobytes())
        return digest.hexdigest()
