"""The node's parts in one process, on a real database, with a clock that tests move."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import count
from pathlib import Path

import pytest
from pydicom import dcmread

from dcenode.node.config.settings import Settings
from dcenode.node.net.objects import ReceivedObject
from dcenode.node.services.jobs import JobRunner
from dcenode.node.services.reception import Receiver
from dcenode.node.store import admin
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import TINY
from dcenode.training.phantom.study import write_study

FEW_SLICES = replace(TINY, slices=8, spacing_mm=(6, 2, 2))  # each file costs three syncs


@dataclass
class Clock:
    now: datetime = datetime(2030, 1, 1, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


@dataclass
class Parts:
    folder: DataFolder
    database: Database
    clock: Clock
    settings: Settings = field(default_factory=Settings)

    def configure(self, **settings):
        self.settings = Settings(data=self.folder.root, **settings)

    @property
    def receiver(self):
        return Receiver(self.database, self.folder, self.settings.limits, "a process")

    def begin_sending(self, *objects):
        """Takes paths or datasets, and gives the open association's intake."""
        return self.go_on_sending(self.receiver.open("PACS@127.0.0.1"), *objects)

    def go_on_sending(self, intake, *objects):
        for one in objects:
            if isinstance(one, Path):
                content = one.read_bytes()
            else:
                one.save_as(buffer := BytesIO())
                content = buffer.getvalue()
            start = 144 + int.from_bytes(content[140:144], "little")
            fragments = (content[at : at + 16384] for at in range(start, len(content), 16384))
            intake.store(ReceivedObject(content[:start], fragments))
        return intake

    def send(self, *objects):
        with closing(self.begin_sending()) as intake:
            self.go_on_sending(intake, *objects)

    def work(self, after_s=1, classifier=None):
        """Runs all that is due, and gives the first job."""
        self.clock.advance(seconds=after_s)
        runner = JobRunner(self.database, self.folder, self.settings, classifier)
        while runner.run_next():
            pass
        return self.job()

    def job(self, name="1"):
        return admin.describe_job(self.database, self.folder, name)

    def reports(self, name="1"):
        return [dcmread(result["report_file"]) for result in self.job(name)["results"]]

    def stored_files(self):
        return sorted((self.folder.root / "studies").glob("*/*"))


@pytest.fixture
def parts(tmp_path):
    folder, clock = DataFolder(tmp_path / "data"), Clock()
    folder.prepare()
    with closing(Database(folder.database, clock)) as database:
        yield Parts(folder, database, clock)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Writes a small phantom study in a layout, once."""
    root, numbers, written = tmp_path_factory.mktemp("studies"), count(), {}

    def write(seed=1, **options):
        key = (seed, Layout(**options))
        if key not in written:
            written[key] = write_study(
                make_patient(seed, FEW_SLICES), root / str(next(numbers)), key[1]
            )
        return written[key]

    return write
