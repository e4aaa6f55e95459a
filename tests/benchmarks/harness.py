"""Times the product beside its baselines.

    python -m tests.benchmarks [ROW...] [--repeats N] [--json FILE]

A row is a module `row_NAME.py` in this folder, imported only when chosen. Its `run(scratch)` is a
generator, and `scratch` is an empty folder that is removed afterwards. Each thing that it yields is
measured before the row goes on, so servers can live in a `with` block around the `yield`:

    def run(scratch):
        study = inputs.study("paper")
        with orthanc(scratch) as peer, node(scratch) as ours:
            yield Comparison(
                "paper, 1 sender",
                baseline=lambda: send(study, peer),
                product=lambda: send(study, ours),
                speedup=2,
            )
            yield Figure("peak memory", ours.peak_mb(), "MB", at_most=200)

Comparison  two sides, run in turn. `speedup=2`: the baseline must take twice the product's time or
            more. `ceiling=1.5`: the product may take 1.5 times the baseline's at most. With
            neither, the ratio is only shown.
Timing      one side, with no target.
Figure      a number that the row worked out, checked if it has `at_most` or `at_least`.
NotRun      what this machine cannot measure, and why.

A side takes no arguments and returns the seconds that it measured itself, so that its set-up is not
timed. `timed(function, *arguments)` makes a side of a plain call. Sides run once unmeasured, unless
`warm_up=False`; `max_repeats` caps `--repeats` for slow ones. `inputs.py` gives cached studies.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

Side = Callable[[], float]
Show = Callable[[str], None]


def timed(function, *arguments, **options) -> Side:
    def side():
        start = time.perf_counter()
        function(*arguments, **options)
        return time.perf_counter() - start

    return side


@dataclass(frozen=True)
class Result:
    label: str
    text: str
    met: bool | None = None  # None without a target
    numbers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    label: str
    baseline: Side
    product: Side
    speedup: float | None = None
    ceiling: float | None = None
    warm_up: bool = True
    max_repeats: int | None = None

    def measure(self, repeats: int, show: Show) -> Result:
        sides = {"baseline": self.baseline, "product": self.product}
        baseline_s, product_s = _alternate(self, sides, repeats, show)
        # Neighbouring runs share the machine's mood, so the ratio is taken pair by pair.
        ratio = median(b / p for b, p in zip(baseline_s, product_s, strict=True))
        text = f"baseline {_time(baseline_s)}, product {_time(product_s)}, "
        met = None
        if self.ceiling is not None:
            text += f"{1 / ratio:.2f}x its time, target at most {self.ceiling:g}x"
            met = 1 / ratio <= self.ceiling
        else:
            text += f"{ratio:.2f}x as fast"
            if self.speedup is not None:
                text += f", target {self.speedup:g}x"
                met = ratio >= self.speedup
        numbers = {"baseline_s": baseline_s, "product_s": product_s, "ratio": ratio}
        targets = {"speedup": self.speedup, "ceiling": self.ceiling}
        return Result(self.label, text, met, numbers | targets)


@dataclass(frozen=True)
class Timing:
    label: str
    product: Side
    warm_up: bool = True
    max_repeats: int | None = None

    def measure(self, repeats: int, show: Show) -> Result:
        (product_s,) = _alternate(self, {"product": self.product}, repeats, show)
        return Result(self.label, _time(product_s), None, {"product_s": product_s})


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def measure(self, repeats: int, show: Show) -> Result:
        value, checks = float(self.value), []
        text = f"{value:.4g} {self.unit}".rstrip()
        if self.at_most is not None:
            text += f", target at most {self.at_most:g}"
            checks.append(value <= self.at_most)
        if self.at_least is not None:
            text += f", target at least {self.at_least:g}"
            checks.append(value >= self.at_least)
        numbers = {"value": value, "at_most": self.at_most, "at_least": self.at_least}
        return Result(self.label, text, all(checks) if checks else None, numbers)


@dataclass(frozen=True)
class NotRun:
    label: str
    reason: str

    def measure(self, repeats: int, show: Show) -> Result:
        return Result(self.label, f"not run: {self.reason}")


def _alternate(
    item: Comparison | Timing, sides: dict[str, Side], repeats: int, show: Show
) -> list[list[float]]:
    if item.warm_up:
        for name, side in sides.items():
            show(f"{item.label}: {name}, warming up")
            side()
    repeats = min(repeats, item.max_repeats or repeats)
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for repeat in range(1, repeats + 1):
        for name, side in sides.items():
            show(f"{item.label}: {name}, {repeat} of {repeats}")
            seconds[name].append(side())
    return list(seconds.values())


def _time(seconds: list[float]) -> str:
    middle = median(seconds)
    return f"{middle:.2f} s" if middle >= 1 else f"{middle * 1000:.3g} ms"
