"""The queue commands with 100,000 jobs stored, each as a process, beside importing SQLAlchemy."""

import os
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

from dcenode.node.config.settings import Settings
from dcenode.node.services.metrics import metrics_text
from dcenode.node.store.database import open_database
from tests.benchmarks.harness import Comparison, Timing, timed
from tests.benchmarks.stored_jobs import KEPT_PER_THOUSAND, PACS, filled_folder

JOBS = 100_000
KEPT_JOBS = JOBS * KEPT_PER_THOUSAND // 1000
DCENODE = Path(sys.executable).with_name("dcenode")


def run(scratch):
    folder, config = filled_folder(scratch / "data", JOBS), scratch / "node.toml"
    config.write_text(f'data = "data"\ndestinations = ["{PACS}"]\n[retention]\ndays = 30\n')
    with closing(open_database(folder)) as database:
        scrape = timed(metrics_text, Settings(), database, folder)
        yield Timing("the metrics page", scrape)

    # An installed package has its byte code, which a checkout may lack. The warm-up writes it.
    variables = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(scratch / "byte-code"),
    }

    def process(*words):
        return timed(subprocess.run, words, check=True, capture_output=True, env=variables)

    def command(line, *more):
        return process(DCENODE, *line.split(), *more)

    def queue(line):
        return command(f"queue {line}", "--config", config)

    baseline = process(sys.executable, "-c", "import sqlalchemy.orm")
    for label, product in {
        "queue list --data": command("queue list --data", folder.root),
        "queue list --config": queue("list"),
        "queue --help": command("queue --help"),
        "queue list --help": command("queue list --help"),
        "--help": command("--help"),
    }.items():
        yield Comparison(label, baseline, product, ceiling=1.5)

    tenth = filled_folder(scratch / "tenth", JOBS // 10)
    for line in ("list", "stats"):
        sides = (command(f"queue {line} --data", one.root) for one in (tenth, folder))
        yield Comparison(f"queue {line}, 10 times the stored studies", *sides, ceiling=10)

    for line in (
        "list --json",
        "list --state sending",
        "list --accession A5",
        "list --until 900d",
        "list --sender NOBODY",
        "list --destination NOBODY",
        f"show {JOBS}",
        "stats",
        "watch --timeout 0",
        "audit",
        "audit --actor nobody",
        "audit --since 1d --json",
        "pause PACS",
        "resume",
        "retry --state sending",
        "resend 5",
        "purge --older-than 0s --dry-run",
    ):
        yield Timing(f"queue {line}", queue(line))

    numbers = count(1)

    def anew(line):
        return lambda: queue(line.format(next(numbers), jobs=JOBS, scratch=scratch))()

    yield Timing("queue cancel JOB", anew("cancel {}00"))
    yield Timing("queue reprocess JOB", anew("reprocess {}01"))
    yield Timing("queue export JOB --out", anew("export {jobs} --out {scratch}/{}"))
    once = {"warm_up": False, "max_repeats": 1}
    yield Timing("queue export --csv, all jobs", anew("export --csv {scratch}/{}.csv"), **once)
    yield Timing(
        f"queue purge, about {KEPT_JOBS} jobs", queue("purge --older-than 0s --yes"), **once
    )
    yield Timing("queue resend, all jobs", queue("resend --state done"), **once)
    yield Timing("queue stats, all jobs in the outbox", queue("stats"))
    yield Timing("queue cancel, all jobs", queue("cancel --state sending"), **once)
