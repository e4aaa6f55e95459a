"""A study's series: the dynamic, and the images beside it that a reader could take for it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dcenode.training.phantom.anatomy import Tissue, Tissues
from dcenode.training.phantom.exam import Exam
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.scans import (
    Scan,
    Series,
    View,
    dynamic_scans,
    regridded,
    split_into_series,
)

Scans = tuple[Scan, ...]

_FAT_SIGNAL = 900  # where it is not suppressed
_DIFFUSION = {
    "ScanningSequence": ["EP", "SE"],
    "SequenceVariant": "NONE",
    "SequenceName": "*ep_b0",
    "MRAcquisitionType": "2D",
    "RepetitionTime": 6000,
    "EchoTime": 75,
    "FlipAngle": 90,
    "EchoTrainLength": 48,
}


def plan_series(exam: Exam, view: View, first_number: int) -> list[Series]:
    layout = exam.layout
    name = (layout.description or exam.dialect.description) + _side_suffix(view)
    truth = dynamic_scans(exam.patient, layout, view)
    fat = _fat(exam.patient.tissues[view.box])
    planned: list[Series] = []

    def add(scans: Scans, name: str, like: Layout = layout) -> None:
        number = planned[-1].number + 1 if planned else first_number
        planned.extend(split_into_series(scans, like, number, name))

    single = replace(layout, series="one", declare_phases=False)
    if "other-t1" in layout.decoys:
        add((_other_t1(truth[0], fat),), "T1 non fat sat", single)
    if "mask-scan" in layout.decoys:  # the test run that GE's console calls a mask
        mask_name = name.replace(" MultiPhase", "") + " MASK"
        add((replace(_moved(truth)[0], start_s=truth[0].start_s - 150),), mask_name, single)
    if "unregistered" in layout.decoys:
        add(_moved(truth), name)
        truth = tuple(replace(scan, kind="registered") for scan in truth)
        name = f"Registered {name}"
    add(tuple(scan for phase in truth for scan in _components(exam, phase, fat)), name)
    if "registered" in layout.decoys:
        add(tuple(replace(scan, kind="registered") for scan in _moved(truth)), f"{name}_MOCO")

    subtractions = _subtractions(truth)
    derived = replace(single, series="per-phase") if layout.series == "per-phase" else single
    if "subtraction" in layout.decoys or layout.roi_on == "subtraction":
        add(subtractions, f"{name}_SUB", derived)
    if "mip" in layout.decoys:
        add(tuple(map(_mip, subtractions)), f"{name}_SUB_MIP", derived)
    if "map" in layout.decoys:
        percent = np.minimum(
            100 * subtractions[0].pixels.astype(int) // (truth[0].pixels + 50), 999
        )
        add((replace(truth[0], pixels=percent, role="decoy", kind="map"),), f"{name}_WI", single)
    if "diffusion" in layout.decoys or layout.roi_on == "diffusion":
        add(_diffusion(truth), "DWI b0 b400 b800", single)
    return planned


def _side_suffix(view: View) -> str:
    return {None: "", "L": " LT", "R": " RT"}[view.laterality]


def _fat(tissues: Tissues) -> np.ndarray:
    return np.where(tissues == Tissue.FAT, _FAT_SIGNAL, 40 * (tissues != Tissue.AIR))


def _components(exam: Exam, scan: Scan, fat: np.ndarray) -> Iterator[Scan]:
    """All that one acquisition puts in its series. The true image never comes first."""
    decoys, decoy = exam.layout.decoys, replace(scan, role="decoy")
    if "dixon" in decoys:
        yield replace(decoy, pixels=fat, kind="fat")
        scan = replace(scan, kind="water")
    if "phase-images" in decoys:
        angles = exam.rng("phase images", scan.phase).integers(4000, size=scan.pixels.shape)
        yield replace(decoy, pixels=angles, kind="phase")
    if "echoes" in decoys:
        echo = {"EchoNumbers": 2, "EchoTime": round(1.5 * exam.dialect.sequence["EchoTime"], 2)}
        attributes = {**scan.attributes, **echo}
        yield replace(scan, role="decoy", pixels=scan.pixels // 4 * 3, attributes=attributes)
    yield scan


def _moved(scans: Scans) -> Scans:
    """The dynamic before or after registration: the same but for a voxel or two."""
    return tuple(
        replace(scan, role="decoy", pixels=np.roll(scan.pixels, 1 + scan.phase % 2, axis=1))
        for scan in scans
    )


def _subtractions(scans: Scans) -> Scans:
    pre = scans[0].pixels
    return tuple(
        replace(
            scan, pixels=np.maximum(scan.pixels, pre) - pre, role="subtraction", kind="subtraction"
        )
        for scan in scans[1:]
    )


def _mip(scan: Scan) -> Scan:
    affine = regridded(scan.affine, (len(scan.pixels) // 2, 0, 0))
    pixels = scan.pixels.max(axis=0, keepdims=True)
    return replace(scan, pixels=pixels, affine=affine, role="decoy", kind="mip")


def _other_t1(pre: Scan, fat: np.ndarray) -> Scan:
    return replace(
        pre,
        pixels=(pre.pixels + fat)[::2, ::2, ::2],
        affine=regridded(pre.affine, 0, step=2),
        start_s=pre.start_s - 300,
        role="decoy",
        attributes={**pre.attributes, "ScanOptions": "", "FlipAngle": 15},
    )


def _diffusion(scans: Scans) -> Scans:
    """Three b-values on the dynamic's own grid, scanned after it."""
    return tuple(
        replace(
            scans[-1],
            pixels=scans[1].pixels // (1 + index),
            start_s=scans[-1].start_s + 120 + 40 * index,
            phase=index,
            role="diffusion",
            kind="diffusion",
            attributes={**scans[-1].attributes, **_DIFFUSION, "DiffusionBValue": 400.0 * index},
        )
        for index in range(3)
    )
