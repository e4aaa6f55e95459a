"""Writes one patient as a DICOM study."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.training.phantom.classic import write_classic
from dcenode.training.phantom.decoys import plan_series
from dcenode.training.phantom.disc import export
from dcenode.training.phantom.encoding import save
from dcenode.training.phantom.enhanced import write_enhanced
from dcenode.training.phantom.exam import Exam
from dcenode.training.phantom.frames import WrittenFrame
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.legacy import write_legacy
from dcenode.training.phantom.patient import Patient
from dcenode.training.phantom.roi_quirks import apply_quirks, as_bit_flags
from dcenode.training.phantom.rois import Drawing, drawings
from dcenode.training.phantom.rtstruct import structure_set
from dcenode.training.phantom.scans import (
    Series,
    phase_times_s,
    views,
)
from dcenode.training.phantom.seg import segmentation

_PLAIN = Layout()
_WRITERS = {
    "classic": write_classic,
    "enhanced": write_enhanced,
    "enhanced-per-phase": write_enhanced,
    "legacy-enhanced": write_legacy,
}


@dataclass(frozen=True)
class WrittenStudy:
    folder: Path
    patient_id: str
    study_uid: str
    frame_of_reference_uid: str
    series_uids: tuple[str, ...]  # of the dynamic
    times_s: tuple[float, ...] | None  # as the headers give them
    phase_paths: tuple[tuple[Path, ...], ...]  # phase, slice; a multi-frame file once a phase
    decoy_paths: tuple[Path, ...]
    roi_paths: tuple[Path, ...]

    @property
    def image_paths(self) -> tuple[Path, ...]:
        """Every image file once: the dynamic in order, then the decoys."""
        dynamic = (path for phase in self.phase_paths for path in phase)
        return tuple(dict.fromkeys((*dynamic, *self.decoy_paths)))

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.image_paths + self.roi_paths


def make_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)


def write_study(patient: Patient, folder: Path, layout: Layout = _PLAIN) -> WrittenStudy:
    """Writes into `folder`, which must be new or empty. The same input gives the same bytes."""
    make_empty_folder(folder)
    exam = Exam(patient, layout)
    images: list[WrittenFrame] = []
    roi_paths: list[Path] = []
    for index, view in enumerate(views(patient, layout)):
        frames = [
            frame
            for series in plan_series(exam, view, first_number=3 + 200 * index)
            for frame in _write_series(exam, series, folder)
        ]
        images += sorted(frames, key=lambda image: (image.frame.scan.phase, image.frame.index))
        if layout.roi_format != "none":
            roi_paths += [
                _write_drawing(drawing, folder)
                for drawing in drawings(exam, view, _drawn_on(exam, frames), len(roi_paths) + 1)
            ]
    if layout.exported:
        moved = export(folder, [*_paths(images), *roi_paths], exam.uid("file set"))
        images = [replace(image, path=moved[image.path]) for image in images]
        roi_paths = [moved[path] for path in roi_paths]
    dynamic = [image for image in images if image.frame.scan.role == "dynamic"]
    dynamic_paths = set(_paths(dynamic))
    return WrittenStudy(
        folder=folder,
        patient_id=patient.patient_id,
        study_uid=exam.header["StudyInstanceUID"],
        frame_of_reference_uid=exam.header["FrameOfReferenceUID"],
        series_uids=tuple(dict.fromkeys(image.series_uid for image in dynamic)),
        times_s=phase_times_s(patient, layout) if layout.has_times else None,
        phase_paths=tuple(
            _paths(image for image in dynamic if image.frame.scan.phase == phase)
            for phase in range(patient.protocol.phases)
        ),
        decoy_paths=_paths(image for image in images if image.path not in dynamic_paths),
        roi_paths=tuple(roi_paths),
    )


def _write_series(exam: Exam, series: Series, study_folder: Path) -> list[WrittenFrame]:
    folder = study_folder / f"series-{series.number}"
    folder.mkdir()
    return _WRITERS[exam.layout.storage](exam, series, folder)


def _drawn_on(exam: Exam, images: list[WrittenFrame]) -> list[WrittenFrame]:
    """The slices of the first post-contrast phase, its subtraction, or a diffusion volume."""
    wanted = (exam.layout.roi_on, 1)
    chosen = (i for i in images if (i.frame.scan.role, i.frame.scan.phase) == wanted)
    return sorted(chosen, key=lambda image: image.frame.index)


def _write_drawing(drawing: Drawing, folder: Path) -> Path:
    layout = drawing.exam.layout
    if drawing.bit_flags:
        roi_object = segmentation(drawing, "seg-fractional")
        as_bit_flags(roi_object)
    elif layout.roi_format.startswith("seg"):
        roi_object = segmentation(drawing, layout.roi_format)
    else:
        roi_object = structure_set(drawing)
    apply_quirks(roi_object, drawing)
    path = folder / f"roi-{drawing.number}.dcm"
    save(roi_object, path, layout.transfer_syntax)
    return path


def _paths(images: Iterable[WrittenFrame]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(image.path for image in images))
