"""A series as single frames: their order, their clocks and how their values are stored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcenode.training.phantom.encoding import Frames
from dcenode.training.phantom.exam import Exam
from dcenode.training.phantom.scans import Scan, Series

_JITTER_S = 3


@dataclass(frozen=True)
class Rescale:
    """value = (stored x slope + intercept), and with a scale slope, / (slope x scale_slope).

    Powers of two keep the values exact.
    """

    slope: float = 1
    intercept: float = 0
    scale_slope: float | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    scan: Scan
    index: int  # of the slice
    acquired_s: float  # what its header says, from the pre-contrast scan
    rescale: Rescale

    @property
    def position_mm(self) -> list[float]:
        return list((self.scan.affine @ (self.index, 0, 0, 1))[:3])

    def stored(self, signed: bool) -> Frames:
        values, rescale = self.scan.pixels[self.index], self.rescale
        if rescale.scale_slope:
            values = np.rint(values * rescale.scale_slope)
        elif rescale != Rescale():
            values = np.rint((values - np.float32(rescale.intercept)) / rescale.slope)
        return np.asarray(values, "<i2" if signed else "<u2")


@dataclass(frozen=True)
class WrittenFrame:
    """Where a frame went, for an ROI to refer to."""

    frame: Frame
    path: Path
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    frame_number: int | None = None  # in a multi-frame file


def ordered_frames(exam: Exam, series: Series) -> list[Frame]:
    rng = exam.rng("frames", series.number)
    frames = [
        Frame(scan, index, _acquired_s(exam, series, scan, index, rng), _rescale(exam, scan, index))
        for scan in series.scans
        for index in range(len(scan.pixels))
    ]
    match exam.layout.frame_order:
        case "by-phase":
            return frames
        case "by-slice":
            return sorted(frames, key=lambda frame: frame.index)
        case "reversed":
            return frames[::-1]
        case "random":
            return [frames[index] for index in rng.permutation(len(frames))]


def _acquired_s(
    exam: Exam, series: Series, scan: Scan, index: int, rng: np.random.Generator
) -> float:
    match exam.layout.timing:
        case "jitter":
            return scan.start_s + int(rng.integers(_JITTER_S + 1))
        case "per-slice":
            return scan.start_s + 0.9 * exam.patient.protocol.scan_s * index / len(scan.pixels)
        case "trigger":
            return series.scans[0].start_s
        case "constant" | "flattened":
            return 0
        case _:
            return scan.start_s


def _rescale(exam: Exam, scan: Scan, index: int) -> Rescale:
    match exam.layout.scaling:
        case "none":
            return Rescale()
        case "per-phase":
            return Rescale(2.0 ** (scan.phase % 4 - 3))
        case "per-frame":
            return Rescale(2.0 ** -((scan.phase + index) % 4), -16 * ((scan.phase + index) % 3))
        case "philips":
            return Rescale(2.0 ** (index % 2), scale_slope=2.0 ** (3 - scan.phase % 4))
