"""What the node needs of a trained model. Importing this does not load torch."""

from dataclasses import dataclass
from typing import Literal, Protocol

from dcenode.models.lesion import Lesion

Label = Literal["benign", "malignant"]


@dataclass(frozen=True)
class Prediction:
    label: Label
    probability: float  # of malignancy, calibrated on held-out patients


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
