"""What a model says of its training, with nothing that names a patient."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value and its 95 % interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Operating:
    """How probabilities, the threshold and the guard fared on patients that they had not seen."""

    asked_sensitivity: float
    sensitivity: Estimate
    specificity: Estimate
    calibration_slope: Estimate | None  # None where the classes do not overlap
    brier_score: float
    withheld_share: float


@dataclass(frozen=True)
class Validation:
    """On folds of the training patients."""

    folds: int
    auc: Estimate
    size_auc: Estimate
    auc_over_size: Estimate
    operating: Operating


@dataclass(frozen=True)
class Protocols:
    """The least and the most in the training cohort."""

    phases: tuple[int, int]
    pixel_mm: tuple[float, float]
    slice_mm: tuple[float, float]
    early_to_late_s: tuple[float, float] | None  # None if no times were known


@dataclass(frozen=True)
class TrainedOn:
    patients: int
    malignant: int
    benign: int
    phantom: bool
    protocols: Protocols
    lesion_hashes: list[str]
    validation: Validation
    seed: int
    versions: dict[str, str]
