"""The ways in which one patient can be put into DICOM files. None changes the truth."""

from dataclasses import dataclass, fields, replace
from typing import Literal

Vendor = Literal["siemens", "ge", "philips"]
SeriesSplit = Literal["one", "per-phase", "pre-apart"]
Storage = Literal["classic", "enhanced", "enhanced-per-phase", "legacy-enhanced"]
FrameOrder = Literal["by-phase", "by-slice", "reversed", "random"]
Timing = Literal[
    "acquisition", "jitter", "per-slice", "content", "trigger", "constant", "flattened"
]
PhaseNumbers = Literal["temporal", "acquisition", "ge", "none"]
Scaling = Literal["none", "per-phase", "per-frame", "philips"]
Decoy = Literal[
    "subtraction",
    "mip",
    "map",
    "other-t1",
    "diffusion",
    "dixon",
    "echoes",
    "phase-images",
    "registered",  # a registered copy, beside the raw dynamic that holds the truth
    "unregistered",  # a raw copy, beside the registered dynamic that holds the truth
    "mask-scan",  # another pre-contrast scan, which is no part of the dynamic
]
TransferSyntax = Literal[
    "explicit", "implicit", "deflated", "jpeg-lossless", "jpeg-ls", "jpeg-2000", "rle"
]
CharacterSet = Literal["latin-1", "utf-8", "cyrillic", "japanese", "chinese"]
RoiFormat = Literal[
    "seg", "seg-fractional", "seg-labelmap", "rtstruct", "rtstruct-keyhole", "rtstruct-xor", "none"
]
RoiGrid = Literal["same", "half-pixel", "finer", "cropped", "flipped", "off-slice"]
RoiQuirk = Literal[
    "tissue-codes",  # SEG: a lesion coded as Tissue / Breast
    "no-codes",  # SEG
    "many-sources",  # SEG: each frame refers to every slice
    "shuffled",  # SEG: frames in no order
    "specks",  # RTSTRUCT: a point and a sub-pixel contour in the last lesion
    "open-contour",  # RTSTRUCT: an open line in the last lesion
    "empty-roi",  # RTSTRUCT: one more lesion, with no contours
    "other-study",  # filed under another StudyInstanceUID
    "duplicate",  # an older object with the same lesions and a stray voxel
    "bit-flags",  # an I-SPY2 analysis mask beside the lesions
]
RoiReferences = Literal["images", "none", "stale"]


@dataclass(frozen=True)
class Layout:
    """Options combine freely."""

    vendor: Vendor = "siemens"  # only the wording of the headers
    description: str | None = None  # of the dynamic, in place of the vendor's
    series: SeriesSplit = "one"
    sides_apart: bool = False  # a dynamic and an ROI object for each breast
    storage: Storage = "classic"
    frame_order: FrameOrder = "by-phase"  # of InstanceNumber, file names and enhanced frames
    timing: Timing = "acquisition"
    pre_lead_s: float = 0  # a longer wait after the pre-contrast scan
    midnight: bool = False  # falls just after the start of the first post-contrast phase
    phase_numbers: PhaseNumbers = "temporal"
    declare_phases: bool = True  # NumberOfTemporalPositions
    scaling: Scaling = "none"
    decoys: tuple[Decoy, ...] = ()
    character_set: CharacterSet = "latin-1"

    transfer_syntax: TransferSyntax = "explicit"
    exported: bool = False  # as on a disc: no extensions, a DICOMDIR, a viewer's files

    roi_format: RoiFormat = "seg"
    roi_grid: RoiGrid = "same"
    roi_references: RoiReferences = "images"
    roi_on: Literal["dynamic", "subtraction", "diffusion"] = "dynamic"  # adds that series
    roi_tissue: bool = False  # adds masks of the body and the glandular tissue
    roi_per_lesion: bool = False  # an object for each lesion
    roi_names: Literal["numbered", "ambl"] = "numbered"  # ambl: "Mass", described by its label
    roi_quirks: tuple[RoiQuirk, ...] = ()
    roi_revision: int = 0  # a higher one is a newer object

    @property
    def image_options(self) -> str:
        """What decides the images' UIDs, so that another ROI or encoding fits the same study."""
        return repr(
            [
                getattr(self, field.name)
                for field in fields(self)
                if not field.name.startswith(("roi_", "transfer_syntax", "exported"))
            ]
        )

    @property
    def has_times(self) -> bool:
        return self.timing not in ("constant", "flattened")


_GE = Layout(vendor="ge", timing="jitter", phase_numbers="ge", declare_phases=False)
_SIEMENS = Layout(series="per-phase", phase_numbers="none", declare_phases=False)
_PHILIPS = Layout(vendor="philips", frame_order="random", timing="trigger", scaling="philips")

LAYOUTS = {
    "one-series": Layout(),
    "per-phase": Layout(series="per-phase"),
    "undeclared": Layout(declare_phases=False),
    "ge": _GE,
    "ge-content-time": replace(_GE, timing="content", phase_numbers="none"),
    "siemens": replace(_SIEMENS, pre_lead_s=23 * 60, decoys=("other-t1", "subtraction", "mip")),
    "philips": _PHILIPS,
    "philips-reversed": replace(_PHILIPS, frame_order="reversed", phase_numbers="none"),
    "constant-time": Layout(timing="constant", phase_numbers="acquisition", frame_order="random"),
    "per-slice-time": Layout(timing="per-slice", phase_numbers="none", frame_order="by-slice"),
    "anonymised": Layout(timing="flattened", phase_numbers="none", declare_phases=False),
    "anonymised-per-phase": replace(_SIEMENS, timing="flattened"),
    "midnight": Layout(midnight=True, phase_numbers="none", frame_order="random"),
    "rescaled": Layout(scaling="per-frame"),
    "rescaled-per-phase": replace(_SIEMENS, scaling="per-phase"),
    "pre-apart": replace(_GE, series="pre-apart"),
    "pre-apart-declared": Layout(vendor="philips", series="pre-apart"),
    "enhanced": Layout(storage="enhanced"),
    "enhanced-per-phase": Layout(storage="enhanced-per-phase", declare_phases=False),
    "enhanced-philips": replace(_PHILIPS, storage="enhanced", frame_order="by-slice"),
    "legacy-enhanced": replace(_GE, storage="legacy-enhanced"),
    "derived": replace(_GE, decoys=("subtraction", "mip", "map", "diffusion")),
    "dixon": Layout(decoys=("dixon",)),
    "echoes": replace(_PHILIPS, decoys=("echoes",)),
    "magnitude-and-phase": replace(_PHILIPS, decoys=("phase-images",)),
    "registered-copy": replace(_SIEMENS, decoys=("registered",)),
    "sides-apart": replace(_GE, sides_apart=True),
    "on-subtraction": replace(_SIEMENS, roi_on="subtraction"),
    "ambl": replace(
        _GE,
        description="AX Sen Vibrant MultiPhase",
        phase_numbers="temporal",
        timing="trigger",
        decoys=("mask-scan", "unregistered"),
        roi_names="ambl",
    ),
    "disc": Layout(exported=True, series="per-phase", character_set="utf-8"),
}
