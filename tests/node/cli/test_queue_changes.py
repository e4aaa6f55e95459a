import csv
import fcntl
import os
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command

from dcenode.node.store import leases, lookup, schema
from dcenode.node.store.migrations.upgrade import alembic_config

BOTH = 'destinations = ["PACS@127.0.0.1:104", {address = "NEW@127.0.0.1:5", objects = ["report"]}]'


def files(site):
    return sorted(path.parts[-3] for path in site.folder.root.glob("*/*/*.dcm"))


def test_a_filter_changes_many_jobs_and_passes_over_the_rest(site, monkeypatch):
    monkeypatch.setattr(lookup, "_BATCH_JOBS", 2)
    for state in ("failed", "done", "failed", "expired", "failed"):
        site.job(state)
    site.queue("retry", status=2)
    done = site.json("retry", "--state", "failed", "--state", "done")
    assert [[job["id"] for job in done[key]] for key in ("jobs", "skipped")] == [[1, 3, 5], [2]]
    assert site.states() == ["waiting", "done", "waiting", "expired", "waiting"]
    assert "0 jobs changed" in site.queue("retry", "--state", "failed").stdout
    assert "nothing to retry" in site.queue("retry", 2, 4, status=1).stderr
    assert site.json("reprocess", 2).items() >= {"id": 2, "state": "waiting"}.items()
    assert "no result yet" in site.queue("reprocess", 1, status=1)


def test_a_lookup_that_is_ambiguous_or_fails_changes_nothing(site):
    site.job("waiting", accession="77")
    site.job("waiting", accession="77")
    for change in ("cancel", "retry", "reprocess", "resend", "purge"):
        refusal = site.queue(change, "--accession", 77, status=1)
        assert "job 1 (waiting" in refusal and "job 2 (waiting" in refusal and "--all" in refusal
    assert "No job has" in site.queue("cancel", 1, 99, status=1)
    assert site.states() == ["waiting"] * 2
    site.queue("cancel", "--accession", 77, "--all")
    assert site.states() == ["cancelled"] * 2


def test_a_worker_cannot_finish_a_cancelled_job(site):
    site.job("waiting", due_at=site.database.clock())
    lease = leases.claim(site.database, timedelta(minutes=5))
    assert leases.start(site.database, lease)
    site.queue("cancel", 1)
    with pytest.raises(leases.LeaseLostError), leases.holding(site.database, lease):
        pass
    assert leases.claim(site.database, timedelta(minutes=5)) is None
    assert "nothing to cancel" in site.queue("cancel", 1, status=1)
    site.queue("retry", 1)
    assert leases.claim(site.database, timedelta(minutes=5)).job_id == 1


def test_retry_undoes_only_the_latest_cancel(site):
    site.job("sending")
    site.queue("cancel", 1)
    assert "report to PACS@127.0.0.1:104: cancelled" in site.queue("show", 1).stdout
    assert "retry" in site.queue("resend", 1, status=1)
    with site.database.write() as transaction:  # as a new ROI would
        transaction.connection.execute(schema.jobs.update().values(state="done"))
    site.result(1, 2, site.database.clock(), is_sent=False)
    site.queue("retry", 1)
    site.queue("cancel", 1)
    assert {one[-1] for one in site.deliveries(1)} == {"cancelled"}
    site.queue("retry", 1)
    assert {(one[0], one[-1]) for one in site.deliveries(1)} == {(1, "cancelled"), (2, "pending")}


def test_resend_owes_the_newest_objects_that_are_still_there(site):
    for _ in range(3):
        site.job(days_ago=5)
    site.result(1, 2, site.database.clock(), is_sent=True)
    site.queue("resend", 1)
    assert [one[-1] for one in site.deliveries(1)] == ["sent", "sent", "pending", "pending"]
    refusal = site.queue("resend", 2, "--to", "https://me:s3cret@new.example/", status=1)
    assert "PACS@127.0.0.1:104" in refusal and "s3cret" not in refusal

    site.configure(BOTH)
    site.queue("resend", 2, "--to", "NEW")
    assert site.deliveries(2)[1:] == [
        (1, "key-image", "PACS", "sent"),
        (1, "report", "NEW", "pending"),
    ]
    site.queue("purge", 3, "--yes")
    site.queue("resend", 3)
    owed = {one[1:3] for one in site.deliveries(3) if one[-1] == "pending"}
    assert owed == {("report", "PACS"), ("report", "NEW")}
    assert all(box["waited_s"] < 3600 for box in site.json("stats")["outbox"])


def test_pause_and_resume(site):
    def paused(*arguments):
        return [pause["name"] for pause in site.json(*arguments)["pauses"]]

    site.configure(BOTH.replace("PACS@127.0.0.1:104", "http://me:s3cret@127.0.0.1/web"))
    assert paused("pause") == paused("pause") == paused("list") == ["deliver", "work"]
    assert "receive, work, deliver, NEW@" in site.queue("pause", "wrok", status=1)
    assert paused("resume", "work") == ["deliver"]
    assert set(paused("pause", "NEW", "http://me:s3cret@127.0.0.1/web/")) == {
        "deliver",
        "NEW@127.0.0.1:5",
        "http://127.0.0.1/web",
    }
    assert len(paused("resume", "NEW")) == 2
    assert site.queue("resume").stdout == "Nothing is paused.\n"
    assert len(site.json("audit")["events"]) == 8


