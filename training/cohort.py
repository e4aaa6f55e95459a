"""Labelled lesions, and those that were left out with the reason."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcenode.models.errors import InputError
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Flags, Indices


@dataclass(frozen=True)
class Case:
    patient: str
    name: str  # of the ROI or the mask; it may spell out the label, so it is never a feature
    lesion: Lesion
    malignant: bool
    study: str = ""
    row: int | None = None  # of the label sheet

    @cached_property
    def fingerprint(self) -> str:
        """Of the voxels in the mask alone, so that another crop or header is the same lesion."""
        voxels = self.lesion.signal[:, self.lesion.mask]
        return hashlib.sha256(repr(voxels.shape).encode() + voxels.tobytes()).hexdigest()

    @property
    def place(self) -> str:
        return f"row {self.row}" if self.row else f"patient {self.patient}, ROI {self.name!r}"


@dataclass(frozen=True)
class Exclusion:
    patient: str
    name: str
    reason: str
    method: str | None = None  # None: left out of every method


@dataclass(frozen=True)
class Cohort:
    cases: tuple[Case, ...]
    excluded: tuple[Exclusion, ...] = ()

    def __post_init__(self) -> None:
        if not self.cases:
            first = next((f": patient {out.patient}: {out.reason}" for out in self.excluded), "")
            raise InputError(f"no labelled lesion could be loaded{first}")
        # One lesion under two patients would be on both sides of a fold.
        seen: dict[str, Case] = {}
        for case in self.cases:
            other = seen.setdefault(case.fingerprint, case)
            if other is not case:
                raise InputError(
                    f"{case.place} is a duplicate of {other.place}: "
                    "the voxels in their masks are the same"
                )

    @cached_property
    def labels(self) -> Flags:
        """True for each malignant lesion."""
        return np.array([case.malignant for case in self.cases])

    @cached_property
    def patient_numbers(self) -> Indices:
        return np.unique([case.patient for case in self.cases], return_inverse=True)[1]

    @property
    def patients(self) -> int:
        return len({case.patient for case in self.cases})

    @property
    def malignant(self) -> int:
        return sum(case.malignant for case in self.cases)

    @property
    def phantom(self) -> bool:
        return any(case.lesion.phantom for case in self.cases)

    @property
    def summary(self) -> str:
        return (
            f"{len(self.cases)} lesions ({self.malignant} malignant, "
            f"{len(self.cases) - self.malignant} benign) of {self.patients} patients"
        )
