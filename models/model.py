"""A trained method, ready to answer for one lesion."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dcenode.models.card import TrainedOn
from dcenode.models.combiners import SliceLayout
from dcenode.models.decision import Decision
from dcenode.models.guard import Guard, Traits, measure_traits
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Method, Scorer, Scores, UnscorableError
from dcenode.models.motion import correct_motion
from dcenode.models.prediction import ModelIdentity, Prediction, Withheld
from dcenode.models.slices import lesion_slices


@dataclass(frozen=True, eq=False)
class Model:
    method: Method
    state: Arrays = field(repr=False)
    decision: Decision
    guard: Guard
    trained_on: TrainedOn
    sha256: str = ""  # of the file that it was loaded from

    @cached_property
    def scorer(self) -> Scorer:
        """Builds the method's network, if it has one."""
        return self.method.scorer(self.state)

    @property
    def identity(self) -> ModelIdentity:
        return ModelIdentity(
            method=self.method.name,
            backbone=self.method.backbone_name,
            combiner=self.decision.combiner,
            threshold=self.decision.threshold,
            sha256=self.sha256,
        )

    def predict(self, lesion: Lesion) -> Prediction | Withheld:
        if self.trained_on.phantom and not lesion.phantom:
            return Withheld("the model was trained on phantoms, and this study is not a phantom")
        try:
            rows, areas = checked_rows(self.method, lesion)
        except UnscorableError as error:
            return Withheld(str(error))
        if objection := self.guard.objection(lesion, traits_seen_by(self.method, lesion)):
            return Withheld(objection)
        margins = self.decision.margins(self.scorer(rows), SliceLayout.of([areas]))
        probability = float(self.decision.probabilities(margins)[0])
        if np.isnan(probability):
            return Withheld("the model's score for this lesion is not a number")
        malignant = probability >= self.decision.threshold
        reasons = self.method.explain(self.state, lesion, rows)
        return Prediction(
            "malignant" if malignant else "benign",
            probability,
            {name: self.decision.slope * part for name, part in reasons.margin_parts.items()},
            reasons.slice_scores,
        )


def traits_seen_by(method: Method, lesion: Lesion) -> Traits:
    return measure_traits(correct_motion(lesion).lesion if method.corrects_motion else lesion)


def checked_rows(method: Method, lesion: Lesion) -> tuple[Scores, Scores]:
    """The lesion's rows and the area of each in voxels, for training and serving alike."""
    rows = np.asarray(method.describe(lesion))
    areas = row_areas(method, lesion)
    if len(rows) != len(areas):
        raise ValueError(f"{method.name} gave {len(rows)} rows where {len(areas)} are needed")
    if not np.isfinite(rows).all():
        raise UnscorableError(f"the features of {method.name} are not finite for this lesion")
    return rows, areas


def row_areas(method: Method, lesion: Lesion) -> Scores:
    areas = lesion_slices(lesion)[1].sum(axis=(1, 2)) if method.per_slice else [lesion.voxels]
    return np.asarray(areas, dtype=np.float64)
