"""Finds a study's stacks, joining series that are phases of one dynamic."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dcenode.node.dicom.completeness import declared_whole, missing_phase
from dcenode.node.dicom.geometry import Grid
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.ordering import order_phases, phase_starts
from dcenode.node.dicom.series import missing_slices, split_series
from dcenode.node.dicom.stack import Stack

Span = tuple[float, float]


def find_stacks(images: Iterable[Instance]) -> list[Stack]:
    """Every image ends in one stack; the result does not depend on the order of the files."""
    series: dict[tuple[object, ...], list[Instance]] = defaultdict(list)
    for image in sorted(images, key=lambda one: (one.series_number or 0, one.series_uid, one.uid)):
        series[image.series_uid, _origin(image)].append(image)
    parts = [part for instances in series.values() for part in split_series(instances)]

    families: list[list[Stack]] = []
    for part in sorted(parts, key=lambda part: -part.grid.slices):
        family = next((family for family in families if _repeats(family[0], part)), None)
        if family is None:
            families.append([part])
        else:
            family.append(part)
    chains = [chain for family in families for chain in _without_copies(family)]
    stacks = [chain[0] if len(chain) == 1 else _concatenate(chain) for chain in chains]
    return sorted((_checked(stack, stacks) for stack in stacks), key=_series_number)


def _series_number(stack: Stack) -> int:
    return stack.first.instance.series_number or 0


def _origin(image: Instance) -> tuple[object, ...]:
    """What all the phases of a dynamic share. A converted copy has another SOP class."""
    return image.patient_id, image.frame_uids, image.sop_class


def _repeats(one: Stack, other: Stack) -> bool:
    return (
        _origin(one.first.instance) == _origin(other.first.instance)
        and one.first.frame.other_dimensions == other.first.frame.other_dimensions
        and one.contrast.repeats(other.contrast)
        and one.grid.overlaps(other.grid)
    )


def _without_copies(family: list[Stack]) -> list[list[Stack]]:
    """Deals the parts into chains, so that no chain holds the same moment twice."""
    spans = _spans(family)
    chains: list[list[Stack]] = []
    for part in sorted(family, key=lambda part: (len(part.phases) == 1, _series_number(part))):
        free = [chain for chain in chains if not any(_clash(part, one, spans) for one in chain)]
        alike = [c for c in free if c[-1].contrast.image_type == part.contrast.image_type]
        if free:
            (alike or free)[0].append(part)
        else:
            chains.append([part])
    return chains


def _spans(family: list[Stack]) -> dict[Stack, Span]:
    """When each part's first and last phase began; nothing if the times are absent or flat."""
    phases = [phase for part in family for phase in part.stamps]
    for field in ("acquired_s", "content_s"):
        starts = phase_starts(phases, field)
        if starts is not None and np.ptp(starts) > 0:
            firsts = np.cumsum([0, *(len(part.phases) for part in family[:-1])])
            return {
                part: (start, start + (part.times_s or (0,))[-1])
                for part, start in zip(family, starts[firsts], strict=True)
            }
    return {}


def _clash(one: Stack, other: Stack, spans: dict[Stack, Span]) -> bool:
    several = [len(part.phases) > 1 for part in (one, other)]
    if all(several) and not (spans and one.times_s and other.times_s and one.contrast.t1_weighted):
        return True
    if not spans:
        position = one.stamps[0][0].temporal_position
        return not any(several) and _numbers(one) == _numbers(other) and (position or 0) > 1
    (start, end), (other_start, other_end) = spans[one], spans[other]
    simultaneous = start <= other_end + 0.5 and other_start <= end + 0.5
    return simultaneous and (any(several) or _numbers(one) == _numbers(other))


def _numbers(part: Stack) -> tuple[float | None, ...]:
    stamps = part.stamps[0][0]
    return stamps.temporal_position, stamps.acquisition_number, stamps.trigger_s


def _checked(stack: Stack, stacks: list[Stack]) -> Stack:
    problem = stack.problem or missing_phase(stack, [one for one in stacks if one is not stack])
    return replace(stack, problem=problem, declared_whole=not problem and declared_whole(stack))


def _concatenate(parts: list[Stack]) -> Stack:
    # A trigger time counts from the start of its own series, unless each series is one phase.
    ignore = ["trigger_s"] if any(len(part.phases) > 1 for part in parts) else []
    order = order_phases([[part.stamps[0][0] for part in parts]], [*ignore, "frame_index"])
    parts = [parts[rank] for rank in order.indices[0]]
    widest = max((part.grid for part in parts), key=lambda grid: grid.slices)
    starts = [round(widest.indices(np.array(part.grid.first.position_mm))[0]) for part in parts]
    lowest = min(starts)
    slices = max(s + part.grid.slices for s, part in zip(starts, parts, strict=True)) - lowest
    grid = Grid(parts[starts.index(lowest)].grid.first, widest.slice_mm, slices)
    phases = tuple(
        {index + start - lowest: source for index, source in phase.items()}
        for start, part in zip(starts, parts, strict=True)
        for phase in part.phases
    )
    lacking = {
        index: f"is not in {part.label}"
        for start, part in zip(starts, parts, strict=True)
        for index in range(slices)
        if not 0 <= index + lowest - start < part.grid.slices
    }
    problems = [*(part.problem for part in parts), missing_slices(grid, lacking), order.problem]
    within = [f"within {part.label}: {part.evidence}" for part in parts if part.evidence]
    return Stack(
        grid=grid,
        phases=phases,
        instances=tuple(instance for part in parts for instance in part.instances),
        evidence="; ".join([order.evidence, *within]),
        problem=next(filter(None, problems), None),
        by_numbering=any(part.by_numbering for part in parts),
    )
