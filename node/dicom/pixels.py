"""Decodes a stack's slices one frame at a time, on one scale across the phases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcenode.models.lesion import Signal
from dcenode.node.dicom.codestreams import checked_frames
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.plain_pixels import plain_pixels
from dcenode.node.dicom.stack import Source, Stack

Stored = NDArray[Any]  # values as the file has them


def read_slices(stack: Stack, slices: Iterable[int]) -> Iterator[tuple[int, int, Signal]]:
    """Gives the phase, the slice and the signal of each frame, in no set order."""
    for phase, index, stored in read_stored(stack, slices):
        yield phase, index, rescaled(stored, stack.phases[phase][index])


def read_stored(stack: Stack, slices: Iterable[int]) -> Iterator[tuple[int, int, Stored]]:
    """As `read_slices`, for callers that rescale only a part or a summary of each frame."""
    wanted: dict[str, list[tuple[int, int, Source]]] = defaultdict(list)
    for index in slices:
        for phase, volume in enumerate(stack.phases):
            wanted[volume[index].instance.uid].append((phase, index, volume[index]))
    for places in wanted.values():
        indices = [source.frame.stamps.frame_index for *_, source in places]
        decoded = decode(places[0][2].instance, indices)
        for (phase, index, _), stored in zip(places, decoded, strict=True):
            yield phase, index, stored


def rescaled(stored: Stored, source: Source) -> Signal:
    slope, intercept = source.frame.slope, source.frame.intercept
    if (slope, intercept) != (1, 0):
        stored = stored.astype(np.float64) * slope + intercept
    return stored.astype(np.float32, copy=False)


def decode(instance: Instance, indices: Sequence[int]) -> Iterable[Stored]:
    if len(instance.frames) == 1 and (pixels := plain_pixels(instance.path)) is not None:
        return [pixels]
    return checked_frames(instance.path, indices, stream=instance.streamable)
