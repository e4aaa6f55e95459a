"""`phantom`, `train`, `evaluate`, `model` and `demo` on small and large input, once each."""

from tests.benchmarks.commands import command
from tests.benchmarks.harness import Timing

COHORTS = {"12 tiny patients": (12, "tiny"), "24 patients of the paper's shape": (24, "paper")}


def run(scratch):
    def once(label, *arguments):
        return Timing(label, command(*arguments), warm_up=False, max_repeats=1)

    model = scratch / "model"
    for label, (patients, size) in COHORTS.items():
        folder, sheet = scratch / size, scratch / size / "labels.csv"
        yield once(f"phantom, {label}", "phantom", folder, "--patients", patients, "--size", size)
        yield once(f"train, {label}", "train", sheet, "--out", model)
        yield once(f"evaluate, {label}", "evaluate", sheet, "--out", scratch / f"results-{size}")
    yield once("model show, fusion", "model", "show", model)
    command("train", scratch / "tiny" / "labels.csv", "--method", "size", "--out", model)()
    yield once("model show, size", "model", "show", model)
    yield once("demo", "demo", "--out", scratch / "demo")
