"""The whole path on phantoms: a cohort, a model, the node, a study in and a report out."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pydicom
from matplotlib.image import imsave

from dcenode.models.errors import InputError
from dcenode.node.dicom.content import report_text
from dcenode.training.demo_pacs import StandInPacs
from dcenode.training.demo_processes import failure, running
from dcenode.training.phantom.cohort import write_cohort
from dcenode.training.phantom.layout import LAYOUTS
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL
from dcenode.training.phantom.study import WrittenStudy, make_empty_folder, write_study

Say = Callable[[str], None]

_PATIENTS = 24
_COHORT_SEED, _NEW_PATIENT_SEED = 0, 1
_NODE_AE_TITLE = "DCENODE"
_REPORT_TIMEOUT_S = 300


def run_demo(folder: Path, train_options: Sequence[str], say: Say) -> None:
    make_empty_folder(folder)
    say(f"1. Writing {_PATIENTS} synthetic patients to {folder / 'cohort'}")
    sheet = write_cohort(folder / "cohort", _PATIENTS, _COHORT_SEED, SMALL)

    say("2. Training a model on them (a network's weights are downloaded on first use)")
    model = folder / "phantom.model"
    _train(["train", str(sheet), *train_options, "--out", str(model)], folder / "train.log", say)

    patient = make_patient(_NEW_PATIENT_SEED, SMALL, labels=("malignant", "benign"))
    study = write_study(patient, folder / "new-patient", LAYOUTS["per-phase"])
    report, *key_images = _through_the_node(study, model, folder, 1 + len(patient.lesions), say)

    say(f"5. The report that the PACS received\n\n{report_text(pydicom.dcmread(report))}\n")
    for lesion in patient.lesions:
        say(f"{lesion.name} was made {lesion.label}, in the {lesion.side} breast.")
    say("Results on phantoms prove plumbing, never accuracy.\n")
    say(f"Report:        {report}")
    for key_image in key_images:
        picture = key_image.with_suffix(".png")
        imsave(picture, pydicom.dcmread(key_image).pixel_array)
        say(f"Key image:     {picture}")
    say(f"Study:         {study.folder}")
    say(f"Model:         {model}")
    say(f"Node's data:   {folder / 'node'}")
    say(f"All of it is in {folder}, which you may delete.")


def _train(arguments: list[str], log: Path, say: Say) -> None:
    say(_as_typed(arguments))
    with running(arguments, log) as training:
        summary, _ = training.communicate()
    if training.returncode:
        raise failure("train", log)
    for line in summary.splitlines():
        say(f"   {line}")


def _through_the_node(
    study: WrittenStudy, model: Path, folder: Path, objects: int, say: Say
) -> list[Path]:
    say("3. Starting a stand-in PACS and the node, on loopback")
    log = folder / "serve.log"
    with StandInPacs(folder / "pacs") as pacs:
        arguments = ["serve", "--data", str(folder / "node"), "--model", str(model)]
        arguments += ["--port", "0", "--ae-title", _NODE_AE_TITLE, "--destination", pacs.address]
        say(_as_typed(arguments))
        with running(arguments, log) as node:
            assert node.stdout
            listening = re.match(r"Listening on \S+:(\d+) ", node.stdout.readline())
            if not listening:
                raise failure("serve", log)

            say(f"4. Sending a new patient: {len(study.image_paths)} images and a segmentation")
            pacs.send(study.paths, _NODE_AE_TITLE, int(listening[1]))
            deadline = time.monotonic() + _REPORT_TIMEOUT_S
            received: list[Path] = []
            while len(received) < objects:
                if path := pacs.next_object(timeout_s=0.2):
                    received.append(path)
                elif node.poll() is not None:
                    raise failure("serve", log)
                elif time.monotonic() > deadline:
                    raise InputError(f"No report came in {_REPORT_TIMEOUT_S} s; see {log}")
    return received


def _as_typed(arguments: Sequence[str]) -> str:
    return f"   $ dcenode {shlex.join(arguments)}"