def test_purge_takes_what_a_dry_run_said(site):
    for state, days_ago in (("done", 40), ("done", 1), ("sending", 40), ("failed", 40)):
        site.job(state, days_ago)
    before = files(site)
    (planned,) = site.json("purge", "--older-than", "30d", "--dry-run")["jobs"]
    assert "--yes" in site.queue("purge", "--older-than", "30d", status=1, input="y\n")
    assert "undelivered" in site.queue("purge", 3, "--yes", status=1)
    site.queue("purge", "--older-than", "30d", "--everything", "--yes", status=2)
    assert files(site) == before
    (purged,) = site.json("purge", "--older-than", "30d", "--yes")["jobs"]
    for job in (planned, purged):
        assert (job["id"], job["objects"], job["size_bytes"]) == (1, 2, 2000)
    assert len(files(site)) == len(before) - 2
    page = site.queue("show", 1).stdout
    assert "Purged series" in page and "Key-image  purged" in page and "washout" in page
    assert site.json("reprocess", "--until", "30d", "--state", "done")["jobs"] == []

    site.queue("purge", "--patient", "P1", "--everything", "--yes")
    assert site.json("show", 1)["results"] == [] and len(files(site)) == len(before) - 3
    trail = site.json("audit", 1, "--kind", "purged", "--kind", "erased")["events"]
    assert [bool(event["actor"]) for event in trail] == [True, True]
    assert "erased, purged" in site.queue("audit", "--kind", "purge").stderr


def test_purge_asks_first(sqlite_site, at_a_terminal):
    sqlite_site.job()
    assert "for good?" in sqlite_site.queue("purge", 1, input="\n", status=1).stderr
    assert "studies" in files(sqlite_site)
    sqlite_site.queue("purge", 1, input="y\n")
    assert "studies" not in files(sqlite_site)


@pytest.mark.parametrize("known_by", ["config", "history"])
def test_purge_does_not_quietly_skip_storage_commitment(site, known_by):
    site.job()
    if known_by == "config":
        site.configure('[retention]\ndays = 30\ncommitment = "PACS@127.0.0.1:104"')
    else:
        other = site.job()
        for kind in ("committed", "purged"):
            site.add(schema.events, job_id=other, at=site.database.clock(), kind=kind)
    assert "--without-commitment" in site.queue("purge", 1, "--yes", status=1)
    site.queue("purge", 1, "--yes", "--without-commitment")
    assert [event["kind"] for event in site.json("show", 1)["events"]][-2:] == ["purged", "waived"]


def test_findings_as_a_sheet_whose_text_is_inert(site, tmp_path):
    names = ["=1+1", " @SUM(A1)", "a;-2", "\t+x\r\n=y", "left-outer"]
    refused = [{"name": name, "reason": "no dynamic"} for name in names]
    site.job(patient_id="secret")
    site.job(findings={"lesions": [], "not_assessed": refused})
    site.job("waiting")
    site.job("sending")
    site.result(1, 2, site.database.clock(), is_sent=True)
    sheet = tmp_path / "findings.csv"
    assert site.json("export", "--csv", sheet)["jobs"] == 3
    text = sheet.read_text(encoding="utf-8-sig")
    first, *rest, _ = csv.DictReader(text.splitlines())
    assert (first["revision"], first["delayed_change_percent"]) == ("2", "-12.5")
    assert [row["name"] for row in rest] == ["'=1+1", "' @SUM(A1)", "a;'-2", "' +x  =y", names[-1]]
    assert {(row["not_assessed"], row["prediction"]) for row in rest} == {("no dynamic", "")}
    assert "secret" not in text and sheet.stat().st_mode & 0o077 == 0
    assert site.json("audit", "--kind", "exported")["events"][0]["detail"].endswith("jobs 1-2, 4")

    assert "File exists" in site.queue("export", "--csv", sheet, status=1)
    site.queue("export", 1, "--csv", tmp_path / "named.csv", "--identifiers")
    assert "secret" in (tmp_path / "named.csv").read_text()


def test_an_export_is_whole_or_absent(sqlite_site, tmp_path):
    sqlite_site.job()
    assert "not an empty folder" in sqlite_site.queue("export", 1, "--out", tmp_path, status=1)
    next(sqlite_site.folder.root.glob("results/1/*key*")).unlink()
    assert "Job 1 has lost" in sqlite_site.queue(
        "export", 1, "--out", tmp_path / "exports/one", status=1
    )
    assert not list((tmp_path / "exports").iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_nothing_that_the_node_cannot_open(sqlite_site):
    site, nobody = sqlite_site, 65534
    site.job("failed")
    site.database.close()
    for path in (site.folder.root, *site.folder.root.rglob("*")):
        os.chown(path, nobody, nobody)
    site.queue("list")
    with site.database.read() as reader:  # so that the journal files outlast the commands
        reader.execute(schema.jobs.select())
        site.queue("retry", 1)
        site.queue("cancel", 1)
        site.queue("purge", 1, "--yes")
        owners = {path.name: path.stat().st_uid for path in site.folder.root.rglob("*")}
    assert "queue.sqlite-wal" in owners and set(owners.values()) == {nobody}


def test_a_database_is_not_upgraded_under_an_older_node(sqlite_site, dcenode):
    site = sqlite_site
    site.database.close()
    site.folder.database.unlink()
    engine, config = sa.create_engine(f"sqlite:///{site.folder.database}"), alembic_config()
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
    engine.dispose()

    def revision():
        with closing(sqlite3.connect(site.folder.database)) as connection:
            return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]

    with (site.folder.root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "older release" in site.queue("list", status=1)
        serving = dcenode("serve", "--data", site.folder.root, "--role", "work", status=1)
        assert "older release" in serving.stderr
    site.configure("port = 0")
    assert "at revision 0001" in site.run("doctor").stdout
    assert revision() == "0001"
    assert site.ids() == [] and revision() == schema.REVISION
