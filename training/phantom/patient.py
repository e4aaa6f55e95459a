"""One synthetic patient in memory: the truth that every written layout must give back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from dcenode.models.crop import Affine, crop_lesion
from dcenode.models.lesion import Lesion, Mask, Side
from dcenode.models.prediction import Label
from dcenode.training.phantom.anatomy import Tissues, draw_tissues, tissue_signal
from dcenode.training.phantom.lesion_paint import paint_lesion
from dcenode.training.phantom.lesion_spec import TRAITS, LesionSpec, Trait, random_lesions
from dcenode.training.phantom.protocol import TINY, Protocol

_MAX_SIGNAL = 4000  # leaves room in 16 bits for every rescale that a layout applies


@dataclass(frozen=True, eq=False)
class TrueLesion:
    name: str
    label: Label
    side: Side
    mask: Mask  # on the whole grid: slice, row, column


@dataclass(frozen=True, eq=False)
class Patient:
    seed: int
    number: int
    protocol: Protocol
    age_years: int
    signal: NDArray[np.uint16]  # phase, slice, row, column
    tissues: Tissues
    lesions: tuple[TrueLesion, ...]

    @property
    def patient_id(self) -> str:
        return f"PHANTOM-{self.seed}-{self.number:04}"

    @property
    def affine(self) -> Affine:
        return self.protocol.affine

    def crops(self) -> tuple[Lesion, ...]:
        """Each of `lesions` as the node would load it, with no files in between."""
        signal = self.signal.astype(np.float32)
        return tuple(
            crop_lesion(
                signal,
                lesion.mask,
                self.affine,
                times_s=tuple(map(float, self.protocol.times_s)),
                side=lesion.side,
                age_years=self.age_years,
                phantom=True,
            )
            for lesion in self.lesions
        )

    def moved(self, shifts_voxels: ArrayLike) -> Self:
        """The same patient, shifted by one (slice, row, column) a phase. The masks stay."""
        phases = [
            ndimage.shift(phase, shift, order=1, mode="nearest")
            for phase, shift in zip(self.signal, np.asarray(shifts_voxels), strict=True)
        ]
        return replace(self, signal=np.stack(phases))


def make_patient(
    seed: int,
    protocol: Protocol = TINY,
    *,
    number: int = 1,
    labels: Sequence[Label] = ("malignant",),
    lesions: Sequence[LesionSpec] | None = None,
    differ_in: Collection[Trait] = TRAITS,
    noise: float = 12,
    injected: bool = True,
) -> Patient:
    """Makes a patient with the given `lesions`, or else a random one for each of `labels`.

    `noise` is a standard deviation; a lesion's signal is 400 before contrast.
    With `injected` false nothing enhances.
    """
    body, draws, paint, scanner = np.random.default_rng([seed, number]).spawn(4)
    since_injection_s = protocol.since_injection_s * injected
    age_years = int(np.clip(body.normal(40, 11), 16, 69))
    tissues = draw_tissues(body, protocol)
    signal = tissue_signal(body, protocol, tissues, since_injection_s)
    if lesions is None:
        lesions = random_lesions(draws, protocol, tissues, labels, differ_in)
    painted = tuple(
        TrueLesion(
            name=spec.name or f"Lesion {index}",
            label=spec.label,
            side="left" if spec.centre_mm[0] > 0 else "right",
            mask=paint_lesion(paint, signal, protocol, spec, since_injection_s),
        )
        for index, spec in enumerate(lesions, 1)
    )
    for plane in signal.reshape(-1, *protocol.shape[1:]):
        noisy = plane + noise * scanner.standard_normal(plane.shape, dtype=np.float32)
        plane[:] = np.minimum(np.rint(np.abs(noisy)), _MAX_SIGNAL)  # a magnitude image
    return Patient(seed, number, protocol, age_years, signal, tissues, painted)
