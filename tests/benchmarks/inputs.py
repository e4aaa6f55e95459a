"""What the rows run on. It is made once and kept in `.benchmark_cache/`, so treat it as read-only.

study("paper")     800 images of 256 x 128, a series a phase
study("modern")    800 images of 512 x 512, a series a phase
study("odd")       180 images of 320 x 320 in one series, with an RTSTRUCT; not tuned to
study("enhanced")  one multi-frame file of 5 x 64 frames of 256 x 256; not tuned to
study(shape, seed=1) is another patient, with other UIDs. Other keywords change its `Layout`.
patient(shape)     the same phantom in memory; its `crops()` are `Lesion` values
real_study()       the I-SPY1 study, whole, and breastdm() the label sheet of that cohort;
                   both are None unless DCENODE_TEST_DATA names the archives' folder
cached(name, make) any other folder, which `make(folder)` fills once
"""

import os
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pydicom

from dcenode.training.phantom.layout import LAYOUTS
from dcenode.training.phantom.patient import Patient, make_patient
from dcenode.training.phantom.protocol import AXIAL, MODERN, PAPER, Protocol
from dcenode.training.phantom.study import write_study

CACHE = Path(__file__).parents[2] / ".benchmark_cache"
NO_DATA = "DCENODE_TEST_DATA is not set"
SHAPES = {
    "paper": (PAPER, LAYOUTS["per-phase"]),
    "modern": (MODERN, LAYOUTS["per-phase"]),
    "odd": (
        Protocol((320, 320), 60, (2.5, 1, 1), (0, 120, 420), AXIAL),
        replace(LAYOUTS["one-series"], roi_format="rtstruct"),
    ),
    "enhanced": (
        Protocol((256, 256), 64, (2, 1.3, 1.3), (0, 90, 180, 270, 360), AXIAL),
        LAYOUTS["enhanced"],
    ),
}


@dataclass(frozen=True)
class Study:
    folder: Path

    @cached_property
    def _modalities(self) -> dict[Path, str]:
        return {
            path: pydicom.dcmread(
                path, stop_before_pixels=True, specific_tags=["Modality"]
            ).Modality
            for path in sorted(self.folder.rglob("*.dcm"))
        }

    @property
    def image_paths(self) -> list[Path]:
        return [path for path, modality in self._modalities.items() if modality == "MR"]

    @property
    def roi_paths(self) -> list[Path]:
        return [path for path, kind in self._modalities.items() if kind in ("SEG", "RTSTRUCT")]

    @property
    def paths(self) -> list[Path]:
        return self.image_paths + self.roi_paths

    @cached_property
    def study_uid(self) -> str:
        return pydicom.dcmread(self.image_paths[0], stop_before_pixels=True).StudyInstanceUID


def cached(name: str, make: Callable[[Path], object]) -> Path:
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            made = Path(scratch, name)
            made.mkdir()
            make(made)
            if not folder.exists():  # another run may have finished first
                made.rename(folder)
    return folder


def patient(shape: str, seed: int = 0) -> Patient:
    return make_patient(seed, SHAPES[shape][0], number=1 + list(SHAPES).index(shape))


def study(shape: str, seed: int = 0, **layout: str) -> Study:
    def make(folder):
        write_study(patient(shape, seed), folder, replace(SHAPES[shape][1], **layout))

    return Study(cached("-".join([shape, str(seed), *layout.values()]), make))


def real_study() -> Study | None:
    folder = _unpacked("ispy1-1002")
    return folder and Study(folder)


def breastdm() -> Path | None:
    folder = _unpacked("breastdm")
    return folder and folder / "labels.csv"


def _unpacked(name: str) -> Path | None:
    archives = os.environ.get("DCENODE_TEST_DATA")
    if not archives:
        return None

    def unpack(folder):
        with tarfile.open(Path(archives, f"{name}.tar.xz")) as archive:
            archive.extractall(folder, filter="data")

    return cached(name, unpack) / name
