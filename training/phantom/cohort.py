"""Many patients and their label sheet, in the proportions of the paper's cohort."""

import csv
import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed

from dcenode.models.prediction import Label
from dcenode.training.phantom.layout import LAYOUTS, Layout
from dcenode.training.phantom.lesion_spec import TRAITS, Trait
from dcenode.training.phantom.patient import Patient, make_patient
from dcenode.training.phantom.protocol import PAPER, Protocol
from dcenode.training.phantom.study import make_empty_folder, write_study

PAPER_PATIENTS = 42  # and as many malignant lesions
_PAPER_BENIGN_LESIONS = 25
_WORTH_PROCESSES_VOXELS = 3 * 10**8  # about 10 s of work; starting the processes takes 2 s
_MOST_VOXELS_AT_ONCE = 2**29  # about 3 GB


def cohort_labels(patients: int, seed: int) -> list[list[Label]]:
    """Each patient's lesions: one or two, of either class."""
    benign = round(patients * _PAPER_BENIGN_LESIONS / PAPER_PATIENTS)
    rng = np.random.default_rng(seed)
    labels: list[Label] = [
        "malignant" if draw < patients else "benign" for draw in rng.permutation(patients + benign)
    ]
    return [labels[first::patients] for first in rng.permutation(patients)]


def make_cohort(
    patients: int = PAPER_PATIENTS,
    seed: int = 0,
    protocol: Protocol = PAPER,
    differ_in: Collection[Trait] = TRAITS,
) -> Iterator[Patient]:
    """One patient at a time, since a cohort's images need not fit in memory."""
    for number, labels in enumerate(cohort_labels(patients, seed), 1):
        yield make_patient(seed, protocol, number=number, labels=labels, differ_in=differ_in)


def write_cohort(
    folder: Path,
    patients: int = PAPER_PATIENTS,
    seed: int = 0,
    protocol: Protocol = PAPER,
    layout: Layout = LAYOUTS["per-phase"],
    differ_in: Collection[Trait] = TRAITS,
    on_patient: Callable[[int], object] | None = None,
) -> Path:
    """Writes a folder for each patient, then the label sheet, whose path it returns."""
    make_empty_folder(folder)
    root = folder.absolute()  # a worker process may have another current folder

    def write(number: int, labels: list[Label]) -> list[tuple[object, ...]]:
        patient = make_patient(seed, protocol, number=number, labels=labels, differ_in=differ_in)
        write_study(patient, root / patient.patient_id, layout)
        return [
            (patient.patient_id, lesion.name, lesion.label, patient.age_years)
            for lesion in patient.lesions
        ]

    tasks = (delayed(write)(*entry) for entry in enumerate(cohort_labels(patients, seed), 1))
    written = Parallel(_processes(patients, protocol), return_as="generator")(tasks)
    rows = []
    for number, hers in enumerate(written, 1):
        rows += hers
        if on_patient:
            on_patient(number)
    sheet = folder / "labels.csv"
    with sheet.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("patient", "roi", "label", "age"), *rows])
    return sheet


def _processes(patients: int, protocol: Protocol) -> int:
    voxels = protocol.phases * math.prod(protocol.shape)
    if patients * voxels < _WORTH_PROCESSES_VOXELS:
        return 1
    return max(1, min(int(cpu_count()), patients, _MOST_VOXELS_AT_ONCE // voxels))
