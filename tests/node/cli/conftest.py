"""A queue of hand-made rows on each database, and the command in this process."""

import json
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

import pytest
from click.testing import CliRunner

from dcenode.models.errors import InputError
from dcenode.node.cli.main import dcenode
from dcenode.node.store import schema
from dcenode.node.store.database import Database, open_database
from dcenode.node.store.folder import DataFolder, instance_file, output_file

PACS = "PACS@127.0.0.1:104"
LESION = {
    "name": "Lesion",
    "side": "left",
    "volume_mm3": 1500,
    "curve_type": "washout",
    "delayed_change_percent": -12.5,
    "prediction": None,
    "probability": None,
    "withheld": None,
}


@dataclass
class Site:
    folder: DataFolder
    url: str | None
    database: Database

    @property
    def config(self):
        return self.folder.root.with_name("node.toml")

    def configure(self, text=""):
        database = f'database = "{self.url}"' if self.url else ""
        self.config.write_text(f'data = "{self.folder.root.name}"\n{database}\n{text}')

    def run(self, *arguments, status=0, **options):
        """A refusal comes back as the line that the command's entry would print."""
        arguments = [*map(str, arguments), "--config", str(self.config)]
        done = CliRunner().invoke(dcenode, arguments, **options)
        if not isinstance(done.exception, InputError | SystemExit | None):
            raise done.exception
        assert done.exit_code == status, (done.output, done.exception)
        return str(done.exception) if isinstance(done.exception, InputError) else done

    def queue(self, *arguments, **options):
        return self.run("queue", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.queue(*arguments, "--json", **options).stdout)

    def ids(self, *filters):
        return [job["id"] for job in self.json("list", *filters)["jobs"]]

    def states(self):
        return [job["state"] for job in self.json("list")["jobs"]]

    def add(self, table, **row):
        with self.database.write() as transaction:
            return transaction.connection.execute(table.insert(), row).inserted_primary_key[0]

    def job(self, state="done", days_ago=0, sender="MR1@10.0.0.1", findings=None, **columns):
        """With one image; if it is `done` or `sending`, also with a report and a key image."""
        at = self.database.clock() - timedelta(days=days_ago, seconds=10)
        number = len(list(self.folder.root.glob("studies/*"))) + 1
        row = {
            "study_uid": f"1.2.{number}",
            "patient_id": f"P{number}",
            "accession": f"A{number}",
            "state": "done" if state == "sending" else state,
            "failures": 0,
            **dict.fromkeys(("created_at", "updated_at", "last_arrival_at"), at),
        } | columns
        job_id = self.add(schema.jobs, **row)
        self.add(
            schema.instances,
            job_id=job_id,
            **dict.fromkeys(("uid", "sop_class", "series_uid", "sha256"), "1.3"),
            kind="image",
            file=self._file(instance_file(row["study_uid"], "0" * 64)),
            size_bytes=1000,
            sender=sender,
            received_at=at,
            summary_version=1,
            summary='{"series_number": 7, "series_description": "dynamic T1"}',
        )
        if state in ("done", "sending"):
            self.result(job_id, 1, at + timedelta(seconds=2), state == "done", findings)
        return job_id

    def result(self, job_id, revision, at, is_sent, findings=None):
        result_id = self.add(
            schema.results,
            job_id=job_id,
            revision=revision,
            fingerprint="",
            created_at=at,
            findings=findings or {"lesions": [LESION], "not_assessed": []},
        )
        progress = {"state": "pending", "due_at": at, "problem": "cannot connect"}
        if is_sent:
            progress = {"state": "sent", "sent_at": at}
            self.add(schema.events, job_id=job_id, at=at + timedelta(seconds=1), kind="sent")
        for kind in ("report", "key-image"):
            file = self._file(output_file(job_id, revision, kind, 1))
            output = self.add(schema.outputs, result_id=result_id, kind=kind, uid=file, file=file)
            route = {"job_id": job_id, "output_id": output, "destination": PACS}
            self.add(schema.deliveries, failures=0, **route, **progress)

    def deliveries(self, job_id):
        return [
            (result["revision"], one["kind"], one["destination"].partition("@")[0], one["state"])
            for result in self.json("show", job_id)["results"]
            for one in result["deliveries"]
        ]

    def _file(self, name):
        path = self.folder.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1000))
        return name


def _site(tmp_path, url):
    folder = DataFolder(tmp_path / "data")
    folder.root.mkdir(0o700)
    with closing(open_database(folder, url)) as database:
        site = Site(folder, url, database)
        site.configure()
        yield site


@pytest.fixture(scope="session")
def shared_url(postgresql):
    return postgresql()


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    url = request.getfixturevalue("shared_url") if request.param == "postgresql" else None
    if url:  # far quicker than a new database
        with closing(Database(url)) as database, database.write() as transaction:
            tables = ", ".join(schema.metadata.tables)
            transaction.connection.exec_driver_sql(f"TRUNCATE {tables} RESTART IDENTITY")
    yield from _site(tmp_path, url)


@pytest.fixture
def sqlite_site(tmp_path):
    yield from _site(tmp_path, None)


@pytest.fixture
def at_a_terminal(monkeypatch):
    with CliRunner().isolation():
        stream = type(sys.stdin)
    monkeypatch.setattr(stream, "isatty", lambda self: self.name != "<stderr>", raising=False)
