"""Kills the receiver, the worker and the sender at random moments while studies flow.

DCENODE_TEST_KILLS sets the number of kills on each database; `pytest -s` shows where they landed.
"""

import os
import queue
import random
import re
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydicom import dcmread

from dcenode.node.store.schema import deliveries, instances, jobs, outputs, results

KILLS = int(os.environ.get("DCENODE_TEST_KILLS", 4))
# The longest pause between seeing each at work and killing it: about its time for one study.
VICTIMS = {"receiver": 0.06, "worker": 0.25, "worker's node": 0.25, "sender": 0.03}
IS_LEASED = jobs.c.lease.is_not(None)
IS_OWED = deliveries.c.state == "pending"


class Scanner:
    """Sends with storescu until each file is acknowledged, and never sends it after that."""

    def __init__(self, lab, port):
        self._command = [lab.tool("storescu"), "-v", "-R", "127.0.0.1", port]
        self.studies, self.acknowledged = queue.Queue(), []
        self.is_sending, self.is_off, self.cut_off = False, False, 0

    def run(self):
        while files := self.studies.get():
            while files and not self.is_off:
                self._send(files)
            self.studies.task_done()

    def _send(self, files):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = os.environ | {"TCP_NODELAY": "1"}
        with subprocess.Popen([*self._command, *files], env=environment, **pipes) as storescu:
            for line in storescu.stdout:
                if sending := re.search("Sending file: (.*)", line):
                    file, self.is_sending = Path(sending[1]), True
                elif "Received Store Response (Success)" in line:
                    files.remove(file)
                    self.acknowledged.append(file)
        self.cut_off += bool(files and self.is_sending)
        self.is_sending = False
        time.sleep(0.2 if files else 0)  # while the receiver starts again


def data_set(path):
    content = path.read_bytes()
    return content[144 + int.from_bytes(content[140:144], "little") :]


class Storm:
    def __init__(self, lab, url):
        self.lab, self.random, self.pacs = lab, random.Random(7), lab.pacs().start()
        # Bad luck must not set a sound study aside, as three kills in a row would.
        self.cluster = lab.cluster(url, DCENODE_JOBS__TRIES="1000")
        self.members = {
            role: self.cluster.start(role, "--destination", self.pacs.name)
            for role in ("receive", "work", "deliver")
        }
        self.scanner = Scanner(lab, self.members["receive"].port)
        self.template, self.studies, self.landed = lab.study(), 0, Counter()

    def add_study(self):
        self.studies += 1
        files = self.lab.copy_of(self.template, self.studies)
        self.scanner.studies.put(self.random.sample(files, len(files)))

    def count(self, table, condition):
        query = sa.select(sa.func.count()).select_from(table).where(condition)
        return self.cluster.rows(query)[0][0]

    def is_quiet(self):
        return not (
            self.scanner.studies.unfinished_tasks
            or self.count(jobs, jobs.c.state == "done") < self.studies
            or self.count(deliveries, IS_OWED)
        )

    def is_busy(self, role):
        if role == "receive":
            return self.scanner.is_sending
        return self.count(*((jobs, IS_LEASED) if role == "work" else (deliveries, IS_OWED)))

    def strike(self, victim):
        role = {"receiver": "receive", "sender": "deliver"}.get(victim, "work")
        member = self.members[role].ready()
        self.add_study()
        deadline = time.monotonic() + 120
        while not self.is_busy(role):
            assert time.monotonic() < deadline, member.log
            if self.is_quiet():
                self.add_study()
            time.sleep(0.003)
        time.sleep(self.random.uniform(0, VICTIMS[victim]))

        # Frozen first, to see what it was doing before another process takes that over.
        pid = member.worker_pid if victim == "worker" else member.process.pid
        cut_off, readies = self.scanner.cut_off, member.log.count("worker ready")
        os.kill(pid, signal.SIGSTOP)
        was_busy = self.is_busy(role)
        os.kill(pid, signal.SIGKILL)
        if victim == "worker":
            self.lab.wait_for(lambda: member.log.count("worker ready") > readies)
        else:
            member.process.wait()
            if victim == "receiver":
                self.lab.wait_for(lambda: not self.scanner.is_sending)
                was_busy = self.scanner.cut_off > cut_off
            member.start()
        self.landed[victim] += bool(was_busy)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_kills_lose_nothing_and_double_no_result(lab, request, wait_for, database):
    storm = Storm(lab, request.getfixturevalue(database)() if database == "postgresql" else None)
    victims = (list(VICTIMS) * KILLS)[:KILLS]
    storm.random.shuffle(victims)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(storm.scanner.run)
        try:
            for victim in victims:
                storm.strike(victim)
            wait_for(storm.is_quiet)
        finally:
            storm.scanner.is_off = True
            storm.scanner.studies.put(None)
        sending.result()
    for member in storm.members.values():
        assert member.ready().stop() == 0

    rows, root = storm.cluster.rows, storm.cluster.folder.root
    stored = dict(rows(sa.select(instances.c.uid, instances.c.file)))
    assert len(stored) == len(storm.scanner.acknowledged)
    assert len(stored) == storm.studies * len(storm.template.paths)
    for file in storm.scanner.acknowledged:
        assert data_set(root / stored[dcmread(file).SOPInstanceUID]) == data_set(file)

    made = rows(sa.select(results.c.revision, results.c.findings))
    assert [(revision, len(found["lesions"])) for revision, found in made] == [
        (1, 1)
    ] * storm.studies
    arrivals = [dcmread(file) for file in storm.pacs.files()]
    at_pacs = {(one.StudyInstanceUID, one.Modality == "SR", one.SOPInstanceUID) for one in arrivals}
    kept = sa.select(jobs.c.study_uid, outputs.c.kind == "report", outputs.c.uid)
    assert at_pacs == set(map(tuple, rows(kept.select_from(outputs.join(results).join(jobs)))))
    # Every study has the same objects: one report, and its key images once.
    objects = Counter((study, is_report) for study, is_report, _ in at_pacs)
    assert len(objects) == 2 * storm.studies
    assert {(is_report, count) for (_, is_report), count in objects.items()} == {(1, 1), (0, 1)}

    print(
        f"\n{database}: {storm.landed.total()} of {KILLS} kills landed during work "
        f"{dict(storm.landed)}; {storm.studies} studies, {len(stored)} instances, "
        f"{len(arrivals) - len(at_pacs)} objects sent twice under one UID"
    )
