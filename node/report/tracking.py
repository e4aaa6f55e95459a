"""Keeps a lesion's tracking UID through revisions, even when its outline is drawn anew."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydicom.uid import generate_uid

from dcenode.node.report.result import LesionResult

Findings = Mapping[str, Any]  # a study's result, as JSON

_ALWAYS_SAME_MM = 3.0


def with_tracking_uids(
    lesions: Sequence[LesionResult], earlier: Sequence[Findings]
) -> tuple[LesionResult, ...]:
    """An earlier lesion passes its UID to the one most like it, of those in the same place."""
    current = [lesion.to_json() for lesion in lesions]
    first_uids = list(map(_first_uid, lesions))
    known = {old["tracking_uid"] for findings in earlier for old in findings["lesions"]}
    inherited = {index: uid for index, uid in enumerate(first_uids) if uid in known}
    for findings in earlier:
        pairs = [
            (
                distance_mm + abs(old["long_axis_mm"] - new["long_axis_mm"]),
                index,
                old["tracking_uid"],
            )
            for old in findings["lesions"]
            for index, new in enumerate(current)
            if (distance_mm := math.dist(old["centre_mm"], new["centre_mm"]))
            <= max(_ALWAYS_SAME_MM, old["short_axis_mm"] / 2, new["short_axis_mm"] / 2)
        ]
        for _, index, uid in sorted(pairs):
            if uid not in inherited.values():
                inherited.setdefault(index, uid)
    return tuple(
        replace(lesion, tracking_uid=inherited.get(index, first_uids[index]))
        for index, lesion in enumerate(lesions)
    )


def _first_uid(result: LesionResult) -> str:
    """The same on the node and from files."""
    roi = result.source and result.source.roi
    identity = f"{roi.instance.uid}/{roi.number}" if roi else ""
    return str(generate_uid(entropy_srcs=[identity, result.lesion.content_hash]))
