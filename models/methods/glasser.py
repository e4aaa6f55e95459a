"""A decision tree on the most suspect cluster of voxel curves, after Glaßer 2013."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from dcenode.models.kinetics import (
    ENHANCING_PERCENT,
    Curves,
    Phases,
    curve_type_indices,
    delayed_change_percent,
    initial_enhancement_percent,
)
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, Method, Rows, Scorer, UnscorableError
from dcenode.models.methods.curves import post_contrast_clock, relative_enhancement, usable_phases
from dcenode.models.methods.heads import fit_tree, tree_scores

_FAST_PERCENT = 100.0
_UNKNOWN_AGE = -1.0
_MOST_CLUSTERED_VOXELS = 2_000


@dataclass(frozen=True)
class Glasser(Method):
    name = "glasser"
    reads_curve = True

    min_cluster_voxels: int = 5
    min_leaf: int = 5

    def describe(self, lesion: Lesion) -> Rows:
        phases = usable_phases(lesion)
        voxels = lesion.signal[:, lesion.mask].astype(np.float64)
        voxels = voxels[:, (voxels[0] > 0) & (voxels[phases.early] > 0)]
        if not voxels.size:
            raise UnscorableError("no voxel has signal both before and after contrast")
        region = _most_suspect(self._cluster_curves(voxels, phases), phases)
        enhancement = relative_enhancement(region, phases)
        clock = post_contrast_clock(lesion, phases)
        features = [
            initial_enhancement_percent(region, phases),
            delayed_change_percent(region, phases),
            enhancement.max(),
            clock[enhancement.argmax()],
            np.trapezoid(enhancement, clock),
            *_class_shares(voxels, phases),
            lesion.volume_mm3,
            _UNKNOWN_AGE if lesion.age_years is None else lesion.age_years,
        ]
        return np.array([features], dtype=np.float64)

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        ages = rows[rows[:, -1] != _UNKNOWN_AGE, -1]
        usual_age = np.array(np.median(ages) if ages.size else _UNKNOWN_AGE)
        tree = fit_tree(_with_age(rows, usual_age), malignant, self.min_leaf, seed)
        return {"usual_age": usual_age, **tree}

    def scorer(self, state: Arrays) -> Scorer:
        return lambda rows: tree_scores(state, _with_age(rows, state["usual_age"]))

    def _cluster_curves(self, voxels: Curves, phases: Phases) -> Curves:
        """The mean curve of each cluster. A lesion of very few voxels is one cluster."""
        sample = voxels[:, :: 1 + voxels.shape[1] // _MOST_CLUSTERED_VOXELS]
        points = relative_enhancement(sample, phases).T
        if len(points) <= self.min_cluster_voxels:
            return np.asarray(voxels.mean(axis=1, keepdims=True))
        neighbours = NearestNeighbors(n_neighbors=self.min_cluster_voxels).fit(points)
        # At this radius, half of the voxels are dense enough to be in a cluster.
        radius = np.median(neighbours.kneighbors(points)[0][:, -1]) + 1e-6
        clusters = DBSCAN(radius, min_samples=self.min_cluster_voxels).fit_predict(points)
        return np.column_stack(
            [sample[:, clusters == cluster].mean(axis=1) for cluster in range(clusters.max() + 1)]
        )


def _most_suspect(clusters: Curves, phases: Phases) -> Curves:
    """The cluster that washes out most, among those that enhance if any does."""
    slow = initial_enhancement_percent(clusters, phases) <= ENHANCING_PERCENT
    return np.asarray(clusters[:, np.lexsort((delayed_change_percent(clusters, phases), slow))[0]])


def _class_shares(voxels: Curves, phases: Phases) -> Curves:
    """Slow, medium and fast, each as persistent, plateau and washout."""
    initial = initial_enhancement_percent(voxels, phases)
    speed = (initial >= ENHANCING_PERCENT).astype(int) + (initial > _FAST_PERCENT)
    classes = 3 * speed + curve_type_indices(delayed_change_percent(voxels, phases))
    return np.bincount(classes, minlength=9) / len(classes)


def _with_age(rows: Rows, usual_age: Rows) -> Rows:
    """Fills in unknown ages, so that a missing age cannot itself become a sign."""
    filled = rows.copy()
    filled[rows[:, -1] == _UNKNOWN_AGE, -1] = usual_age
    return filled
