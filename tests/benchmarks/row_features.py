"""A lesion's network features on the CPU, against eager float32 slice by slice, on BreastDM.

AlexNet has random weights, which take the same time, and a third of the cohort. The figures in
bfloat16 are those of the faster arithmetic that the product does not use.
"""

from pathlib import Path

from dcenode.training.cohort import Cohort
from tests.benchmarks import inputs
from tests.benchmarks.harness import Comparison, Figure, NotRun
from tests.benchmarks.networks import ALEXNET, CPU, DINO, RESNET, Subject, real_cohort

SPEEDUPS = {ALEXNET: 3, RESNET: 3, DINO: None}


def run(scratch):
    if not inputs.breastdm():
        yield NotRun("features", inputs.NO_DATA)
        return
    for name, speedup in SPEEDUPS.items():
        subject = Subject(name, Cohort(real_cohort().cases[:: 3 if name == ALEXNET else 1]))
        plain, product = subject.slice_by_slice(CPU), subject.product(CPU)
        yield Comparison(f"{name}, a lesion", plain, product, speedup, warm_up=False)
        difference = subject.largest_difference(plain, product)
        yield Figure(f"{name}, largest difference in probability", difference, at_most=0.01)
        if name != ALEXNET and "_bf16" in Path("/proc/cpuinfo").read_text():
            difference = subject.largest_difference(plain, subject.in_bfloat16())
            yield Figure(f"{name}, the same in bfloat16, which is not used", difference)
