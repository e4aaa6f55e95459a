"""Receiving from DCMTK's storescu, until the study is on disk and indexed, against Orthanc.

Both sync as they do by default, and get TCP_NODELAY and PDUs of 128 kB unless a label says "stock".
Each run has a new server, which has first been sent a few other images.
The node runs whole, with its worker. The clock stops when every storescu has ended; each index must
by then hold every object. Orthanc listens on every interface, so all of it runs in a network
namespace, which needs root.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import requests
import sqlalchemy as sa

from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder, sync_folder
from dcenode.node.store.schema import instances
from tests.benchmarks import inputs
from tests.benchmarks.harness import Comparison, Figure, NotRun, Timing
from tests.benchmarks.peers import (
    DCMTK,
    SCRIPTS,
    STOCK_DCMTK,
    lacking,
    peak_mb,
    with_new_uids,
)
from tests.benchmarks.stored_jobs import filled_folder
from tests.own_network import loopback_only

SPEEDUP = 2
PDU_BYTES = 131072
NODE_PORT, ORTHANC_PORT = 11112, 4242
TIMEOUT_S = 300
STORED_STUDIES = 10_000
TUNED, STOCK = (["--max-send-pdu", str(PDU_BYTES)], DCMTK), ([], STOCK_DCMTK)


def run(scratch):
    if missing := lacking("Orthanc", "storescu", "ip") + ["root"] * bool(os.geteuid()):
        yield NotRun("Orthanc", f"it needs {', '.join(missing)}")
        return
    warming = with_new_uids(inputs.study("odd").image_paths[:10], scratch / "warming")
    receive = partial(timed_receipt, scratch, warming)
    paper, modern = (inputs.study(shape).image_paths for shape in ("paper", "modern"))
    loads = {
        "paper, 1 sender": [paper],
        "paper, over 4 senders": [paper[start::4] for start in range(4)],
        "4 paper studies, 4 senders": [with_new_uids(paper, scratch / str(n)) for n in range(4)],
        "modern, 1 sender": [modern],
        "modern, over 4 senders": [modern[start::4] for start in range(4)],
        "odd, 1 sender": [inputs.study("odd").paths],
        "enhanced, 1 sender": [inputs.study("enhanced").paths],
    }
    if real := inputs.real_study():
        loads["I-SPY1, 1 sender"] = [real.paths]
    else:
        yield NotRun("I-SPY1", inputs.NO_DATA)
    peaks_mb = []
    ours = partial(node, peaks_mb=peaks_mb)
    with loopback_only():
        for label, load in loads.items():
            sides = (partial(receive, server, load) for server in (orthanc, ours))
            yield Comparison(label, *sides, SPEEDUP, warm_up=False)
            yield Timing(
                f"{label}: the disk alone", partial(disk_alone, scratch, load), warm_up=False
            )
        sides = (partial(receive, server, [modern[:100]], STOCK) for server in (orthanc, ours))
        yield Comparison("100 modern images, stock storescu", *sides, warm_up=False)
        yield from growth(scratch, paper, receive, ours)
    yield Figure("peak memory of the receiver, least of all runs", min(peaks_mb), "MB")
    yield Figure("peak memory of the receiver, most of all runs", max(peaks_mb), "MB", at_most=200)


def growth(scratch, paper, receive, ours):
    long_study = [
        path
        for number in range(10)
        for path in with_new_uids(paper, scratch / f"tenth-{number}", keep=["StudyInstanceUID"])
    ]

    def among(studies):
        folder = filled_folder(scratch / f"stored-{studies}", studies)
        return partial(receive, partial(ours, stored=folder.root), [paper])

    usual, long = (partial(receive, ours, [paths]) for paths in (paper, long_study))
    yield Comparison("10 times the instances", usual, long, ceiling=10, warm_up=False)
    few, many = among(STORED_STUDIES), among(10 * STORED_STUDIES)
    yield Comparison("10 times the stored studies", few, many, ceiling=10, warm_up=False)


def timed_receipt(scratch, warming, server, load, settings=TUNED):
    """Nothing is deleted between runs, which would slow the file system for the next."""
    with server(Path(tempfile.mkdtemp(dir=scratch))) as (port, count):
        before = count()
        send(port, [warming])
        os.sync()
        start = time.perf_counter()
        send(port, load, settings)
        seconds = time.perf_counter() - start
        assert count() == before + len(warming) + sum(map(len, load))
        return seconds


def disk_alone(scratch, load):
    """Writes and syncs each file and its folder, a thread for each sender, and nothing else."""
    folder = Path(tempfile.mkdtemp(dir=scratch))

    def write(sender, contents):
        for number, content in enumerate(contents):
            with (folder / f"{sender}-{number}").open("wb", buffering=0) as file:
                file.write(content)
                os.fsync(file)
            sync_folder(folder)

    contents = [[path.read_bytes() for path in paths] for paths in load]
    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(len(load)) as threads:
        list(threads.map(write, range(len(load)), contents))
    return time.perf_counter() - start


def send(port, load, settings=TUNED):
    options, variables = settings
    command = ["storescu", "-R", *options, "127.0.0.1", str(port)]
    senders = [subprocess.Popen([*command, *paths], env=variables) for paths in load]
    assert not any([sender.wait() for sender in senders])  # noqa: C419 - waits for all


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), env=DCMTK, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def node(folder, peaks_mb, stored=None):
    def count():
        with closing(Database(DataFolder(folder).database)) as database, database.read() as view:
            return view.scalar(sa.select(sa.func.count()).select_from(instances))

    if stored:
        shutil.copytree(stored, folder, dirs_exist_ok=True)
    command = [SCRIPTS / "dcenode", "serve", "--data", folder, "--port", NODE_PORT]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline().startswith(b"Listening")
        yield NODE_PORT, count
        peaks_mb.append(peak_mb(process.pid))


@contextmanager
def orthanc(folder):
    def count():
        with requests.Session() as http, suppress(requests.ConnectionError):
            http.trust_env = False
            return http.get("http://127.0.0.1:8042/statistics").json()["CountInstances"]

    config = dict.fromkeys(["StorageDirectory", "IndexDirectory"], str(folder))
    (folder / "orthanc.json").write_text(json.dumps(config | {"MaximumPduLength": PDU_BYTES}))
    with running(["Orthanc", f"--logfile={folder}/log", folder / "orthanc.json"]):
        deadline = time.monotonic() + TIMEOUT_S
        while count() is None:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield ORTHANC_PORT, count
