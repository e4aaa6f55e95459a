"""How each maker's scanner words a T1-weighted 3-D gradient-echo dynamic and its by-products."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydicom import DataElement

from dcenode.training.phantom.layout import Vendor

Attributes = Mapping[Any, Any]  # values by DICOM keyword, and private elements by tag
ImageKind = Literal[
    "magnitude", "phase", "water", "fat", "subtraction", "mip", "map", "registered", "diffusion"
]

PHILIPS_CREATOR = "Philips MR Imaging DD 001"


@dataclass(frozen=True)
class Dialect:
    manufacturer: str
    description: str
    signed_pixels: bool
    series_step: int  # between the numbers of successive series
    sequence: Attributes
    image_types: Mapping[ImageKind, str]


def ge_component(kind: ImageKind) -> Attributes:
    """GE tells phase from magnitude images only in a private element."""
    return {
        0x00430010: DataElement(0x00430010, "LO", "GEMS_PARM_01"),
        0x0043102F: DataElement(0x0043102F, "SS", int(kind == "phase")),
    }


DIALECTS: dict[Vendor, Dialect] = {
    "siemens": Dialect(
        "SIEMENS",
        "t1_fl3d_dyn",
        signed_pixels=False,
        series_step=1,
        sequence={
            "ScanningSequence": "GR",
            "SequenceVariant": ["SP", "OSP"],
            "ScanOptions": "FS",
            "SequenceName": "*fl3d1",
            "RepetitionTime": 9.8,
            "EchoTime": 4.76,
            "FlipAngle": 25,
        },
        image_types={
            "magnitude": r"ORIGINAL\PRIMARY\M\ND",
            "phase": r"ORIGINAL\PRIMARY\P\ND",
            "water": r"DERIVED\PRIMARY\DIXON\WATER\ND",
            "fat": r"DERIVED\PRIMARY\DIXON\FAT\ND",
            "subtraction": r"DERIVED\PRIMARY\M\SUB\ND",
            "mip": r"DERIVED\PRIMARY\PROJECTION IMAGE\MIP\ND",
            "map": r"DERIVED\PRIMARY\WI\ND",
            "registered": r"DERIVED\PRIMARY\M\ND\MOCO",
            "diffusion": r"ORIGINAL\PRIMARY\DIFFUSION\NONE\ND",
        },
    ),
    "ge": Dialect(
        "GE MEDICAL SYSTEMS",
        "Vibrant MultiPhase",
        signed_pixels=True,
        series_step=1,
        sequence={
            "ScanningSequence": "RM",
            "SequenceVariant": "OSP",
            "ScanOptions": ["SAT_GEMS", "VB_GEMS", "EDR_GEMS"],
            "RepetitionTime": 8.4,
            "EchoTime": 4.2,
            "InversionTime": 15,
            "FlipAngle": 20,
            "TriggerTime": 0,
            "ContrastBolusAgent": "NONE",
        },
        image_types={
            "magnitude": r"ORIGINAL\PRIMARY\OTHER",
            "phase": r"ORIGINAL\PRIMARY\OTHER",
            "water": r"DERIVED\PRIMARY\DIXON\WATER",
            "fat": r"DERIVED\PRIMARY\DIXON\FAT",
            "subtraction": r"DERIVED\SECONDARY\PROCESSED",
            "mip": r"DERIVED\SECONDARY\PROJECTION IMAGE\IVI",
            "map": r"DERIVED\SECONDARY\PROCESSED",
            "registered": r"DERIVED\SECONDARY\PROCESSED",
            "diffusion": r"ORIGINAL\PRIMARY\OTHER",
        },
    ),
    "philips": Dialect(
        "Philips Medical Systems",
        "dyn_eTHRIVE",
        signed_pixels=False,
        series_step=100,
        sequence={
            "ScanningSequence": "GR",
            "SequenceVariant": "SP",
            "ScanOptions": "FS",
            "RepetitionTime": 5.1,
            "EchoTime": 2.5,
            "FlipAngle": 12,
        },
        image_types={
            "magnitude": r"ORIGINAL\PRIMARY\M_FFE\M\FFE",
            "phase": r"ORIGINAL\PRIMARY\PHASE MAP\P\FFE",
            "water": r"DERIVED\PRIMARY\W\W\DERIVED",
            "fat": r"DERIVED\PRIMARY\F\F\DERIVED",
            # These keep the type of their source, so only the description says what they are.
            "subtraction": r"ORIGINAL\PRIMARY\M_FFE\M\FFE",
            "registered": r"ORIGINAL\PRIMARY\M_FFE\M\FFE",
            "mip": r"ORIGINAL\PRIMARY\PROJECTION IMAGE\M\FFE",
            "map": r"ORIGINAL\PRIMARY\WASHIN_UNSPECIFI\WASHIN\UNSPECIFIED",
            "diffusion": r"ORIGINAL\PRIMARY\M_SE\M\SE",
        },
    ),
}
