"""The grid and the times that a phantom is scanned on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from dcenode.models.crop import Affine
from dcenode.models.errors import InputError
from dcenode.models.lesion import Spacing

Point = tuple[float, float, float]  # x to the patient's left, y to the back, z to the head
Orientation = tuple[float, ...]  # the six numbers of ImageOrientationPatient

AXIAL: Orientation = (1, 0, 0, 0, 1, 0)
CORONAL: Orientation = (1, 0, 0, 0, 0, -1)
SAGITTAL: Orientation = (0, 1, 0, 0, 0, -1)
PRONE: Orientation = (-1, 0, 0, 0, -1, 0)  # axial, with the breasts hanging down the image

_SMALLEST_BODY_MM = (180, 60, 80)
_LARGEST_BODY_MM = (370, 220, 200)
_LATEST_FIRST_SCAN_S = 120


def tilted(orientation: Orientation, degrees: Point) -> Orientation:
    """Turns an orientation about the patient's x, y and z axes, to make it oblique."""
    rotation = Rotation.from_euler("xyz", degrees, degrees=True)
    return tuple(rotation.apply(np.reshape(orientation, (2, 3))).ravel().tolist())


@dataclass(frozen=True)
class Protocol:
    matrix: tuple[int, int]  # columns, rows, as scanners quote it
    slices: int
    spacing_mm: Spacing  # slice, row, column
    times_s: tuple[float, ...]  # from the pre-contrast phase
    orientation: Orientation = CORONAL

    def __post_init__(self) -> None:
        directions = np.reshape(self.orientation, (2, 3))
        if not np.allclose(directions @ directions.T, np.eye(2), atol=1e-5):
            raise InputError(f"the orientation {self.orientation} is not two unit vectors at 90°")
        if self.phases < 2 or self.times_s[0] != 0 or min(np.diff(self.times_s)) <= 0:
            raise InputError(f"the times {self.times_s} must be two or more, rising from 0")

    @property
    def phases(self) -> int:
        return len(self.times_s)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.slices, self.matrix[1], self.matrix[0]

    @property
    def scan_s(self) -> float:
        """How long one phase takes."""
        return float(np.diff(self.times_s).min())

    @property
    def since_injection_s(self) -> NDArray[np.float64]:
        """The injection follows the pre-contrast scan, at most 2 minutes before the next."""
        injection_s = max(0, self.times_s[1] - _LATEST_FIRST_SCAN_S)
        return np.array([max(time_s - injection_s, 0) for time_s in self.times_s], float)

    @property
    def body_mm(self) -> NDArray[np.float64]:
        """The anatomy's extent in x, y and z. It shrinks to fit a small field of view."""
        return np.asarray(np.clip(self._view_mm, _SMALLEST_BODY_MM, _LARGEST_BODY_MM))

    @property
    def affine(self) -> Affine:
        """A view too narrow for both breasts is centred on the left one."""
        steps_mm = self._directions * self.spacing_mm
        width_mm = self.body_mm[0]
        centre_mm = (width_mm / 4 if self._view_mm[0] < 0.8 * width_mm else 0, 0, 0)
        affine = np.eye(4)
        affine[:3, :3] = steps_mm
        affine[:3, 3] = centre_mm - steps_mm @ (np.array(self.shape) - 1) / 2
        return affine

    @property
    def _directions(self) -> NDArray[np.float64]:
        across, down = np.reshape(self.orientation, (2, 3))
        return np.column_stack([np.cross(across, down), down, across]).astype(float)

    @property
    def _view_mm(self) -> NDArray[np.float64]:
        """How far the grid reaches through its centre along x, y and z."""
        size_mm = np.multiply(self.shape, self.spacing_mm)
        return np.asarray(1 / (np.abs(self._directions) / size_mm).max(axis=1))


PAPER = Protocol((256, 128), 80, (2, 370 / 256, 370 / 256), tuple(range(0, 560, 56)))
SMALL = Protocol((128, 64), 24, (4, 2, 2), (0, 60, 120, 240, 360, 480))
TINY = Protocol((96, 48), 16, (4, 2, 2), (0, 120, 300, 480))
SMALL_AXIAL = Protocol((128, 80), 24, (4, 2, 2), (0, 120, 250, 365, 480), AXIAL)
MODERN = Protocol((512, 512), 160, (1.1, 0.7, 0.7), (0, 90, 180, 270, 360), AXIAL)
PROTOCOLS = {"paper": PAPER, "small": SMALL, "tiny": TINY, "axial": SMALL_AXIAL, "modern": MODERN}
