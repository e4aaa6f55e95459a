"""`dcenode serve` as a process, between DCMTK's storescu and storescp."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from pynetdicom import AE, build_context

from dcenode.node.net.responses import KEEP_RESPONSES
from dcenode.node.store import admin
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import TINY
from dcenode.training.phantom.study import write_study

FEW_SLICES = replace(TINY, slices=8, spacing_mm=(6, 2, 2))  # each file costs three syncs

DCMTK_ENVIRONMENT = os.environ | {"TCP_NODELAY": "1"}


def end(process):
    process.kill()
    process.wait()


class Pacs:
    """storescp on a port that is reserved from the start, whether or not it is running."""

    def __init__(self, lab):
        self._lab = lab
        holder = lab.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        self.name = f"PACS@127.0.0.1:{self.port}"
        self.folder = lab.new_path("pacs")
        self.folder.mkdir()

    def start(self):
        # Unique file names, so that a report sent twice would show twice.
        command = [self._lab.tool("storescp"), "+uf", "-od", self.folder, str(self.port)]
        self._lab.cleanup.callback(end, subprocess.Popen(command, env=DCMTK_ENVIRONMENT))
        return self

    def files(self):
        return sorted(self.folder.iterdir(), key=lambda file: file.stat().st_mtime_ns)


class Node:
    def __init__(self, lab, options, data, wrapper):
        self._lab, self.data, self._output = lab, data, lab.new_path("log")
        dcenode = Path(sys.executable).with_name("dcenode")
        command = [*wrapper, dcenode, "serve", "--data", data, "--port", 0, *options]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(map(str, command), stdout=output, stderr=output)
        lab.cleanup.callback(end, self.process)
        self.port = self.logged(r"Listening on 127\.0\.0\.1:(\d+)")[1]

    @property
    def log(self):
        return self._output.read_text()

    @property
    def worker_pid(self):
        return int(re.findall(r'"worker ready" pid=(\d+)', self.log)[-1])

    def logged(self, pattern):
        return self._wait(lambda: re.search(pattern, self.log))

    def send(self, *arguments, succeeds=True):
        command = [self._lab.tool("storescu"), "-R", "+sd", "+r", "127.0.0.1", self.port]
        done = subprocess.run(
            [*command, *arguments], env=DCMTK_ENVIRONMENT, capture_output=True, timeout=300
        )
        said = (done.stdout + done.stderr).decode(errors="replace")
        assert (done.returncode == 0) == succeeds, said + self.log
        return said

    def send_with_pynetdicom(self, sop_class, syntax, *files, title="PYNETDICOM"):
        """For what storescu will not send. Gives the statuses."""
        contexts = [build_context(sop_class, syntax)]
        association = AE(title).associate(
            "127.0.0.1", int(self.port), contexts, evt_handlers=[KEEP_RESPONSES]
        )
        statuses = [association.send_c_store(file).Status for file in files]
        association.release()
        return statuses

    def job(self, name=1):
        folder = DataFolder(self.data)
        with closing(Database(folder.database)) as database:
            return admin.describe_job(database, folder, str(name))

    def job_when(self, state, name=1, reason=""):
        def reached():
            job = self.job(name)
            assert state == "failed" or job["state"] != "failed", job["reason"]
            return job["state"] == state and re.search(reason, job["reason"] or "") and job

        return self._wait(reached)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(120)
        assert "Traceback" not in self.log, self.log
        return status

    def _wait(self, condition):
        def while_alive():
            assert self.process.poll() is None, self.log
            return condition()

        return self._lab.wait_for(while_alive)


class Member(Node):
    """One role's process in a Cluster. It starts without waiting, and can be started again."""

    def __init__(self, cluster, role, options):
        self._lab, self._cluster, self.data = cluster.lab, cluster, cluster.folder.root
        self.port = self._lab.pacs().port  # reserved, so that a restart finds it free
        dcenode = Path(sys.executable).with_name("dcenode")
        common = ["--data", self.data, "--port", self.port, "--role", role]
        self._command = [str(one) for one in (dcenode, "serve", *common, *options)]
        self.port = str(self.port)
        self.start()

    def start(self):
        self._output = self._lab.new_path("log")
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                self._command, stdout=output, stderr=output, env=self._cluster.environment
            )
        self._lab.cleanup.callback(end, self.process)

    def ready(self):
        self.logged("Listening on|Ready to")
        return self

    def job(self, name=1):
        return admin.describe_job(self._cluster.database, self._cluster.folder, str(name))


class Cluster:
    """Processes that share a data folder, and SQLite in it or the PostgreSQL at a URL."""

    def __init__(self, lab, url, variables):
        self.lab, self.folder = lab, DataFolder(lab.new_path("data"))
        self.folder.root.mkdir(0o700)
        self.database = lab.cleanup.enter_context(closing(Database(url or self.folder.database)))
        self.environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
        self.environment |= {"DCENODE_DATABASE": url} if url else {}

    def start(self, role, *options):
        return Member(self, role, options)

    def rows(self, query):
        with self.database.read() as connection:
            return connection.execute(query).all()


class Lab:
    def __init__(self, root, cleanup, tool, wait_for):
        self._root, self._numbers = root, count()
        self.cleanup, self.tool, self.wait_for = cleanup, tool, wait_for

    def new_path(self, kind):
        return self._root / f"{kind}-{next(self._numbers)}"

    def pacs(self):
        return Pacs(self)

    def serve(self, *options, data=None, wrapper=()):
        return Node(self, options, data or self.new_path("data"), wrapper)

    def cluster(self, url=None, **variables):
        return Cluster(self, url, variables)

    def copy_of(self, study, number):
        """The files of the same study under other UIDs, far sooner than a new one is drawn."""
        folder = self.new_path("study")
        folder.mkdir()
        for index, path in enumerate(study.paths):
            renamed = re.sub(rb"(2\.25\.\d{20})\d{5}", b"\\g<1>%05d" % number, path.read_bytes())
            (folder / f"{index:03}.dcm").write_bytes(renamed)
        return sorted(folder.iterdir())

    def study(self, seed=1, **layout):
        return write_study(make_patient(seed, FEW_SLICES), self.new_path("study"), Layout(**layout))


def _lab(tmp_path_factory, tool, wait_for):
    with ExitStack() as cleanup:
        yield Lab(tmp_path_factory.mktemp("lab"), cleanup, tool, wait_for)


lab = pytest.fixture(_lab, name="lab")
shared_lab = pytest.fixture(_lab, name="shared_lab", scope="module")
