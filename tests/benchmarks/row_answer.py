"""From the ROI to the SR at the PACS, against `plain_script.py`. Both are warm.

The node runs as `dcenode serve` with its default outputs. Each repeat is a study with new UIDs,
whose images were sent earlier and have settled. The clock starts when storescu, with the ROI, asks
for its association, and stops when storescp has the SR whole. The script reads the same files from
the page cache, and only writes its SR to disk. The models are trained on phantoms.
"""

import gc
import re
import select
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pydicom

from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.models.model_file import save_model
from dcenode.node.dicom.content import report_text
from dcenode.node.store import admin
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.training.cache import Cache
from dcenode.training.cohort import Case, Cohort
from dcenode.training.features import describe_cohort
from dcenode.training.fitting import train_model
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.study import write_study
from tests.benchmarks import inputs, plain_script
from tests.benchmarks.harness import Comparison, Figure, NotRun
from tests.benchmarks.peers import DCMTK, SCRIPTS, lacking, peak_mb, with_new_uids

SPEEDUP = 5
SETTLE_S = 1
TIMEOUT_S = 120
TRAINING_PATIENTS = 24


@dataclass(frozen=True)
class Input:
    label: str
    image_paths: list[Path]
    roi_path: Path
    series_number: int | None = None
    storescu_options: tuple[str, ...] = ()


def run(scratch):
    if lacking("storescu", "storescp"):
        yield NotRun("the script", "it needs DCMTK")
        return
    packed = inputs.study("paper", transfer_syntax="jpeg-2000")
    compressed = Input(
        "paper in JPEG 2000, SEG", packed.image_paths, *packed.roi_paths, storescu_options=("-xv",)
    )
    paper, modern = phantom("paper", "seg"), phantom("modern", "seg")
    outlined = [phantom("paper", "rtstruct"), phantom("modern", "rtstruct")]
    untuned = [phantom("odd", "rtstruct"), phantom("enhanced", "seg")]
    yield from compare("fusion", [paper, modern, *outlined, *untuned, compressed], scratch)
    yield from compare("cnn-svm", [paper], scratch)
    if real := inputs.real_study():
        tumour = next((real.folder / "series-32100").iterdir())
        yield from compare(
            None, [paper, Input("I-SPY1, SEG", real.image_paths, tumour, 3)], scratch
        )
    else:
        yield from compare(None, [paper], scratch)
        yield NotRun("no model, I-SPY1", inputs.NO_DATA)


def compare(method, studies, scratch):
    model_file = method and trained_model(method)
    model = model_file and plain_script.load_plain_model(model_file)
    name, differences = method or "no model", []
    with serving(model_file, scratch / name) as site:
        for study in studies:
            trial = Trial(site, study, model, differences)
            label = f"{name}, {study.label}"
            yield Comparison(label, trial.script, trial.node, SPEEDUP, warm_up=study is studies[0])
        yield Figure(f"{name}, peak memory of the worker", site.worker_peak_mb(), "MB")
    gc.unfreeze()
    if method:
        yield Figure(f"{name}, largest difference in probability", max(differences), at_most=0.01)


@dataclass
class Trial:
    """The harness runs the script and then the node, so the script makes each repeat's study."""

    site: "Site"
    original: Input
    model: object
    differences: list[float]

    def script(self):
        paths = [*self.original.image_paths, self.original.roi_path]
        *image_paths, roi_path = with_new_uids(paths, self.site.folder / "study")
        self.study = study = replace(self.original, image_paths=image_paths, roi_path=roi_path)
        self.expected = self.site.folder / "script.dcm"
        # As in the node's worker, no collection need walk what was imported or left from before.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        start = time.perf_counter()
        plain_script.answer(
            study.image_paths, study.roi_path, self.model, self.expected, study.series_number
        )
        return time.perf_counter() - start

    def node(self):
        seconds, report = self.site.answer(self.study)
        ours, theirs = numbers(report), numbers(self.expected)
        assert abs(ours["Volume"] / theirs["Volume"] - 1) < 0.01, (ours, theirs)
        if self.model:
            percent = ours["Probability of cancer"] - theirs["Probability of cancer"]
            self.differences.append(abs(percent) / 100)
        return seconds


def numbers(report):
    found = re.findall(
        r"(Volume|Probability of cancer): (\S+)", report_text(pydicom.dcmread(report))
    )
    return {name: float(value) for name, value in found}


