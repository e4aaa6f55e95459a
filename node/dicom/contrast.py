"""What a frame shows: its sequence, and which reconstruction of it."""

import math
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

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


# Each kind's words in ImageType, and then in the series description. The first match wins.
_IN_TYPE = {
    Kind.DIFFUSION: _word("DIFFUSION|ADC|TRACEW"),
    Kind.MAP: _word("MIP|MAX_IP|PROJECTION|PJN|SER|PE|TTP|PEI|WI|WO|MAP"),
    Kind.SUBTRACTION: _word(r"SUB|SUBTRACT\w*"),
    Kind.COMPLEX: _word(r"(?<![_ ])(P|PHASE|R|REAL|I|IMAGINARY)"),
    Kind.FAT: _word("F|FAT(?![_ ]S)"),
    Kind.OPPOSED_PHASE: _word("OP|OPP|OUT_PHASE|OUT_OF_PHASE"),
    Kind.IN_PHASE: _word("IP|IN_PHASE"),
    Kind.WATER: _word("W|WATER"),
}
_IN_DESCRIPTION = {
    Kind.DIFFUSION: _word("DIFF(USION)?|DWI|ADC"),
    Kind.MAP: re.compile(r"^MIP\b|_MIP(_|$)"),
    Kind.SUBTRACTION: re.compile(r"^SUB(TRACT\w*)?(?![A-Z])|_SUB(_|$)"),
    Kind.FAT: re.compile(r"^FAT:|_F$|DIXON.*[_ ](F|FAT)$"),
    Kind.OPPOSED_PHASE: re.compile(r"^OUTPHASE:|_OPP$"),
    Kind.IN_PHASE: re.compile(r"^INPHASE:|(?<!WASH)_IN$"),
    Kind.WATER: re.compile(r"^WATER:|_W$|DIXON.*[_ ](W|WATER)$"),
}
# An original scan may be described by its purpose, as "wash-in" or "for sub".
_IN_DERIVED_DESCRIPTION = {
    Kind.MAP: _word(r"MIP|MAPS?|SER|PE\d|TTP|PEI|WASH[-_ ]?(IN|OUT)"),
    Kind.SUBTRACTION: _word(
        r"SUBS?|SUB?S?TRA[CK]\w*|SOTTR\w*|^S(DYN|E?.?THRIVE)\w*|\(.+\)\s*-\s*\(.+\)"
    ),
}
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
    echo: int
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
            (self.repetition_ms, other.repetition_ms, 0.1),
            (self.echo_ms, other.echo_ms, 0.03),
            (self.flip_degrees, other.flip_degrees, 0.03),
        )
        return self._labels() == other._labels() and all(
            math.isclose(own or 0, others or 0, rel_tol=within) for own, others, within in timings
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
        echo=frame.integer("EchoNumbers") or 1,
        repetition_ms=frame.number("RepetitionTime"),
        echo_ms=frame.number("EffectiveEchoTime", "EchoTime"),
        flip_degrees=frame.number("FlipAngle"),
    )


def _kind(frame: Attributes, type_text: str, description: str) -> Kind:
    if frame.number("DiffusionBValue") or frame.text("AcquisitionContrast") == "DIFFUSION":
        return Kind.DIFFUSION
    is_derived = frame.words("FrameType", "ImageType")[:1] == ("DERIVED",)
    if kind := _named_kind(type_text, description, is_derived):
        return kind
    return Kind.COMPLEX if frame.private_number(*_GE_IMAGE_TYPE, "<h") else Kind.PLAIN


@lru_cache(maxsize=64)
def _named_kind(type_text: str, description: str, is_derived: bool) -> Kind | None:
    searches = [(_IN_TYPE, type_text), (_IN_DESCRIPTION, description)]
    if is_derived:
        searches.append((_IN_DERIVED_DESCRIPTION, description))
    for kind in _IN_TYPE:
        if any(kind in words and words[kind].search(text) for words, text in searches):
            return kind
    return None
