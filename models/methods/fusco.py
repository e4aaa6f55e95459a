"""A Bayesian classifier on the dynamics beside a tree on the shape, after Fusco 2012."""

import math
from dataclasses import dataclass

import numpy as np
from skimage.measure import find_contours

from dcenode.models.arrays import group_of, nested
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, Method, Rows, Scorer, Scores
from dcenode.models.methods.curves import post_contrast_clock, relative_enhancement, usable_phases
from dcenode.models.methods.heads import bayes_scores, fit_bayes, fit_tree, tree_scores
from dcenode.models.shape import biggest_slice, main_body

_DYNAMICS, _SHAPE = slice(0, 3), slice(3, None)


@dataclass(frozen=True)
class Fusco(Method):
    name = "fusco"
    reads_curve = True

    dynamics_weight: float = 0.5
    min_leaf: int = 5

    def describe(self, lesion: Lesion) -> Rows:
        return np.array([[*_dynamics(lesion), *_shape(lesion)]])

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        return nested(
            dynamics=fit_bayes(rows[:, _DYNAMICS], malignant),
            shape=fit_tree(rows[:, _SHAPE], malignant, self.min_leaf, seed),
        )

    def scorer(self, state: Arrays) -> Scorer:
        def score(rows: Rows) -> Scores:
            dynamics = bayes_scores(group_of(state, "dynamics"), rows[:, _DYNAMICS])
            shape = tree_scores(group_of(state, "shape"), rows[:, _SHAPE])
            return self.dynamics_weight * dynamics + (1 - self.dynamics_weight) * shape

        return score


def _dynamics(lesion: Lesion) -> list[float]:
    """Basal signal, relative-enhancement slope, and sum of signal differences."""
    phases = usable_phases(lesion)
    curve = lesion.signal[: phases.late + 1, lesion.mask].mean(axis=1, dtype=np.float64)
    clock = post_contrast_clock(lesion, phases)
    slope = np.polyfit(clock, relative_enhancement(curve, phases), deg=1)[0]
    return [curve[0], slope, np.abs(np.diff(curve)).sum()]


def _shape(lesion: Lesion) -> list[float]:
    """Area, perimeter, compactness and eccentricity of the biggest slice, in millimetres."""
    body = main_body(lesion)
    outline, pixel_mm = body[biggest_slice(body)], np.array(lesion.spacing_mm[1:])
    area_mm2 = outline.sum() * pixel_mm.prod()
    perimeter_mm = sum(
        np.linalg.norm(np.diff(contour, axis=0) * pixel_mm, axis=1).sum()
        for contour in find_contours(np.pad(outline, 1), 0.5)
    )
    # Each pixel's own extent keeps a one-pixel outline from having no axes.
    spread = np.cov((np.argwhere(outline) * pixel_mm).T, bias=True) + np.diag(pixel_mm**2 / 12)
    minor, major = np.linalg.eigvalsh(spread)
    compactness = 4 * math.pi * area_mm2 / perimeter_mm**2
    return [area_mm2, perimeter_mm, compactness, math.sqrt(1 - minor / major)]