@dataclass
class Site:
    folder: Path
    port: str
    pacs: subprocess.Popen
    node_pid: int

    def worker_peak_mb(self):
        lists = Path(f"/proc/{self.node_pid}/task").glob("*/children")
        return max(peak_mb(pid) for children in lists for pid in children.read_text().split())

    def answer(self, study):
        """The seconds that the node took, and its report."""
        storescu = ["storescu", "-R", *study.storescu_options, "127.0.0.1", self.port]
        subprocess.run([*storescu, *study.image_paths], env=DCMTK, check=True, timeout=TIMEOUT_S)
        study_uid = pydicom.dcmread(study.roi_path).StudyInstanceUID
        self._wait_for(study_uid, "waiting", "no lesion ROI")
        time.sleep(SETTLE_S)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": DCMTK}
        with subprocess.Popen([*storescu, "-v", study.roi_path], **options) as sender:
            next(line for line in sender.stdout if b"Requesting Association" in line)
            start = time.perf_counter()
            report = self._next_object()
            seconds = time.perf_counter() - start
        assert pydicom.dcmread(report).Modality == "SR"
        self._next_object()  # the key image, whose drawing must not slow the next script
        self._wait_for(study_uid, "done")
        return seconds, report

    def _next_object(self):
        ready, _, _ = select.select([self.pacs.stdout], [], [], TIMEOUT_S)
        assert ready, (self.folder / "log").read_text()
        return self.folder / "pacs" / self.pacs.stdout.readline().decode().strip()

    def _wait_for(self, study_uid, state, reason=""):
        folder, deadline = DataFolder(self.folder / "data"), time.monotonic() + TIMEOUT_S
        with closing(Database(folder.database)) as database:
            while True:
                job = admin.describe_job(database, folder, study_uid)
                if job["state"] == state and reason in (job["reason"] or ""):
                    return
                assert time.monotonic() < deadline, job["reason"]
                time.sleep(0.1)


@contextmanager
def serving(model_file, folder):
    (folder / "pacs").mkdir(parents=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)

        def start(command, **options):
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        with socket.create_server(("127.0.0.1", 0)) as free:
            pacs_port = free.getsockname()[1]
        storescp = ["storescp", "-od", folder / "pacs", "-xcr", "echo #f", pacs_port]
        pacs = start(storescp, env=DCMTK, bufsize=0)
        serve = [SCRIPTS / "dcenode", "serve", "--data", folder / "data", "--port", 0]
        serve += ["--destination", f"PACS@127.0.0.1:{pacs_port}", "--settle", SETTLE_S]
        serve += ["--model", model_file] if model_file else []
        node = start(serve, stderr=stack.enter_context((folder / "log").open("w")), text=True)
        listening = re.match(r"Listening on \S+:(\d+)", node.stdout.readline())
        assert listening, (folder / "log").read_text()
        yield Site(folder, listening[1], pacs, node.pid)


def phantom(shape, roi_format):
    """The images' UIDs do not depend on the ROI's format, so one set of images serves both."""
    layout = inputs.SHAPES[shape][1]
    study = inputs.study(shape)

    def write_roi(folder):
        other = replace(layout, roi_format=roi_format)
        write_study(inputs.patient(shape), folder / "whole", other).roi_paths[0].rename(
            folder / "roi.dcm"
        )
        shutil.rmtree(folder / "whole")

    if roi_format == layout.roi_format:
        (roi_path,) = study.roi_paths
    else:
        roi_path = inputs.cached(f"{shape}-0-{roi_format}", write_roi) / "roi.dcm"
    return Input(f"{shape}, {roi_format.upper()}", study.image_paths, roi_path)


def trained_model(method):
    def train(folder):
        cases = []
        for number in range(TRAINING_PATIENTS):
            # Small views with the benchmark's own voxels and times, which the guard then accepts.
            whole = list(inputs.SHAPES.values())[number % len(inputs.SHAPES)][0]
            slice_mm, row_mm, _ = whole.spacing_mm
            view = (round(160 / row_mm), round(110 / row_mm))
            protocol = replace(whole, matrix=view, slices=round(80 / slice_mm))
            label = ("benign", "malignant")[number // len(inputs.SHAPES) % 2]
            patient = make_patient(1, protocol, number=number + 1, labels=[label])
            cases.append(Case(patient.patient_id, "", patient.crops()[0], label == "malignant"))
        method_itself = build_method(method, NetworkOptions())
        table = describe_cohort(method_itself, Cohort(tuple(cases)), Cache(None))
        save_model(train_model(table), folder / "model")

    return inputs.cached(f"phantom-{method}", train) / "model"
