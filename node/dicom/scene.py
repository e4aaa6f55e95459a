"""Reads whole slices coarsely, for the checks of the signal, and with them a lesion's crop."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dcenode.models.crop import Box
from dcenode.models.lesion import Signal
from dcenode.node.dicom import limits
from dcenode.node.dicom.enhancement import Scene, block_shape, coarsen
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.pixels import Stored, read_stored, rescaled
from dcenode.node.dicom.plain_pixels import read_plain
from dcenode.node.dicom.stack import Digest, Stack

_SAMPLE_SLICES = 12
_NO_ROWS = slice(0, 0)
MOST_SHARED_BYTES = 500_000_000

_Frame = tuple[int, int, Stored, Scene]  # phase, slice, pixels, blocks


class SharedSlices:
    """Keeps the frames that another lesion will need: decoding one can take 20 ms."""

    def __init__(self, lesions: Iterable[tuple[Stack, Box]] = ()) -> None:
        self._needs = Counter(place for lesion in lesions for place in _places(*lesion))
        self._kept: dict[tuple[Stack, int], dict[int, _Frame]] = {}  # by phase
        self._kept_bytes = 0

    def frames(self, stack: Stack, slices: Sequence[int]) -> Iterator[_Frame]:
        known = {i for i in slices if len(self._kept.get((stack, i), ())) == len(stack.phases)}
        for index in known:
            yield from self._kept[stack, index].values()
        block = block_shape(stack.grid.first)
        for phase, index, stored in read_stored(stack, [i for i in slices if i not in known]):
            blocks = rescaled(coarsen(stored, *block), stack.phases[phase][index])
            frame = phase, index, stored, blocks
            if self._needs[stack, index] > 1 and self._kept_bytes < MOST_SHARED_BYTES:
                kept = self._kept.setdefault((stack, index), {})
                self._kept_bytes += _size_bytes(frame) * (phase not in kept)
                kept[phase] = frame
            yield frame

    def finish(self, stack: Stack, box: Box) -> None:
        """That lesion needs no more."""
        for place in _places(stack, box):
            self._needs[place] -= 1
            if not self._needs[place]:
                self._kept_bytes -= sum(map(_size_bytes, self._kept.pop(place, {}).values()))


def read_box(stack: Stack, box: Box, shared: SharedSlices) -> tuple[Signal, Scene]:
    return _read(stack, range(box[0].start, box[0].stop), box[1], box[2], shared)


def sample_scene(stack: Stack, skip: range, shared: SharedSlices) -> Scene:
    return _read(stack, sorted(_samples(stack) - set(skip)), _NO_ROWS, _NO_ROWS, shared)[1]


def blocks_in_slice(stack: Stack) -> int:
    plane, (high, wide) = stack.grid.first, block_shape(stack.grid.first)
    return (plane.rows // high) * (plane.columns // wide)


def read_ahead(stack: Stack) -> Iterator[Digest]:
    """Fills the stack's digests, one a step, until it meets a file that is not ordinary.

    Decoders run only in a job, so that a file that crashes one is charged to its study.
    """
    block = block_shape(stack.grid.first)
    for source in (source for phase in stack.phases for source in phase.values()):
        instance = source.instance
        if instance.uid in stack.digests:
            continue
        try:
            found = len(instance.frames) == 1 and read_plain(instance.path)
        except UnreadableFileError:  # it is reported if a lesion needs the file
            return
        if not found or found[1].shape != stack.grid.shape[1:]:
            return
        stack.digests[instance.uid] = Digest(found[0], rescaled(coarsen(found[1], *block), source))
        yield stack.digests[instance.uid]


def _samples(stack: Stack) -> set[int]:
    return set(np.linspace(0, stack.grid.slices - 1, _SAMPLE_SLICES).round().astype(int).tolist())


def _places(stack: Stack, box: Box) -> list[tuple[Stack, int]]:
    """The slices that a lesion may need."""
    return [(stack, index) for index in _samples(stack).union(range(box[0].start, box[0].stop))]


def _size_bytes(frame: _Frame) -> int:
    return frame[2].nbytes + frame[3].nbytes


def _read(
    stack: Stack, slices: Sequence[int], rows: slice, columns: slice, shared: SharedSlices
) -> tuple[Signal, Scene]:
    plane, blocks = stack.grid.first, blocks_in_slice(stack)
    frames = len(stack.phases) * len(slices)
    pixels = frames * plane.rows * plane.columns
    if pixels > limits.MAX_DECODED_PIXELS or frames * blocks > limits.MAX_SCENE_BLOCKS:
        cause = f"it needs {frames:,} images of {plane.columns} x {plane.rows} pixels to be read"
        raise limits.TooLargeError(cause)
    shape = len(stack.phases), len(slices)
    signal = np.empty((*shape, rows.stop - rows.start, columns.stop - columns.start), np.float32)
    scene = np.empty((*shape, blocks), np.float32)
    for phase, index, stored, coarse in _frames(stack, slices, rows, shared):
        place = phase, slices.index(index)
        signal[place] = rescaled(stored[:, columns], stack.phases[phase][index])
        scene[place] = coarse
    if not (np.isfinite(signal).all() and np.isfinite(scene).all()):
        raise UnreadableFileError(stack.first.instance.path, "holds values that are not finite")
    return signal, scene.reshape(len(stack.phases), -1)


def _frames(
    stack: Stack, slices: Sequence[int], rows: slice, shared: SharedSlices
) -> Iterator[_Frame]:
    """With only the wanted rows of their pixels."""
    places = [(phase, i, one[i].instance) for phase, one in enumerate(stack.phases) for i in slices]
    if all(instance.uid in stack.digests for *_, instance in places):
        for phase, index, instance in places:
            layout, blocks = stack.digests[instance.uid]
            yield phase, index, layout.read_rows(instance.path, rows), blocks
        return
    for phase, index, stored, blocks in shared.frames(stack, slices):
        yield phase, index, stored[rows], blocks
