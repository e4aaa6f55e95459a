"""What the node needs of a trained model. Importing this does not load torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from dcenode.models.lesion import Lesion

Label = Literal["benign", "malignant"]


@dataclass(frozen=True)
class Prediction:
    label: Label
    probability: float  # of malignancy, calibrated on held-out patients
    # What each branch of the model adds to the log odds, by its name for a radiologist.
    contributions: Mapping[str, float] = field(default_factory=dict)
    # From 0 to 1 and not calibrated, by the slice's index in the lesion's crop.
    slice_scores: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Withheld:
    """The model gives no answer for this lesion."""

    reason: str


@dataclass(frozen=True)
class ModelIdentity:
    """What a report says about the model behind its probabilities."""

    method: str
    backbone: str | None
    combiner: str | None
    threshold: float  # malignant from this probability up
    sha256: str  # of the model file


class Classifier(Protocol):
    @property
    def identity(self) -> ModelIdentity: ...

    def predict(self, lesion: Lesion) -> Prediction | Withheld: ...
