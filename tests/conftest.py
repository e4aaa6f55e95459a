import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psycopg
import pydicom
import pytest
from hypothesis import settings

from dcenode.node.config.selection import Selection
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.loading import load_lesions
from dcenode.node.dicom.survey import survey_study

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SCRIPTS = Path(sys.executable).parent


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Only GPU tests may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    """Unpacks an archive of public data, once, and gives its folder."""
    archives = os.environ.get("DCENODE_TEST_DATA")
    if not archives:
        pytest.skip("DCENODE_TEST_DATA is not set")
    cache = pytestconfig.cache.mkdir("real-data")

    def unpack(name):
        if not (cache / name).exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                with tarfile.open(Path(archives, f"{name}.tar.xz")) as archive:
                    archive.extractall(scratch, filter="data")
                # Another test process may have finished first.
                if not (cache / name).exists():
                    Path(scratch, name).rename(cache / name)
        return cache / name

    return unpack


@pytest.fixture(scope="session")
def tool():
    """Finds a system program. pynetdicom's scripts would otherwise hide DCMTK's of that name."""
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != SCRIPTS)
    return lambda name: shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def dcenode():
    """Runs the installed command, and checks its exit status and that it shows no traceback."""

    def run(*arguments, status=0, **options):
        command = [SCRIPTS / "dcenode", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def wait_for():
    """Waits until a function gives a true value, and returns that value."""

    def wait(condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
            time.sleep(0.05)
        return value

    return wait


@pytest.fixture(scope="session")
def survey():
    """Surveys the one study in some files or folders."""

    def run(*paths, **selection):
        (study,) = scan(paths).studies
        return survey_study(study, Selection(**selection))

    return run


@pytest.fixture(scope="session")
def load(survey):
    """Gives each lesion of the one study in some files or folders, or why it is not assessed."""
    return lambda *paths, **selection: load_lesions(survey(*paths, **selection))


@pytest.fixture(scope="session")
def edit():
    """Rewrites DICOM files with a function or new attributes; None deletes an attribute."""

    def run(paths, change=None, **attributes):
        for path in paths:
            dataset = pydicom.dcmread(path)
            with pydicom.config.disable_value_validation():
                for keyword, value in attributes.items():
                    dataset.pop(keyword, None)
                    if value is not None:
                        setattr(dataset, keyword, value)
                if change:
                    change(dataset)
                dataset.save_as(path)

    return run


class Postgresql:
    """Debian's server on a Unix socket of its own. Call it for a fresh database's URL.

    The user `dcenode` needs no password; any other user does.
    """

    def __init__(self, programs, root, wait_for):
        self._programs, self._root, self._wait_for = programs, root, wait_for
        self._numbers = count()
        self._as_user = {"cwd": root}
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(root, "postgres", "postgres")
            self._as_user |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        command = [programs / "initdb", "-N", "-U", "dcenode", "-E", "UTF8", "--no-locale", "data"]
        subprocess.run(command, check=True, capture_output=True, **self._as_user)
        rules = "local all dcenode trust\nlocal all all scram-sha-256\n"
        (root / "data/pg_hba.conf").write_text(rules)

    def __call__(self, options=""):
        name = f"queue_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def url(self, name, login="dcenode"):
        return f"postgresql://{login}@{quote(str(self._root), safe='')}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-k", self._root, "-h", ""]
        with (self._root / "log").open("a") as log:
            self._server = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)

        def is_ready():
            assert self._server.poll() is None, (self._root / "log").read_text()
            return psycopg.pq.PGconn.ping(self.url("postgres").encode()) == psycopg.pq.Ping.OK

        self._wait_for(is_ready)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast, clean stop; SIGQUIT is as good as a crash."""
        self._server.send_signal(how)
        self._server.wait(120)


@pytest.fixture(scope="session")
def postgresql(wait_for):
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not servers:
        pytest.skip("postgresql is not installed")
    # pytest's own folders are closed to other users, and too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="dcenode-postgresql-") as root:
        server = Postgresql(servers[-1].parent, Path(root), wait_for)
        server.start()
        yield server
        server.stop(signal.SIGQUIT)
