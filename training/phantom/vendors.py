"""How each maker's scanner words a T1-weighted 3-D gradient-echo dynamic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dcenode.training.phantom.layout import Vendor

Attributes = Mapping[str, Any]  # by DICOM keyword


@dataclass(frozen=True)
class Dialect:
    manufacturer: str
    description: str
    signed_pixels: bool
    series_step: int  # between the numbers of successive series
    sequence: Attributes


DIALECTS: dict[Vendor, Dialect] = {
    "siemens": Dialect(
        "SIEMENS",
        "t1_fl3d_dyn",
        signed_pixels=False,
        series_step=1,
        sequence={
            "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
            "ScanningSequence": "GR",
            "SequenceVariant": ["SP", "OSP"],
            "ScanOptions": "FS",
            "SequenceName": "*fl3d1",
            "RepetitionTime": 9.8,
            "EchoTime": 4.76,
            "FlipAngle": 25,
        },
    ),
    "ge": Dialect(
        "GE MEDICAL SYSTEMS",
        "Vibrant MultiPhase",
        signed_pixels=True,
        series_step=1,
        sequence={
            "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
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
    ),
    "philips": Dialect(
        "Philips Medical Systems",
        "dyn_eTHRIVE",
        signed_pixels=False,
        series_step=100,
        sequence={
            "ImageType": ["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"],
            "ScanningSequence": "GR",
            "SequenceVariant": "SP",
            "ScanOptions": "FS",
            "RepetitionTime": 5.1,
            "EchoTime": 2.5,
            "FlipAngle": 12,
        },
    ),
}
