"""Local binary patterns on three orthogonal planes of space and time, after Piantadosi 2015."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Lesion, Mask, Signal
from dcenode.models.methods.base import Arrays, Flags, Method, Rows, Scorer, UnscorableError
from dcenode.models.methods.heads import fit_forest, tree_scores
from dcenode.models.slices import lesion_slices

_CODES = 256
# Clockwise from the top left, as (down, across). The first is the lowest bit.
_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_TIME, _Y, _X = np.eye(3, dtype=np.intp)
_PLANES = ((_Y, _X), (_TIME, _X), (_TIME, _Y))


@dataclass(frozen=True)
class LbpTop(Method):
    name = "lbp-top"
    reads_curve = True
    per_slice = True

    trees: int = 10

    def describe(self, lesion: Lesion) -> Rows:
        if lesion.phases < 3:
            raise UnscorableError(f"lbp-top needs 3 phases, and there are {lesion.phases}")
        rows = [
            _histograms(lbp_codes(lesion.signal[:, index], mask))
            for index, mask in zip(*lesion_slices(lesion), strict=True)
        ]
        return np.array(rows, dtype=np.float32)

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        return fit_forest(rows, malignant, self.trees, seed)

    def scorer(self, state: Arrays) -> Scorer:
        return partial(tree_scores, state)


def lbp_codes(frames: Signal, mask: Mask) -> NDArray[np.uint8]:
    """The XY, XT and YT codes of one slice's mask pixels at every inner time point.

    A neighbour sets its bit when it is at least as bright as the centre.
    """
    padded = np.pad(frames, ((0, 0), (1, 1), (1, 1)), mode="edge")
    inside = np.pad(np.broadcast_to(mask, (len(frames) - 2, *mask.shape)), 1)
    values, centres = padded.ravel(), np.flatnonzero(inside)
    strides = np.array([padded[0].size, padded.shape[2], 1])
    offsets = np.array(_NEIGHBOURS) @ (np.array(_PLANES) @ strides).T  # neighbour, plane
    brighter = values[centres + offsets[:, :, None]] >= values[centres]
    return np.asarray(np.packbits(brighter, axis=0, bitorder="little")[0])


def _histograms(codes: NDArray[np.uint8]) -> NDArray[np.float64]:
    return np.concatenate([np.bincount(plane, minlength=_CODES) / len(plane) for plane in codes])
