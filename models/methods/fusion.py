"""The default method: appearance, kinetics, shape and texture, weighted by what each can show."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit

from dcenode.models.arrays import group_of, nested
from dcenode.models.backbones import best_device
from dcenode.models.frozen import FrozenNetwork
from dcenode.models.lesion import Lesion
from dcenode.models.methods.appearance import Embedding, colour_tiles, pooled
from dcenode.models.methods.base import (
    Arrays,
    Flags,
    FoldFitter,
    Indices,
    Reasons,
    Rows,
    Scorer,
    Scores,
    UnscorableError,
)
from dcenode.models.methods.baselines import CURVE_FEATURES, CurveFeatures
from dcenode.models.methods.branches import (
    SHAPE_FEATURES,
    TEXTURE_FEATURES,
    shape_features,
    texture_features,
)
from dcenode.models.methods.cnn import BackboneMethod
from dcenode.models.methods.curves import usable_phases
from dcenode.models.methods.stacking import fit_stack, ridge_scores
from dcenode.models.motion import correct_motion
from dcenode.models.slices import lesion_slices

# In the order of a row. Appearance is last, since its length depends on the backbone.
BRANCHES = ("Kinetics", "Shape", "Texture", "Appearance")
_BRANCH_STARTS = np.cumsum([CURVE_FEATURES, SHAPE_FEATURES, TEXTURE_FEATURES])
# Heads aim at -1 and 1. A straight line from them to 0..1 keeps the branches' parts additive.
_WIDEST_SCORE = 5.0


@dataclass(frozen=True)
class Fusion(BackboneMethod):
    name = "fusion"
    inner_folds = 10
    reads_curve = True
    corrects_motion = True
    has_own_cut = False

    penalty: float = 5.0

    def describe(self, lesion: Lesion) -> Rows:
        usable_phases(lesion)
        motion = correct_motion(lesion)
        if not motion.aligned:
            raise UnscorableError(motion.untrusted)
        branches = [
            CurveFeatures().describe(motion.lesion)[0],
            shape_features(lesion),
            texture_features(motion.lesion, usable_phases(lesion)),
            pooled(self._slice_features(lesion)),
        ]
        return np.concatenate(branches, dtype=np.float64)[None]

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        """Takes each row for a patient of its own."""
        return self.fit_by_patient(rows, malignant, np.arange(len(rows)), seed)

    def fit_by_patient(self, rows: Rows, malignant: Flags, patients: Indices, seed: int) -> Arrays:
        return _fit(rows, malignant, patients, self.penalty)

    def scorer(self, state: Arrays) -> Scorer:
        _ = self._network  # so that unfit weights fail now
        return lambda rows: _scores(state, rows)

    def fold_fitter(self, rows: Rows, patients: Indices) -> FoldFitter:
        return _FitHeads(rows, patients, self.penalty)

    def explain(self, state: Arrays, lesion: Lesion, rows: Rows) -> Reasons:
        """A slice's score is the appearance head's, with that slice in place of the mean one."""
        slices = self._slice_features(lesion)
        variants = np.repeat(split_branches(rows)["Appearance"], len(slices), axis=0)
        variants[:, : slices.shape[1]] = slices
        # Twice a least-squares score is about its log odds.
        scores = expit(2 * ridge_scores(group_of(state, "Appearance"), variants))
        return Reasons(
            margin_parts=dict(zip(BRANCHES, _margin_parts(state, rows)[0].tolist(), strict=True)),
            slice_scores=dict(zip(lesion_slices(lesion)[0].tolist(), scores.tolist(), strict=True)),
        )

    def branch_weights(self, state: Arrays) -> dict[str, float]:
        return dict(zip(BRANCHES, state["weights"].tolist(), strict=True))

    def assets(self) -> Arrays:
        return self.backbone.weights

    def _slice_features(self, lesion: Lesion) -> Rows:
        if lesion not in self._seen:
            corrected = correct_motion(lesion).lesion
            tiles = colour_tiles(corrected, usable_phases(lesion), self.backbone.input_px)
            self._seen[lesion] = self.backbone.outputs(self._network, tiles)
        return self._seen[lesion]

    @cached_property
    def _seen(self) -> WeakKeyDictionary[Lesion, Rows]:
        """So that explaining a lesion does not run the network again."""
        return WeakKeyDictionary()

    @cached_property
    def _network(self) -> FrozenNetwork:
        if not self.backbone.weights:
            raise ValueError("fusion needs a pretrained backbone")
        return FrozenNetwork(lambda: Embedding(self.backbone.build()[0]), best_device())


def split_branches(rows: Rows) -> dict[str, Rows]:
    return dict(zip(BRANCHES, np.split(rows, _BRANCH_STARTS, axis=1), strict=True))


@dataclass(frozen=True, eq=False)
class _FitHeads:
    """Holds no network, so it is light to send to a worker."""

    rows: Rows
    patients: Indices
    penalty: float

    def __call__(self, train: Indices, malignant: Flags, test: Indices, seed: int) -> Scores:
        state = _fit(self.rows[train], malignant, self.patients[train], self.penalty)
        return _scores(state, self.rows[test])


def _fit(rows: Rows, malignant: Flags, patients: Indices, penalty: float) -> Arrays:
    heads, weights = fit_stack(list(split_branches(rows).values()), malignant, patients, penalty)
    return {"weights": weights, **nested(**dict(zip(BRANCHES, heads, strict=True)))}


def _margin_parts(state: Arrays, rows: Rows) -> Scores:
    scores = [
        ridge_scores(group_of(state, name), own) for name, own in split_branches(rows).items()
    ]
    return np.asarray((np.column_stack(scores) / _WIDEST_SCORE).clip(-1, 1) * state["weights"])


def _scores(state: Arrays, rows: Rows) -> Scores:
    return np.asarray((1 + _margin_parts(state, rows).sum(axis=1)) / 2)
