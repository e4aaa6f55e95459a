"""Several workers on one PostgreSQL queue."""

import json
import os
import re
import signal
from collections import Counter

import sqlalchemy as sa
from pydicom import dcmread

from dcenode.node.store.schema import deliveries, events, jobs, pauses, processes, results

JOBS = 200


def test_four_workers_finish_each_job_once_though_one_is_killed(lab, postgresql, wait_for):
    pacs = lab.pacs().start()
    route = json.dumps([{"address": pacs.name, "objects": ["report"]}])
    cluster = lab.cluster(postgresql(), DCENODE_DESTINATIONS=route, DCENODE_SETTLE_S="0")
    with cluster.database.write() as transaction:  # so that all four start on a full queue
        row = {"name": "work", "since": transaction.now, "actor": "operator"}
        transaction.connection.execute(pauses.insert(), row)
    receiver = cluster.start("receive", "--role", "deliver")
    workers = [cluster.start("work") for _ in range(4)]
    template = lab.study(storage="enhanced")
    receiver.ready().send(*(file for n in range(JOBS) for file in lab.copy_of(template, n)))
    victim, *_ = [worker.ready() for worker in workers]
    with cluster.database.write() as transaction:
        transaction.connection.execute(pauses.delete())

    its_job = (
        sa.select(jobs.c.id)
        .join(processes, processes.c.id == jobs.c.leased_by)
        .where(processes.c.pid == victim.process.pid, jobs.c.state == "running")
    )

    def kill_at_work():
        with cluster.database.write() as transaction:  # it cannot finish meanwhile
            if job_id := transaction.connection.scalar(its_job):
                os.kill(victim.worker_pid, signal.SIGSTOP)
                victim.stop(signal.SIGKILL)
            return job_id

    victim.logged("event=reported")
    interrupted = wait_for(kill_at_work)
    sent = sa.select(sa.func.count()).where(deliveries.c.state == "sent")
    wait_for(lambda: cluster.rows(sent) == [(JOBS,)], timeout_s=300)

    assert cluster.rows(sa.select(jobs.c.state).distinct()) == [("done",)]
    once = dict.fromkeys(range(1, JOBS + 1), 1)
    assert Counter(job for (job,) in cluster.rows(sa.select(results.c.job_id))) == once
    starts = cluster.rows(sa.select(events.c.job_id).where(events.c.kind == "running"))
    assert Counter(job for (job,) in starts) == once | {interrupted: 2}
    history = [event["detail"] for event in receiver.job(interrupted)["events"]]
    assert "Try 1 of 3 failed: its process or host died" in history
    assert all(re.search("event=reported", worker.log) for worker in workers)
    studies = Counter(dcmread(file).StudyInstanceUID for file in pacs.files())
    assert (len(studies), set(studies.values())) == (JOBS, {1})
