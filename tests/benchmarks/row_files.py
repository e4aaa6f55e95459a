"""`classify`, `inspect` and `report` as commands, start-up included, with no model."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import PAPER, SMALL
from dcenode.training.phantom.study import write_study
from tests.benchmarks import inputs
from tests.benchmarks.harness import Comparison, Figure, NotRun, Timing

DCENODE = Path(sys.executable).with_name("dcenode")
TIMES = 10
# A process starts with its parent's peak memory, so a small one must be the parent.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Command:
    """A side that also keeps the peak memory of the command's largest process."""

    def __init__(self, *arguments):
        self.line, self.peak_mb = [sys.executable, "-S", "-c", LAUNCHER, DCENODE, *arguments], 0

    def __call__(self):
        seconds, peak_kb = map(float, subprocess.check_output(self.line).split())
        self.peak_mb = max(self.peak_mb, peak_kb / 1000)
        return seconds


def run(scratch):
    usual, many = inputs.study("paper").folder, inputs.cached("paper-long", write_long_study)
    one, several = (with_lesions(count) for count in (1, TIMES))
    others = {"modern": inputs.study("modern"), "I-SPY1": inputs.real_study()}
    for name in ("classify", "inspect"):
        yield from tenfold(
            f"{name}, 800 and 8,000 images", Command(name, usual), Command(name, many)
        )
        for label, study in others.items():
            if study:
                yield Timing(f"{name}, {label}", Command(name, study.folder))
            else:
                yield NotRun(f"{name}, {label}", inputs.NO_DATA)
    compressed = (Command("classify", with_lesions(count, "jpeg-2000")) for count in (1, TIMES))
    yield from tenfold("classify, JPEG 2000, 1 and 10 lesions", *compressed)
    drawing = [
        Command("classify", study, "--out", scratch / study.name) for study in (one, several)
    ]
    yield from tenfold("classify --out, 1 and 10 lesions", *drawing)
    reports = [next((scratch / study.name).glob("*-report-1.dcm")) for study in (one, several)]
    yield from tenfold("report, 1 and 10 lesions", *(Command("report", file) for file in reports))


def tenfold(label, usual, large):
    yield Comparison(label, usual, large, ceiling=TIMES, warm_up=False)
    yield Figure(f"{label}: peak memory of the first", usual.peak_mb, "MB")
    yield Figure(f"{label}: peak memory of the second", large.peak_mb, "MB")


def write_long_study(folder):
    """Ten times the paper's instances, as thinner slices with fewer pixels."""
    protocol = replace(PAPER, matrix=(128, 64), slices=TIMES * PAPER.slices, spacing_mm=(0.2, 3, 3))
    write_study(make_patient(0, protocol), folder, inputs.SHAPES["paper"][1])


def with_lesions(count, syntax="explicit"):
    def write(folder):
        protocol = replace(PAPER, times_s=SMALL.times_s)
        write_study(
            make_patient(0, protocol, labels=["benign"] * count),
            folder,
            Layout(transfer_syntax=syntax),
        )

    return inputs.cached(f"lesions-{count}-{syntax}", write)
