"""What a frame shows: its sequence, and which reconstruction of it."""

import math
import re
from dataclasses import dataclass, replace
from enum import StrEnum

from dcenode.node.dicom.attributes import Attributes


class Kind(StrEnum):
    PLAIN = "plain"
    WATER = "Dixon water"
    IN_PHASE = "Dixon in-phase"
    OPPOSED_PHASE = "Dixon opposed-phase"
    FAT = "Dixon fat"
    COMPLEX = "phase, real or imaginary"
    SUBTRACTION = "subtraction"
    MAP = "map or projection"
    DIFFUSION = "diffusion"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Z])(?:{pattern})(?![A-Z])")


# A kind, its words in ImageType, and its words in the series description. The first match wins.
_KINDS = (
    (Kind.DIFFUSION, _word("DIFFUSION|ADC|TRACEW"), _word(r"DIFF(USION)?|DWI|ADC")),
    (
        Kind.MAP,
        _word("MIP|MAX_IP|PROJECTION|PJN|SER|PE|TTP|PEI|WI|WO|MAP"),
        _word(r"MIP|MAPS?|SER|PE\d|TTP|PEI|WASH[-_ ]?(IN|OUT)"),
    ),
    (Kind.SUBTRACTION, _word(r"SUB|SUBTRACT\w*"), _word(r"SUBS?|SUB?S?TRA[CK]\w*|SOTTR\w*")),
    (Kind.COMPLEX, _word(r"(?<![_ ])(P|PHASE|R|REAL|I|IMAGINARY)"), None),
    (Kind.FAT, _word("F|FAT"), re.compile(r"^FAT:|_F$|DIXON.*[_ ](F|FAT)$")),
    (Kind.OPPOSED_PHASE, _word("OP|OPP|OUT_PHASE|OUT_OF_PHASE"), re.compile(r"^OUTPHASE:|_OPP$")),
    (Kind.IN_PHASE, _word("IP|IN_PHASE"), re.compile(r"^INPHASE:|_IN$")),
    (Kind.WATER, _word("W|WATER"), re.compile(r"^WATER:|_W$|DIXON.*[_ ](W|WATER)$")),
)
_REGISTERED = _word(r"REG|REGISTERED|MOCO|MC|MOTION[-_ ]?CORR\w*")
_FAT_SATURATED = {"FS", "SFS", "FAT"}
_GE_IMAGE_TYPE = (0x0043, 0x2F, "GEMS_PARM_01")  # 0 magnitude, 1 phase, 2 real, 3 imaginary


@dataclass(frozen=True, slots=True)
class Contrast:
    kind: Kind
    registered: bool
    derived: bool
    image_type: tuple[str, ...]
    sequence: tuple[str, ...]
    fat_saturated: bool
    echo: int | None
    repetition_ms: float | None
    echo_ms: float | None
    flip_degrees: float | None

    @property
    def t1_weighted(self) -> bool:
        """Absent parameters give the benefit of the doubt: the signal is checked later."""
        repetition_ms, echo_ms = self.repetition_ms or 0, self.echo_ms or 0
        long_timing = echo_ms > 30 or (repetition_ms > 1000 and echo_ms > 10)
        return not (long_timing or "EP" in self.sequence or self.kind is Kind.DIFFUSION)

    def repeats(self, other: "Contrast") -> bool:
        """Whether the two could be phases of one dynamic."""
        if self == other:
            return True
        timings = (
            (self.repetition_ms, other.repetition_ms),
            (self.echo_ms, other.echo_ms),
            (self.flip_degrees, other.flip_degrees),
        )
        return self._labels() == other._labels() and all(
            math.isclose(own or 0, others or 0, rel_tol=0.03) for own, others in timings
        )

    def _labels(self) -> "Contrast":
        # Scanners word ImageType differently for a single scan and for the phases after it.
        image_type = self.image_type if self.derived else ()
        return replace(
            self, image_type=image_type, repetition_ms=None, echo_ms=None, flip_degrees=None
        )


def read_contrast(frame: Attributes) -> Contrast:
    image_type = frame.words("FrameType", "ImageType")
    type_text = "\\".join((*image_type[2:], *frame.words("ComplexImageComponent")))
    description = frame.text("SeriesDescription").upper()
    sequence = frame.words("ScanningSequence")
    if frame.text("EchoPlanarPulseSequence") == "YES":
        sequence = (*sequence, "EP")
    return Contrast(
        kind=_kind(frame, type_text, description),
        registered=bool(_REGISTERED.search(f"{type_text} {description}")),
        derived=image_type[:1] == ("DERIVED",),
        image_type=image_type,
        sequence=sequence,
        fat_saturated=not _FAT_SATURATED.isdisjoint(
            frame.words("ScanOptions", "SpectrallySelectedSuppression")
        ),
        echo=frame.integer("EchoNumbers"),
        repetition_ms=frame.number("RepetitionTime"),
        echo_ms=frame.number("EffectiveEchoTime", "EchoTime"),
        flip_degrees=frame.number("FlipAngle"),
    )


def _kind(frame: Attributes, type_text: str, description: str) -> Kind:
    if frame.number("DiffusionBValue") or frame.text("AcquisitionContrast") == "DIFFUSION":
        return Kind.DIFFUSION
    for kind, in_type, in_description in _KINDS:
        if in_type.search(type_text) or (in_description and in_description.search(description)):
            return kind
    return Kind.COMPLEX if frame.private_number(*_GE_IMAGE_TYPE, "<h") else Kind.PLAIN
