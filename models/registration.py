"""Finds the translation between two phases, from edges, which enhancement does not move."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import NDArray
from scipy import fft, ndimage

from dcenode.models.lesion import Signal, Spacing

Vector = NDArray[np.float64]  # slice, row, column

_SEARCH_MM = 16.0
_MOST_VOXELS = 40_000
_SMOOTHING_VOXELS = 0.7
_LEAST_OVERLAP = 0.35
_REFINING_SAMPLES = 4_000


@dataclass(frozen=True, eq=False)
class Match:
    """Correlations of edges, from -1 to 1, and where the best one lies."""

    shift_voxels: Vector
    best: float
    unshifted: float
    at_limit: bool  # the best match may lie beyond the search


class Matcher:
    """Matches volumes to one reference, on a grid that is coarse enough to be quick."""

    def __init__(self, reference: Signal, spacing_mm: Spacing) -> None:
        self._strides = _strides(reference.shape, spacing_mm)
        self._spacing_mm = self._strides * spacing_mm
        self._fixed = self._edges(reference)
        shape = np.array(self._fixed.shape)
        self._limit = np.ceil(_SEARCH_MM / self._spacing_mm).astype(int) + 1
        self._reach = np.minimum(self._limit, shape - 1)
        self._lags = [np.arange(-reach, reach + 1) for reach in self._reach]
        self._padded = [fft.next_fast_len(int(size), real=True) for size in shape + self._reach]
        self._spectrum = fft.rfftn(self._fixed, self._padded).conj()
        self._counts = self._overlap_sums(np.ones_like(self._fixed), 1)
        self._sums, self._spreads = self._moments(self._fixed, 1)

    def match(self, volume: Signal) -> Match:
        """Tries every whole shift, so that a large one is not lost to a nearer, poorer match."""
        moving = self._edges(volume)
        if not (moving.any() or self._fixed.any()):
            return Match(np.zeros(3), best=1.0, unshifted=1.0, at_limit=False)
        products = fft.irfftn(self._spectrum * fft.rfftn(moving, self._padded), self._padded)
        sums, spreads = self._moments(moving, -1)
        covariances = products[np.ix_(*self._lags)] - self._sums * sums / self._counts
        correlations = covariances / np.maximum(self._spreads * spreads, 1e-3)
        overlap = self._counts / moving.size
        # A small overlap matches well by chance, so it has to match better.
        evidence = np.where(overlap >= _LEAST_OVERLAP, correlations * overlap**0.25, -np.inf)
        peak = np.unravel_index(evidence.argmax(), evidence.shape)
        shift = np.array(peak) - self._reach
        return Match(
            shift_voxels=(shift * self._strides).astype(np.float64),
            best=float(correlations[peak]),
            unshifted=float(correlations[tuple(self._reach)]),
            at_limit=bool((np.abs(shift) == self._limit).any()),
        )

    def refine(self, volume: Signal, start_voxels: Vector) -> Vector:
        """The shift to a fraction of a voxel, within one coarse voxel of the start."""
        start = start_voxels / self._strides
        # Only the part that both volumes hold, less the rim where smoothing had no neighbours.
        shared = np.zeros(self._fixed.shape, bool)
        limits = [(int(start[axis]), self._fixed.shape[axis]) for axis in range(3)]
        shared[tuple(slice(max(0, -at) + 1, size - max(0, at) - 1) for at, size in limits)] = True
        if min(shared.shape) < 4 or not shared.any():  # ITK needs 4 voxels along each axis
            return start_voxels
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # the order of a threaded sum varies
        method.SetMetricAsCorrelation()
        method.SetMetricFixedMask(sitk.GetImageFromArray(shared.astype(np.uint8)))
        if shared.sum() > _REFINING_SAMPLES:
            method.SetMetricSamplingStrategy(method.REGULAR)
            method.SetMetricSamplingPercentage(_REFINING_SAMPLES / shared.sum(), seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(0.25, 0.04, numberOfIterations=15)
        method.SetInitialTransform(sitk.TranslationTransform(3, start[::-1].tolist()))
        images = (sitk.GetImageFromArray(edges) for edges in (self._fixed, self._edges(volume)))
        found = np.array(method.Execute(*images).GetParameters())[::-1]
        return np.asarray(np.clip(found, start - 1, start + 1) * self._strides)

    def _edges(self, volume: Signal) -> Signal:
        """Edge strength that saturates, so that a bright lesion does not outweigh its setting."""
        if (self._strides > 1).any():
            coarse = tuple(slice(stride // 2, None, stride) for stride in self._strides)
            volume = ndimage.uniform_filter(volume, self._strides, mode="nearest")[coarse]
        sigmas = _SMOOTHING_VOXELS * self._spacing_mm.min() / self._spacing_mm
        smooth = ndimage.gaussian_filter(volume, sigmas, mode="nearest")
        squares = np.zeros_like(smooth)
        for axis in np.flatnonzero(np.array(smooth.shape) > 1):
            squares += np.gradient(smooth, float(self._spacing_mm[axis]), axis=axis) ** 2
        if not squares.any():
            return np.zeros_like(volume)
        edges = np.sqrt(squares / (squares + 2 * squares.mean()))
        return np.asarray(edges - edges.mean())

    def _moments(self, edges: Signal, sign: int) -> tuple[Vector, Vector]:
        sums = self._overlap_sums(edges, sign)
        variation = self._overlap_sums(edges**2, sign) - sums**2 / self._counts
        return sums, np.sqrt(np.maximum(variation, 0))

    def _overlap_sums(self, values: Signal, sign: int) -> Vector:
        """For each shift, the sum over the voxels that stay inside the other volume."""
        sums = values.astype(np.float64)
        for lags, size in zip(self._lags, values.shape, strict=True):
            shifted = np.arange(size)[:, None] + sign * lags
            sums = np.tensordot(sums, (shifted >= 0) & (shifted < size), axes=(0, 0))
        return sums


def shifted_back(volume: Signal, shift_voxels: Vector) -> Signal:
    """Undoes a shift. Where the images end, their edge is repeated."""
    if not shift_voxels.any():
        return volume
    translation = sitk.TranslationTransform(3, shift_voxels[::-1].tolist())
    image = sitk.Resample(
        sitk.GetImageFromArray(volume), translation, useNearestNeighborExtrapolator=True
    )
    return np.asarray(sitk.GetArrayFromImage(image))


def _strides(shape: tuple[int, ...], spacing_mm: Spacing) -> NDArray[np.int_]:
    strides = np.ones(3, dtype=np.int_)
    while math.prod(shape) / strides.prod() > _MOST_VOXELS:
        steps_mm = np.where(np.array(shape) >= 4 * (strides + 1), strides * spacing_mm, np.inf)
        strides[steps_mm.argmin()] += 1
    return strides
