"""The three roles as separate processes on PostgreSQL. One machine stands in for the hosts."""

import os
import signal
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydicom import dcmread

from dcenode.node.store.schema import deliveries, duties, processes


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def site(shared_lab, postgresql):
    """It logs in with a password."""
    postgresql.execute("CREATE USER site PASSWORD 'hunter2'")
    url = postgresql.url(postgresql("OWNER site").rpartition("/")[2], "site:hunter2")
    site = shared_lab.cluster(url, DCENODE_TIMEOUTS__PROCESS_S="4")
    site.pacs = shared_lab.pacs().start()
    site.receiver, site.worker, *site.senders = site.members = [
        site.start(role, "--destination", site.pacs.name)
        for role in ("receive", "work", "deliver", "deliver")
    ]
    for member in site.members:
        member.ready()
    return site


def report(site, seed):
    study = site.lab.study(seed)
    site.receiver.send(study.folder)
    (result,) = site.receiver.job_when("done", study.study_uid)["results"]
    arrived = [dcmread(file) for file in site.pacs.files()]
    return result, [
        one.SOPInstanceUID for one in arrived if one.StudyInstanceUID == study.study_uid
    ]


def sender_on_duty(site):
    holder = sa.select(processes.c.pid).join(duties, duties.c.process == processes.c.id)
    ((pid,),) = site.rows(holder.where(duties.c.name == f"send to {site.pacs.name}"))
    return pid


def test_each_result_arrives_once_and_the_password_shows_nowhere(site):
    result, arrived = report(site, seed=1)
    assert arrived == [one["uid"] for one in result["objects"]]
    assert (
        "Ready to work. Data is in" in site.worker.log
        and "Ready to deliver." in site.senders[0].log
    )
    assert "hunter2" not in Path(f"/proc/{site.worker.worker_pid}/cmdline").read_text()
    assert not any("hunter2" in member.log for member in site.members)
    assert not site.folder.database.exists()


def test_a_frozen_senders_destination_is_taken_over(site, wait_for):
    report(site, seed=1)
    with frozen(first := sender_on_duty(site)):
        _, arrived = report(site, seed=2)
        assert arrived and sender_on_duty(site) != first


def test_the_processes_outlast_a_restart_of_the_server(site, postgresql, wait_for):
    postgresql.stop()
    try:
        study = site.lab.study(seed=3)
        site.receiver.send(study.paths[0], succeeds=False)
        for member in site.members:
            member.logged("cannot show life")
    finally:
        postgresql.start()
    result, arrived = report(site, seed=3)
    assert set(arrived) == {one["uid"] for one in result["objects"]}
    assert not any("Traceback" in member.log or "hunter2" in member.log for member in site.members)


def test_a_host_without_the_shared_storage_is_refused(site, dcenode, tmp_path):
    options = ("--role", "work", "--data", tmp_path / "unmounted")
    done = dcenode("serve", *options, status=1, env=site.environment)
    assert "is the shared storage mounted there?" in done.stderr and "hunter2" not in done.stderr
    assert not (tmp_path / "unmounted").exists()


def test_a_password_on_the_command_line_is_refused(dcenode, postgresql, tmp_path):
    url = postgresql.url("postgres", "site:hunter2")
    done = dcenode("serve", "--data", tmp_path, "--database", url, status=2)
    assert "DCENODE_DATABASE" in done.stderr and "hunter2" not in done.stderr


def test_a_sender_with_other_settings_redirects_nothing_and_leaves_cleanly(site, wait_for):
    elsewhere = site.lab.pacs()
    report(site, seed=1)
    with site.database.write() as transaction:  # as if the PACS had been away
        later = transaction.now.replace(year=2100, day=1)
        owed = deliveries.update().where(deliveries.c.id == 1)
        transaction.connection.execute(owed.values(state="pending", due_at=later))
    before = site.rows(deliveries.select().order_by(deliveries.c.id))

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")  # the kernel picks an abstract name
        manager.settimeout(120)
        site.environment["NOTIFY_SOCKET"] = "@" + manager.getsockname()[1:].decode()
        stranger = site.start("deliver", "--destination", elsewhere.name)
        del site.environment["NOTIFY_SOCKET"]
        assert manager.recv(100) == b"READY=1"
        is_listed = processes.select().where(processes.c.pid == stranger.process.pid)
        assert site.rows(is_listed)
        assert stranger.stop() == 0 and manager.recv(100) == b"STOPPING=1"
    assert not site.rows(is_listed)
    assert site.rows(deliveries.select().order_by(deliveries.c.id)) == before
    with site.database.write() as transaction:
        transaction.connection.execute(owed.values(state="sent", due_at=None))
