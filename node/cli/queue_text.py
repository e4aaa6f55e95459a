"""The queue as plain text. Lines are never cut or wrapped, so that UIDs and paths can be copied."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from dcenode.node.config.printable import printable

Record = Mapping[str, Any]
Rows = Sequence[Sequence[object]]

_ERRANDS = {"pull": "Pull", "commitment": "Commitment", "sweep": "File removal"}
_DURATIONS = (("days", 86_400), ("h", 3600), ("min", 60))


def jobs_table(jobs: Iterable[Record]) -> str:
    heading = ("ID", "STATE", "OBJECTS", "UPDATED", "ACCESSION", "STUDY", "REASON")
    rows = [
        (
            *(job["id"], job["state"], job["instances"], _local(job["updated_at"])),
            *(job["accession"], job["study_uid"], _reason(job)),
        )
        for job in jobs
    ]
    return "\n".join(_aligned([heading, *rows]))


def job_line(job: Record) -> str:
    said = f"job {job['id']} {job['state']}, {counted(job['instances'], 'object')}"
    return _aligned([(f"{datetime.now():%Y-%m-%d %H:%M:%S}", said, _reason(job))])[0]


def events_table(events: Iterable[Record]) -> str:
    rows = [(_local(e["at"]), e["job_id"], e["kind"], e["actor"], e["detail"]) for e in events]
    return "\n".join(_aligned([("TIME", "JOB", "KIND", "ACTOR", "DETAIL"), *rows]))


def job_page(job: Record) -> str:
    facts = [
        ("Study", job["study_uid"]),
        ("Accession", job["accession"]),
        ("Patient id", job["patient_id"]),
        ("State", job["state"]),
        ("Reason", job["reason"]),
        ("Next look", _local(job["next_look_at"])),
        ("Objects", job["instances"]),
        ("Purged", _local(job["purged_at"])),
        *((_ERRANDS[errand["kind"]], _errand(errand)) for errand in job["errands"]),
    ]
    series = [
        (
            *(one["series_number"], one["series_description"], one["instances"], one["kind"]),
            *(one["series_uid"], one["sender"], _local(one["last_received_at"])),
        )
        for one in job["series"]
    ]
    heading = ("NUMBER", "DESCRIPTION", "OBJECTS", "KIND", "UID", "FROM", "LAST RECEIVED")
    return _page(
        {
            f"Job {job['id']}": [fact for fact in facts if fact[1] not in (None, "")],
            "Series": series and [heading, *series],
            "Purged series": [
                (counted(one["images"], "image"), one["series_uid"]) for one in job["purged_series"]
            ],
            **{f"Revision {one['revision']}": _result_rows(one) for one in job["results"]},
            "History": _history_rows(job["events"]),
        }
    )


def stats_page(stats: Record) -> str:
    oldest, due, disk = stats["oldest_waiting"], stats["due"], stats["disk"]
    waits = [
        oldest and ("Longest", f"job {oldest['id']}, {duration_text(oldest['waited_s'])}"),
        due["jobs"] and ("For a worker", f"{due['jobs']}, up to {duration_text(due['waited_s'])}"),
    ]
    outbox = [
        (one["destination"], one["objects"], duration_text(one["waited_s"]), one["problem"])
        for one in stats["outbox"]
    ]
    spans = ("median_s", "p95_s", "longest_s")
    times = [
        (until, one["studies"], *(duration_text(one[span]) for span in spans))
        for until, one in stats["turnaround"].items()
        if one["studies"]
    ]
    running = [
        (one["host"], one["pid"], " ".join(one["roles"]), _local(one["started_at"]))
        for one in stats["processes"]
    ]
    return _page(
        {
            "Jobs": list(stats["states"].items()),
            "Waiting": list(filter(None, waits)),
            "Outbox": outbox and [("DESTINATION", "OBJECTS", "OLDEST", "PROBLEM"), *outbox],
            "Turnaround, from the last image or ROI": times
            and [("UNTIL", "STUDIES", "MEDIAN", "95%", "LONGEST"), *times],
            "Disk": [
                ("Used", f"{size_text(disk['used_bytes'])} of {size_text(disk['total_bytes'])}"),
                ("Free", size_text(disk["free_bytes"])),
                ("Studies never purged", disk["studies_never_purged"]),
            ],
            "Processes": running and [("HOST", "PID", "ROLES", "STARTED"), *running],
            "Paused": [(p["name"], _local(p["since"]), p["actor"]) for p in stats["pauses"]],
        }
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def size_text(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def duration_text(seconds: float) -> str:
    unit, unit_s = next((one for one in _DURATIONS if seconds >= 2 * one[1]), ("s", 1))
    return f"{seconds / unit_s:.1f} {unit}"


def _page(sections: Mapping[str, Rows]) -> str:
    filled = ([title, *_aligned(rows)] for title, rows in sections.items() if rows)
    return "\n\n".join(map("\n  ".join, filled))


def _reason(job: Record) -> str | None:
    return job["reason"] or (f"Purged {_local(job['purged_at'])}" if job["purged_at"] else None)


def _history_rows(events: Iterable[Record]) -> Rows:
    """A sender that opens an association for each image takes one line."""
    rows = []
    for (kind, text), run in groupby(events, lambda event: (event["kind"], _with_actor(event))):
        first, *others = (_local(event["at"]) for event in run)
        again = f"; {len(others) + 1} times, until {others[-1]}" if others else ""
        rows.append((first, kind, text + again))
    return rows


def _with_actor(event: Record) -> str:
    detail, actor = event["detail"] or "", event["actor"] or ""
    return detail if actor in detail else f"{detail} (by {actor})".lstrip()


def _errand(errand: Record) -> str:
    problem = errand["problem"] or ("under way" if errand["tries"] else "not yet tried")
    return f"{problem}; next try {_local(errand['next_try_at'])}"


def _result_rows(result: Record) -> list[Sequence[object]]:
    findings = result["findings"]
    deliveries = [_delivery(delivery) for delivery in result["deliveries"]]
    return [
        *(("Lesion", _lesion(lesion)) for lesion in findings["lesions"]),
        *(("Not assessed", f"{one['name']}: {one['reason']}") for one in findings["not_assessed"]),
        *((one["kind"].capitalize(), _file(one)) for one in result["objects"]),
        *(("Delivery", text) for text in deliveries or ["None: no destination was set"]),
    ]


def _file(output: Record) -> str:
    return f"purged {_local(output['purged_at'])}" if output["purged_at"] else output["file"]


def _lesion(lesion: Record) -> str:
    probability = lesion["probability"]
    parts = (
        lesion["side"] and f"{lesion['side']} breast",
        f"{lesion['volume_mm3'] / 1000:.2f} cm3",
        lesion["curve_type"] and f"{lesion['curve_type']} curve",
        (f"probability withheld: {lesion['withheld']}" if lesion["withheld"] else "no prediction")
        if probability is None
        else f"predicted {lesion['prediction']}, probability of cancer {probability:.0%}",
    )
    return f"{lesion['name']}: {', '.join(filter(None, parts))}"


def _delivery(delivery: Record) -> str:
    route = f"{delivery['kind']} to {delivery['destination']}"
    if delivery["state"] == "sent":
        return f"{route}: sent {_local(delivery['sent_at'])}"
    if delivery["state"] == "cancelled":
        return f"{route}: cancelled"
    problem = delivery["problem"] or "not yet tried"
    return f"{route}: {problem}; next try {_local(delivery['next_try_at'])}"


def _local(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"


def _aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["" if value is None else printable(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
