"""Decodes a stack's slices one frame at a time, on one scale across the phases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from dcenode.models.lesion import Signal
from dcenode.node.dicom.files import UnreadableFileError, decode_frames
from dcenode.node.dicom.frames import Frame
from dcenode.node.dicom.stack import Stack


def read_slices(stack: Stack, slices: Iterable[int]) -> Iterator[tuple[int, int, Signal]]:
    """Gives the phase, the slice and the signal of each frame, in no set order."""
    wanted: dict[str, list[tuple[int, int, Frame]]] = defaultdict(list)
    for index in slices:
        for phase, volume in enumerate(stack.phases):
            wanted[volume[index].instance.uid].append((phase, index, volume[index].frame))
    for instance in stack.instances:
        if frames := wanted.get(instance.uid):
            indices = [frame.stamps.frame_index for *_, frame in frames]
            decoded = decode_frames(instance.path, indices, stream=instance.streamable)
            for (phase, index, frame), stored in zip(frames, decoded, strict=True):
                signal = (stored * frame.slope + frame.intercept).astype(np.float32)
                if not np.isfinite(signal).all():
                    raise UnreadableFileError(instance.path, "holds values that are not finite")
                yield phase, index, signal
