"""Volumes that repeat one scan on one grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dcenode.node.config.selection import Patterns, matches
from dcenode.node.dicom.contrast import Contrast
from dcenode.node.dicom.frames import Frame, Stamps
from dcenode.node.dicom.geometry import Grid
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.ordering import phase_times_s
from dcenode.node.dicom.plain_pixels import PixelLayout
from dcenode.node.dicom.reasons import Refusal


class Source(NamedTuple):
    instance: Instance
    frame: Frame


class Digest(NamedTuple):
    """What is needed of an image that is not near a lesion, and where to find the rest."""

    layout: PixelLayout
    blocks: NDArray[np.float32]  # its part of a scene


Volume = dict[int, Source]  # by slice; it has gaps only where its stack has a problem


@dataclass(frozen=True, eq=False)
class Stack:
    """With two or more phases it is a dynamic, though not yet known to be a DCE."""

    grid: Grid
    phases: tuple[Volume, ...]
    instances: tuple[Instance, ...]
    evidence: str  # for the order of the phases
    problem: Refusal | None = None
    declared_whole: bool = False
    by_numbering: bool = False  # nothing but the numbering orders some of the phases
    # By UID, for the images that have been read ahead.
    digests: dict[str, Digest] = field(default_factory=dict, repr=False)

    @property
    def first(self) -> Source:
        return next(iter(self.phases[0].values()))

    @property
    def contrast(self) -> Contrast:
        return self.first.frame.contrast

    @cached_property
    def stamps(self) -> list[list[Stamps]]:
        return [[source.frame.stamps for source in phase.values()] for phase in self.phases]

    @cached_property
    def times_s(self) -> tuple[float, ...] | None:
        computed = self.contrast.registered or "SECONDARY" in self.contrast.image_type
        return phase_times_s(self.stamps, computed=computed)

    @cached_property
    def series_uids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(instance.series_uid for instance in self.instances))

    @cached_property
    def label(self) -> str:
        """Names it for a person without quoting free text, which could name a patient."""
        numbers = dict.fromkeys(instance.series_number for instance in self.instances)
        return f"series {', '.join('?' if number is None else str(number) for number in numbers)}"

    @cached_property
    def descriptions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(instance.series_description for instance in self.instances))

    def is_described_by(self, patterns: Patterns) -> bool:
        return any(matches(patterns, text) for text in self.descriptions)

    def of_phases(self, start: int, stop: int | None = None) -> Self:
        phases = self.phases[start:stop]
        kept = {source.instance.uid for phase in phases for source in phase.values()}
        instances = tuple(instance for instance in self.instances if instance.uid in kept)
        return replace(self, phases=phases, instances=instances)
