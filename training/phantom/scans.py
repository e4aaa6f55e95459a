"""Volumes and series before they are files, and the series that make up the dynamic."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dcenode.models.crop import Affine, Box
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import Patient
from dcenode.training.phantom.vendors import Attributes, ImageKind

Role = Literal["dynamic", "subtraction", "diffusion", "decoy"]  # "dynamic" is the truth


@dataclass(frozen=True, eq=False)
class Scan:
    """One volume."""

    pixels: NDArray[np.integer[Any]]  # slice, row, column
    affine: Affine
    start_s: float  # from the pre-contrast scan
    phase: int
    role: Role = "dynamic"
    kind: ImageKind = "magnitude"
    attributes: Attributes = field(default_factory=dict)  # where it differs from the dynamic


@dataclass(frozen=True, eq=False)
class Series:
    number: int
    description: str
    scans: tuple[Scan, ...]
    declared_phases: int | None = None
    first_phase: int = 0  # the one that it numbers 1


@dataclass(frozen=True)
class View:
    """The part of the grid that one dynamic covers."""

    box: Box
    laterality: Literal["L", "R"] | None = None


def views(patient: Patient, layout: Layout) -> list[View]:
    whole = [slice(0, size) for size in patient.protocol.shape]
    if not layout.sides_apart:
        return [View(tuple(whole))]
    steps_x_mm = patient.affine[0, :3]
    axis = int(np.argmax(np.abs(steps_x_mm) / patient.protocol.spacing_mm))
    size = whole[axis].stop
    right, left = [slice(0, size // 2), slice(size // 2, size)][:: int(np.sign(steps_x_mm[axis]))]
    return [
        View((*whole[:axis], left, *whole[axis + 1 :]), "L"),
        View((*whole[:axis], right, *whole[axis + 1 :]), "R"),
    ]


def regridded(affine: Affine, first_voxel: Any, step: Any = 1) -> Affine:
    """The affine of a grid that starts at `first_voxel` and advances by `step` voxels."""
    change = np.diag([*np.broadcast_to(step, 3), 1.0])
    change[:3, 3] = first_voxel
    return np.asarray(affine @ change)


def phase_times_s(patient: Patient, layout: Layout) -> tuple[float, ...]:
    return (0.0, *(float(time_s + layout.pre_lead_s) for time_s in patient.protocol.times_s[1:]))


def dynamic_scans(patient: Patient, layout: Layout, view: View) -> tuple[Scan, ...]:
    affine = regridded(patient.affine, [part.start for part in view.box])
    lag_s = patient.protocol.scan_s / 2 if view.laterality == "R" else 0  # the sides take turns
    side: Attributes = {"Laterality": view.laterality or ""}
    return tuple(
        Scan(patient.signal[phase][view.box], affine, start_s + lag_s, phase, attributes=side)
        for phase, start_s in enumerate(phase_times_s(patient, layout))
    )


def split_into_series(
    scans: tuple[Scan, ...], layout: Layout, number: int, name: str
) -> list[Series]:
    phases = scans[-1].phase + 1
    whole = Series(number, name, scans, phases if layout.declare_phases else None)

    def part(number: int, suffix: str, first: int, stop: int) -> Series:
        chosen = tuple(scan for scan in scans if first <= scan.phase < stop)
        return replace(whole, number=number, description=f"{name}_{suffix}", scans=chosen)

    if layout.series == "one":
        return [whole]
    pre = part(number, "pre", 0, 1)
    if layout.series == "per-phase":
        # Scanners leave gaps for the series that they derive from each phase.
        posts = (part(number + 2 * n + 1, f"post{n}", n, n + 1) for n in range(1, phases))
        return [series for series in (pre, *posts) if series.scans]
    # Two separate acquisitions, so each counts only its own phases.
    post = replace(part(number + 1, "post", 1, phases), first_phase=1)
    if not layout.declare_phases:
        return [pre, post]
    return [replace(pre, declared_phases=1), replace(post, declared_phases=phases - 1)]
