"""The queue as plain text. Lines are never cut or wrapped, so that UIDs and paths can be copied."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from dcenode.node.config.printable import printable

Record = Mapping[str, Any]


def jobs_table(jobs: Iterable[Record]) -> str:
    heading = ("ID", "STATE", "OBJECTS", "UPDATED", "STUDY", "REASON")
    rows = [
        (j["id"], j["state"], j["instances"], _local(j["updated_at"]), j["study_uid"], j["reason"])
        for j in jobs
    ]
    return "\n".join(_aligned([heading, *rows]))


def job_page(job: Record) -> str:
    facts = [
        ("Study", job["study_uid"]),
        ("State", job["state"]),
        ("Reason", job["reason"]),
        ("Next look", _local(job["next_look_at"])),
        ("Objects", job["instances"]),
    ]
    series = [
        (s["instances"], s["kind"], s["series_uid"], s["sender"], _local(s["last_received_at"]))
        for s in job["series"]
    ]
    events = [(_local(event["at"]), event["kind"], event["detail"]) for event in job["events"]]
    sections: dict[str, Sequence[Sequence[object]]] = {
        f"Job {job['id']}": [fact for fact in facts if fact[1] is not None],
        "Series": [("OBJECTS", "KIND", "UID", "FROM", "LAST RECEIVED"), *series],
        **{f"Revision {result['revision']}": _result_rows(result) for result in job["results"]},
        "History": events,
    }
    return "\n\n".join("\n  ".join([title, *_aligned(rows)]) for title, rows in sections.items())


def _result_rows(result: Record) -> list[Sequence[object]]:
    findings = result["findings"]
    deliveries = [_delivery(delivery) for delivery in result["deliveries"]]
    return [
        *(("Lesion", _lesion(lesion)) for lesion in findings["lesions"]),
        *(("Not assessed", f"{one['name']}: {one['reason']}") for one in findings["not_assessed"]),
        *((one["kind"].capitalize(), one["file"]) for one in result["objects"]),
        *(("Delivery", text) for text in deliveries or ["None: no destination was set"]),
    ]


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
    if delivery["sent_at"]:
        return f"{route}: sent {_local(delivery['sent_at'])}"
    problem = delivery["problem"] or "not yet tried"
    return f"{route}: {problem}; next try {_local(delivery['next_try_at'])}"


def _local(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"


def _aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["" if value is None else printable(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
