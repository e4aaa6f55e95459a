"""Splits one series into stacks, and each stack into phases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dcenode.node.dicom.frames import Frame
from dcenode.node.dicom.geometry import Grid
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.ordering import order_phases
from dcenode.node.dicom.reasons import Code, Refusal, counted
from dcenode.node.dicom.stack import Source, Stack

_LONGEST_HOLE_SLICES = 8  # a wider gap lies between two slabs, such as the left and right breast
_NAMED_SLICES = 3


def split_series(instances: Iterable[Instance]) -> Iterator[Stack]:
    """Echoes, Dixon images, subtractions and separate slabs each become a stack of their own."""
    groups: list[list[Source]] = []
    for source in (Source(one, frame) for one in instances for frame in one.frames):
        group = next((g for g in reversed(groups) if _same_scan(g[0].frame, source.frame)), None)
        if group is None:
            groups.append([source])
        else:
            group.append(source)
    for group in groups:
        for grid, slices in _slabs(group):
            yield _stack(grid, {index: _once(sources) for index, sources in slices.items()})


def missing_slices(grid: Grid, lacking: dict[int, str]) -> Refusal | None:
    """`lacking` says, for each slice that is not whole, what it lacks."""
    if not lacking:
        return None
    normal = grid.first.normal
    axis = int(np.abs(normal).argmax())
    named = [
        f"the slice at {'xyz'[axis]} = "
        f"{grid.first.position_mm[axis] + index * grid.slice_mm * normal[axis]:.1f} mm {what}"
        for index, what in sorted(lacking.items())[:_NAMED_SLICES]
    ]
    if len(lacking) > _NAMED_SLICES:
        named.append(f"and {counted(len(lacking) - _NAMED_SLICES, 'more slice')}")
    return Refusal(
        Code.MISSING_SLICE,
        f"Images of the dynamic are missing: {'; '.join(named)}. Send the whole dynamic again.",
    )


def _same_scan(one: Frame, other: Frame) -> bool:
    if not (
        one.other_dimensions == other.other_dimensions
        and one.contrast.image_type == other.contrast.image_type
        and one.contrast.repeats(other.contrast)
        and one.plane.has_pixels_of(other.plane)
    ):
        return False
    shift = [a - b for a, b in zip(one.plane.position_mm, other.plane.position_mm, strict=True)]
    along = (one.plane.orientation[:3], one.plane.orientation[3:])
    sideways_mm = max(abs(sum(a * b for a, b in zip(shift, axis, strict=True))) for axis in along)
    return sideways_mm < min(one.plane.pixel_mm) / 4


def _slabs(sources: list[Source]) -> Iterator[tuple[Grid, dict[int, list[Source]]]]:
    """Runs of evenly spaced positions, with the frames at each."""
    first = sources[0].frame
    thickness_mm = abs(first.spacing_mm or first.thickness_mm or 1.0)
    depths = np.array([source.frame.plane.position_mm for source in sources]) @ first.plane.normal
    by_depth = np.argsort(depths, kind="stable")
    places = np.split(by_depth, np.flatnonzero(np.diff(depths[by_depth]) > thickness_mm / 10) + 1)
    places_mm = np.array([depths[place].mean() for place in places])
    gaps_mm = np.diff(places_mm)
    step_mm = thickness_mm
    if len(gaps_mm):
        step_mm = float(gaps_mm[gaps_mm < 1.5 * gaps_mm.min()].mean())
    if first.spacing_mm and abs(step_mm / thickness_mm - 2) < 0.02:
        step_mm /= 2  # every other slice is missing
    hops = np.round(gaps_mm / step_mm).astype(int)
    breaks = (np.abs(gaps_mm / step_mm - hops) > 0.15) | (hops > _LONGEST_HOLE_SLICES + 1)
    for run in np.split(np.arange(len(places)), np.flatnonzero(breaks) + 1):
        indices = np.cumsum([0, *hops[run[:-1]]]).tolist()
        span_mm = float(places_mm[run[-1]] - places_mm[run[0]])
        slices = {
            index: [sources[i] for i in places[place]]
            for index, place in zip(indices, run, strict=True)
        }
        slice_mm = span_mm / indices[-1] if indices[-1] else step_mm
        yield Grid(slices[0][0].frame.plane, slice_mm, indices[-1] + 1), slices


def _once(sources: list[Source]) -> list[Source]:
    """Drops an image that was sent again under a new UID, if its numbering shows that."""
    unique = list({replace(s.frame.stamps, content_s=None): s for s in sources}.values())
    numbers = {(s.frame.stamps.instance_number, s.frame.stamps.frame_index) for s in unique}
    contents = {source.frame.stamps.content_s for source in sources}
    numbered = len(numbers) == len(unique) and (len(unique) > 1 or len(contents) == 1)
    return unique if numbered else sources


def _stack(grid: Grid, slices: dict[int, list[Source]]) -> Stack:
    count = max(map(len, slices.values()))
    whole = {index: sources for index, sources in slices.items() if len(sources) == count}
    order = order_phases([[s.frame.stamps for s in sources] for sources in whole.values()])
    phases: dict[int, dict[int, Source]] = defaultdict(dict)
    for (index, sources), ranks in zip(whole.items(), order.indices, strict=True):
        for phase, rank in enumerate(ranks):
            phases[phase][index] = sources[rank]
    lacking = {
        index: f"has {len(slices.get(index, ()))} of {counted(count, 'phase')} in series "
        f"{slices[0][0].instance.series_number}"
        for index in range(grid.slices)
        if index not in whole
    }
    instances = {s.instance.uid: s.instance for sources in slices.values() for s in sources}
    return Stack(
        grid=grid,
        phases=tuple(phases.values()),
        instances=tuple(instances.values()),
        evidence=order.evidence,
        problem=missing_slices(grid, lacking) or order.problem,
        by_numbering=order.by_numbering,
    )
