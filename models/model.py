"""A trained method, ready to answer for one lesion."""

from dataclasses import dataclass, field

import numpy as np

from dcenode.models.combiners import SliceLayout
from dcenode.models.decision import Decision
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Method, Scorer, Scores, UnscorableError
from dcenode.models.prediction import ModelIdentity, Prediction, Withheld
from dcenode.models.slices import lesion_slices


@dataclass(frozen=True)
class TrainedOn:
    """The training cohort, with nothing that names a patient."""

    patients: int
    malignant: int
    benign: int
    phantom: bool
    phases: list[int]
    lesion_hashes: list[str]
    held_out_auc: float
    seed: int
    versions: dict[str, str]


@dataclass(frozen=True, eq=False)
class Model:
    method: Method
    state: Arrays = field(repr=False)
    decision: Decision
    trained_on: TrainedOn
    sha256: str = ""  # of the file that it was loaded from
    _scorer: Scorer = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_scorer", self.method.scorer(self.state))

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
        margins = self.decision.margins(self._scorer(rows), SliceLayout.of([areas]))
        probability = float(self.decision.probabilities(margins)[0])
        if np.isnan(probability):
            return Withheld("the model's score for this lesion is not a number")
        malignant = probability >= self.decision.threshold
        return Prediction("malignant" if malignant else "benign", probability)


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
