"""A queue as years of use leave it."""

from contextlib import closing
from datetime import timedelta

from dcenode.node.store import schema
from dcenode.node.store.database import open_database
from dcenode.node.store.folder import DataFolder, instance_file

INTERVAL = timedelta(minutes=15)
KEPT_PER_THOUSAND, IMAGES = 3, 800  # retention has purged the rest
PACS = "PACS@127.0.0.1:104"
FINDINGS = {
    "lesions": [
        {
            "name": "Lesion",
            "side": "left",
            "volume_mm3": 1500.0,
            "curve_type": "washout",
            "prediction": "malignant",
            "probability": 0.9,
            "withheld": None,
            "slice_scores": [{"slice": number, "score": 0.123456789} for number in range(20)],
        }
    ],
    "not_assessed": [],
}


def filled_folder(root, jobs):
    root.mkdir()
    folder = DataFolder(root)
    with closing(open_database(folder)) as database:
        fill(database, folder, jobs)
    return folder


def fill(database, folder, jobs):
    """Of each hundred jobs, one has failed and one is being sent."""
    now = database.clock()
    for first in range(1, jobs + 1, 5000):
        rows = {table: [] for table in schema.metadata.sorted_tables}
        for job_id in range(first, min(first + 5000, jobs + 1)):
            for table, row in job_rows(job_id, jobs, now - (jobs + 1 - job_id) * INTERVAL):
                rows[table].append(row)
        with database.write() as transaction:
            for table in filter(rows.get, rows):
                transaction.connection.execute(table.insert(), rows[table])
    for _, row in job_rows(jobs, jobs, now):  # the one job that is exported needs its files
        if "file" in row:
            (folder.root / row["file"]).parent.mkdir(parents=True, exist_ok=True)
            (folder.root / row["file"]).write_bytes(bytes(65_536))


def job_rows(job_id, jobs, at):
    is_kept = job_id > jobs - jobs * KEPT_PER_THOUSAND // 1000
    has_failed, is_sent = job_id % 100 == 50, job_id % 100 != 0
    study_uid, its = f"1.2.826.0.1.3680043.8.498.{job_id:030}", {"job_id": job_id}
    yield (
        schema.jobs,
        {
            "id": job_id,
            "study_uid": study_uid,
            "patient_id": f"P{job_id // 2}",
            "accession": f"A{job_id}",
            "state": "failed" if has_failed else "done",
            "failures": 0,
            "purged_at": None if is_kept or has_failed or not is_sent else at + timedelta(days=3),
            **dict.fromkeys(("created_at", "updated_at", "last_arrival_at"), at),
        },
    )
    for number in range(1 + IMAGES * is_kept):
        yield (
            schema.instances,
            its
            | {
                **dict.fromkeys(("uid", "sha256"), f"{study_uid}.{number}"),
                "sop_class": "1.2.840.10008.5.1.4.1.1.4",
                "series_uid": f"{study_uid}.{number // 160}",
                "kind": "image" if number else "roi",
                "file": instance_file(study_uid, f"{number:032}"),
                "size_bytes": 65_536,
                "sender": "MR@10.0.0.1",
                "received_at": at,
                "summary_version": 1,
                "summary": f'{{"series_number": 1, "anatomy_text": "{"x" * 1000}"}}',
            },
        )
    for kind in ("opened", "received", "running", "reported", "done", "sent", "sent", "purged"):
        actor = "MR@10.0.0.1" if kind == "received" else None
        yield schema.events, its | {"at": at, "kind": kind, "detail": "x" * 40, "actor": actor}
    if has_failed:
        return
    yield (
        schema.results,
        its
        | {"id": job_id, "revision": 1, "fingerprint": "", "created_at": at, "findings": FINDINGS},
    )
    for output_id, kind in enumerate(("report", "key-image"), 2 * job_id):
        file = f"results/{job_id}/1-{kind}-1.dcm"
        is_purged = kind != "report" and is_sent and not is_kept
        yield (
            schema.outputs,
            {
                "id": output_id,
                "result_id": job_id,
                "kind": kind,
                "uid": file,
                "file": file,
                "purged_at": at if is_purged else None,
            },
        )
        yield (
            schema.deliveries,
            its
            | {
                "output_id": output_id,
                "destination": PACS,
                "state": "sent" if is_sent else "pending",
                "failures": 0,
                "due_at": None if is_sent else at,
                "sent_at": at if is_sent else None,
            },
        )
