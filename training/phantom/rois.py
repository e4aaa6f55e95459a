"""The masks of one ROI object, on the grid that its writer drew them on."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dcenode.models.crop import Affine, bounding_box
from dcenode.models.lesion import Mask
from dcenode.training.phantom.anatomy import Tissue
from dcenode.training.phantom.exam import Exam
from dcenode.training.phantom.frames import WrittenFrame
from dcenode.training.phantom.layout import RoiGrid
from dcenode.training.phantom.patient import TrueLesion
from dcenode.training.phantom.scans import View, regridded
from dcenode.training.phantom.vendors import Attributes

_DRAWN_AFTER_S = 3600
_OFF_SLICE = 0.1  # of the distance between slices


@dataclass(frozen=True, eq=False)
class Roi:
    name: str
    mask: Mask
    is_lesion: bool = True
    description: str | None = None


@dataclass(frozen=True, eq=False)
class Drawing:
    """One SEG or RTSTRUCT before it is encoded."""

    exam: Exam
    number: int  # among the study's ROI objects
    rois: tuple[Roi, ...]
    affine: Affine
    sources: tuple[WrittenFrame, ...]  # the image under each slice; empty with no references
    bit_flags: bool = False

    def uid(self, what: str) -> str:
        return self.exam.uid("roi", what, self.number, self._content)

    @property
    def drawn_s(self) -> float:
        return _DRAWN_AFTER_S * (1 + self.exam.layout.roi_revision) + self.number

    @property
    def header(self) -> Attributes:
        return {
            **self.exam.header,
            "SeriesInstanceUID": self.uid("series"),
            "SeriesNumber": 9000 + 100 * self.exam.layout.roi_revision + self.number,
            "SeriesDescription": "Outlines",
            "SOPInstanceUID": self.uid("instance"),
            "InstanceNumber": 1,
            **self.exam.stamp("Series", self.drawn_s),
            **self.exam.stamp("InstanceCreation", self.drawn_s),
        }

    @cached_property
    def _content(self) -> str:
        layout = replace(self.exam.layout, transfer_syntax="explicit", exported=False)
        masks = [(roi.name, zlib.crc32(roi.mask.tobytes())) for roi in self.rois]
        return repr((layout, masks))


def drawings(exam: Exam, view: View, images: Sequence[WrittenFrame], first: int) -> list[Drawing]:
    """The ROI objects of one view, drawn on the volume that `images` are the slices of."""
    layout, patient = exam.layout, exam.patient
    lesions = [_lesion_roi(exam, view, lesion) for lesion in patient.lesions]
    lesions = [roi for roi in lesions if roi.mask.any()]
    if layout.roi_names == "ambl":
        lesions.reverse()  # that collection's segments are not in the order of its sheet
    tissues = patient.tissues[view.box]
    anatomy = [
        Roi(name, mask, is_lesion=False)
        for name, mask in [
            ("Body", tissues != Tissue.AIR),
            ("Breast tissue", tissues == Tissue.GLAND),
        ]
        if layout.roi_tissue
    ]
    groups = [anatomy + lesions]
    if layout.roi_per_lesion:
        groups = [anatomy, *([roi] for roi in lesions)]
    if "duplicate" in layout.roi_quirks:
        groups.insert(0, [_with_stray_voxel(roi) for roi in lesions])
    sources = tuple(images) if layout.roi_references != "none" else ()
    if layout.roi_references == "stale":
        sources = tuple(
            replace(image, series_uid=exam.uid("stale"), sop_instance_uid=exam.uid("stale", index))
            for index, image in enumerate(images)
        )
    affine = images[0].frame.scan.affine
    made = [
        Drawing(exam, number, tuple(rois), affine, sources)
        for number, rois in enumerate(filter(None, groups), first)
    ]
    if "bit-flags" in layout.roi_quirks and lesions:
        rois = (replace(lesions[0], name="VOLSER Analysis Mask"),)
        made.append(Drawing(exam, first + len(made), rois, affine, sources, bit_flags=True))
    return [_on_grid(drawing, layout.roi_grid) for drawing in made]


def _with_stray_voxel(roi: Roi) -> Roi:
    mask = roi.mask.copy()
    mask[mask.any(axis=(1, 2)).argmax(), 1, 1] = True
    return replace(roi, mask=mask)


def _lesion_roi(exam: Exam, view: View, lesion: TrueLesion) -> Roi:
    if exam.layout.roi_names == "ambl":
        description = "Tumor" if lesion.label == "malignant" else "Benign"
        return Roi("Mass", lesion.mask[view.box], description=description)
    return Roi(lesion.name, lesion.mask[view.box])


def _on_grid(drawing: Drawing, grid: RoiGrid) -> Drawing:
    masks, sources = np.stack([roi.mask for roi in drawing.rois]), drawing.sources
    match grid:
        case "same":
            return drawing
        case "half-pixel":  # the corner of the first pixel, mistaken for its centre
            affine = regridded(drawing.affine, (0, -0.5, -0.5))
        case "off-slice":
            affine = regridded(drawing.affine, (_OFF_SLICE, 0, 0))
        case "finer":
            masks = masks.repeat(2, axis=2).repeat(2, axis=3)
            affine = regridded(drawing.affine, (0, -0.25, -0.25), (1, 0.5, 0.5))
        case "cropped":
            box = bounding_box(masks)[1:]
            masks, sources = masks[:, *box], sources[box[0]]
            affine = regridded(drawing.affine, [part.start for part in box])
        case "flipped":  # slices and rows run the other way, as after a trip through NIfTI
            masks, sources = masks[:, ::-1, ::-1], sources[::-1]
            slices, rows = masks.shape[1:3]
            affine = regridded(drawing.affine, (slices - 1, rows - 1, 0), (-1, -1, 1))
    rois = tuple(replace(roi, mask=mask) for roi, mask in zip(drawing.rois, masks, strict=True))
    return replace(drawing, rois=rois, affine=affine, sources=sources)


def image_reference(image: WrittenFrame) -> Attributes:
    frame = {"ReferencedFrameNumber": image.frame_number} if image.frame_number else {}
    return {
        "ReferencedSOPClassUID": image.sop_class_uid,
        "ReferencedSOPInstanceUID": image.sop_instance_uid,
        **frame,
    }
