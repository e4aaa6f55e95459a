"""Reads the segments of a SEG: binary, fractional or label map."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from dcenode.models.crop import bounding_box
from dcenode.models.lesion import Mask
from dcenode.node.dicom import limits
from dcenode.node.dicom.attributes import Attributes, frame_attributes
from dcenode.node.dicom.codestreams import checked_frames
from dcenode.node.dicom.files import (
    MAX_FRAME_PIXELS,
    UnreadableFileError,
    read_file,
    reading,
)
from dcenode.node.dicom.geometry import Plane, read_plane
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.reasons import Code, Refusal
from dcenode.node.dicom.roi import Patch, Raster, Roi, unreadable

_PACKED = Refusal(
    Code.UNREADABLE_ROI,
    "The segmentation packs several masks into the bits of each pixel. "
    "Export the lesion as a segment of its own.",
)


def read_segments(instance: Instance, dataset: Dataset, planes: dict[str, Plane]) -> list[Roi]:
    """`planes` places the frames that only name their source image."""
    header = Attributes(dataset)
    pixels = _Pixels(instance, dataset, planes)
    no_segments = {0, header.integer("PixelPaddingValue")} if pixels.is_label_map else set()
    rois = []
    for position, segment in enumerate(header.items("SegmentSequence"), 1):
        number = segment.integer("SegmentNumber")
        number = position if number is None else number
        if number not in no_segments:
            codes = ("SegmentedPropertyTypeCodeSequence", "SegmentedPropertyCategoryCodeSequence")
            rois.append(
                Roi(
                    instance=instance,
                    number=number,
                    name=segment.text("SegmentLabel") or f"Segment {number}",
                    description=segment.text("SegmentDescription"),
                    coded_as=tuple(filter(None, map(segment.code_meanings, codes))),
                    frame_uid=header.text("FrameOfReferenceUID"),
                    instance_number=header.integer("InstanceNumber") or 0,
                    replaces=(),
                    read_outline=partial(pixels.raster, number),
                )
            )
    return rois


class _Pixels:
    """Decodes a frame at a time and keeps only what is filled."""

    def __init__(self, instance: Instance, dataset: Dataset, planes: dict[str, Plane]) -> None:
        self._path = instance.path
        self._dataset = dataset
        self._header = Attributes(dataset)
        self._source_planes = planes
        self._decodable = limits.Allowance(limits.MAX_DECODED_PIXELS)
        self._holdable = limits.Allowance(limits.MAX_MASK_PIXELS)
        self.is_label_map = self._header.text("SegmentationType") == "LABELMAP"

    def raster(self, number: int) -> Raster | Refusal:
        try:
            with reading(self._path):
                return self._raster(number)
        except UnreadableFileError as error:
            return unreadable(error.problem)

    @cached_property
    def _frames(self) -> list[Attributes]:
        return list(frame_attributes(self._dataset))

    @cached_property
    def _planes(self) -> list[Plane | None]:
        return [read_plane(frame) or self._source_plane(frame) for frame in self._frames]

    @cached_property
    def _indices(self) -> dict[int | None, list[int]]:
        """The frames of each segment, and under None those that name no segment."""
        indices = defaultdict(list)
        for index, frame in enumerate(self._frames):
            indices[frame.integer("ReferencedSegmentNumber")].append(index)
        return indices

    @cached_property
    def _packed(self) -> NDArray[np.uint8]:
        return np.frombuffer(read_file(self._path, pixels=True).PixelData, np.uint8)

    def _source_plane(self, frame: Attributes) -> Plane | None:
        sources = {self._source_planes.get(uid) for uid in _source_uids(frame)}
        plane = sources.pop() if len(sources) == 1 else None
        size = (frame.integer("Rows"), frame.integer("Columns"))
        return plane if plane and (plane.rows, plane.columns) == size else None

    def _raster(self, number: int) -> Raster | Refusal:
        planes = [plane for plane in self._planes if plane]
        if len(planes) != (self._header.integer("NumberOfFrames") or 1):
            return unreadable("does not say where each of its frames lies")
        # Not a plane's own, which a frame's groups could understate.
        frame_pixels = (self._header.integer("Rows") or 0) * (self._header.integer("Columns") or 0)
        if frame_pixels > MAX_FRAME_PIXELS:
            return unreadable(f"has frames of over {MAX_FRAME_PIXELS:,} pixels")
        indices = self._indices.get(number, [])
        if self.is_label_map or len(self._header.values("SegmentSequence")) == 1:
            indices = list(range(len(planes)))
        elif None in self._indices:
            return unreadable("does not say which segment each of its frames belongs to")
        if not self._decodable.take(len(indices) * frame_pixels):
            return limits.too_large(f"its frames have over {limits.MAX_DECODED_PIXELS:,} pixels")
        fractional = self._header.text("SegmentationType") == "FRACTIONAL"
        maximum = (self._header.integer("MaximumFractionalValue") or 255) if fractional else 1
        least = (maximum + 1) // 2
        patches, levels, held = [], set(), 0
        for index, stored in zip(indices, self._decode(indices), strict=True):
            if fractional:
                levels.update(np.unique(stored[stored > 0]).tolist())
            filled: Mask = stored == number if self.is_label_map else stored >= least
            if filled.any():
                rows, columns = bounding_box(filled)
                corner = rows.start, columns.start
                sources = partial(_source_uids, self._frames[index])
                patches.append(Patch(planes[index], corner, filled[rows, columns].copy(), sources))
                held += patches[-1].filled.size
                if held > self._holdable.left:
                    break
        if _are_bit_flags(levels, maximum):
            return _PACKED
        if not self._holdable.take(held):
            return limits.too_large(f"its object fills over {limits.MAX_MASK_PIXELS:,} pixels")
        return Raster(tuple(patches), tuple(planes), _slice_mm(planes, self._frames[0]))

    def _decode(self, indices: list[int]) -> Iterator[NDArray[Any]]:
        syntax = self._dataset.file_meta.TransferSyntaxUID
        if not indices:
            return
        if self._dataset.BitsAllocated > 1 or syntax.is_encapsulated:
            stream = not syntax.is_deflated and self._dataset.preamble is not None
            yield from checked_frames(self._path, indices, stream=stream)
            return
        # One-bit frames follow each other with no padding, so they can start inside a byte.
        shape = (self._dataset.Rows, self._dataset.Columns)
        size = shape[0] * shape[1]
        for index in indices:
            byte, bit = divmod(index * size, 8)
            bits = np.unpackbits(self._packed[byte : byte + size // 8 + 2], bitorder="little")
            yield bits[bit : bit + size].reshape(shape)


def _source_uids(frame: Attributes) -> tuple[str, ...]:
    return tuple(i.text("ReferencedSOPInstanceUID") for i in frame.items("SourceImageSequence"))


def _are_bit_flags(levels: set[int], maximum: int) -> bool:
    """Fractions use every bit or round steps; flags are sums of a few bits, low ones among them."""
    bits = int(np.bitwise_or.reduce(list(levels), initial=0, dtype=int))
    if len(levels) < 2 or max(levels) == maximum:
        return False
    return max(levels) > maximum or (bits.bit_count() <= 6 and bits & 0b11 != 0)


def _slice_mm(planes: list[Plane], frame: Attributes) -> float | None:
    """Empty frames may be left out, so the gaps between frames give only an upper bound."""
    gaps_mm = np.diff(np.sort(np.array([p.position_mm for p in planes]) @ planes[0].normal))
    gap_mm = min((float(gap) for gap in gaps_mm if gap > 0.01), default=None)
    stated_mm = abs(frame.number("SpacingBetweenSlices", "SliceThickness") or 0) or None
    if gap_mm is None or stated_mm is None:
        return gap_mm or stated_mm
    return gap_mm if gap_mm < 1.5 * stated_mm else stated_mm
