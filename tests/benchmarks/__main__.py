"""The benchmark command. `harness.py` says how to add a row."""

import importlib
import json
import os
import platform
import re
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console

from tests.benchmarks.harness import Result

ROWS = sorted(path.stem.removeprefix("row_") for path in Path(__file__).parent.glob("row_*.py"))
VERDICTS = {True: ": met", False: ": MISSED", None: ""}


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{name[1] if name else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{'with' if '_bf16' in cpu else 'no'} bfloat16, {memory_gb:.0f} GB, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def run_row(row: str, repeats: int, console: Console):
    with (
        console.status(f"{row}: setting up") as status,
        tempfile.TemporaryDirectory(prefix=f"benchmark-{row}-") as scratch,
        closing(importlib.import_module(f"tests.benchmarks.row_{row}").run(Path(scratch))) as items,
    ):
        for item in items:
            yield item.measure(repeats, status.update if console.is_terminal else console.print)
            status.update(f"{row}: setting up")


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option(
    "--repeats", type=click.IntRange(min=1), default=3, show_default=True, help="Runs of each side."
)
@click.option(
    "--json", "json_file", type=click.File("w", lazy=False), help="Also write every time here."
)
def main(rows, repeats, json_file):
    """Time the product beside its baselines: all rows, or those named. Exits with 1 on a miss.

    docs/speed.md says what each row measures.
    """
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    report = {"hardware": hardware(), "repeats": repeats, "results": []}
    print(report["hardware"], flush=True)

    def record(row, result):
        print(f"{row} | {result.label} | {result.text}{VERDICTS[result.met]}", flush=True)
        report["results"].append({"row": row} | asdict(result))
        if json_file:
            json_file.seek(0)
            print(json.dumps(report, indent=2), file=json_file, flush=True)

    for row in rows or ROWS:
        try:
            with closing(run_row(row, repeats, console)) as results:
                for result in results:
                    record(row, result)
        except Exception as error:  # noqa: BLE001 - one broken row must not cost the others' figures
            console.print_exception()
            record(row, Result("failed", repr(error), met=False))
    raise SystemExit(any(result["met"] is False for result in report["results"]))


if __name__ == "__main__":
    main()
