"""What all the objects of one study share: the patient, the clock and the source of UIDs."""

import uuid
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from dcenode.training.phantom.layout import CharacterSet, Layout
from dcenode.training.phantom.patient import Patient
from dcenode.training.phantom.scans import phase_times_s
from dcenode.training.phantom.vendors import DIALECTS, Attributes, Dialect

MODEL_NAME = "dcenode phantom"
TISSUE = Code("85756007", "SCT", "Tissue")
BREAST = Code("76752008", "SCT", "Breast")

_DAY = datetime(2020, 1, 15)
_LOCALISERS_S = 600  # from the start of the study to the dynamic

# SpecificCharacterSet, and "phantom" and "breast MRI" in a script that needs it.
_SCRIPTS: dict[CharacterSet, tuple[list[str], str, str]] = {
    "latin-1": (["ISO_IR 100"], "Phantom", "MR Breast"),
    "utf-8": (["ISO_IR 192"], "Fantôme", "IRM mammaire à 1,5 T"),
    "cyrillic": (["ISO_IR 144"], "Фантом", "Томография молочных желёз"),
    "japanese": (["", "ISO 2022 IR 87"], "ファントム", "乳房造影"),
    "chinese": (["GB18030"], "体模", "乳腺磁共振"),
}


def dataset(attributes: Attributes | None = None, /, **more: Any) -> Dataset:
    made = Dataset()
    values: dict[Any, Any] = {**(attributes or {}), **more}
    made.update(values)
    return made


def coded(code: Code) -> list[Dataset]:
    return [
        dataset(
            CodeValue=code.value,
            CodingSchemeDesignator=code.scheme_designator,
            CodeMeaning=code.meaning,
        )
    ]


def make_repeatable(made_by_highdicom: Dataset, dimensions_uid: str) -> None:
    """Removes the time stamp and the random UID that would make each run's files differ."""
    made_by_highdicom.pop("ContributingEquipmentSequence", None)
    for keyword in ("DimensionOrganizationSequence", "DimensionIndexSequence"):
        for item in made_by_highdicom.get(keyword, []):
            item.DimensionOrganizationUID = dimensions_uid


def decimals(values: Any, places: int = 6) -> list[str]:
    """Numbers short enough for a decimal string."""
    return [f"{round(value, places) + 0.0:.12g}" for value in np.ravel(values).tolist()]


@dataclass(frozen=True, eq=False)
class Exam:
    patient: Patient
    layout: Layout

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.layout.vendor]

    def uid(self, *what: object) -> str:
        return f"2.25.{uuid.uuid5(self._namespace, repr(what)).int}"

    def rng(self, *what: object) -> np.random.Generator:
        return np.random.default_rng(uuid.uuid5(self._namespace, repr(what)).int)

    def moment(self, after_pre_contrast_s: float) -> datetime:
        if self.layout.timing == "flattened":
            return _DAY
        start = _DAY + timedelta(hours=10, minutes=12)
        if self.layout.midnight:
            start = _DAY - timedelta(seconds=phase_times_s(self.patient, self.layout)[1] + 5)
        return start + timedelta(seconds=after_pre_contrast_s)

    def stamp(self, event: str, after_pre_contrast_s: float) -> Attributes:
        """The date and the time of an event, such as "Series" or "Content"."""
        moment = self.moment(after_pre_contrast_s)
        return {f"{event}Date": f"{moment:%Y%m%d}", f"{event}Time": f"{moment:%H%M%S.%f}"}

    @cached_property
    def header(self) -> Attributes:
        character_set, name, description = _SCRIPTS[self.layout.character_set]
        return {
            "SpecificCharacterSet": character_set,
            "PatientName": f"{name}^{self.patient.number:04}",
            "PatientID": self.patient.patient_id,
            "PatientBirthDate": "",
            "PatientSex": "F",
            "PatientAge": f"{self.patient.age_years:03}Y",
            "StudyInstanceUID": self.uid("study"),
            **self.stamp("Study", -_LOCALISERS_S),
            "StudyID": "1",
            "StudyDescription": description,
            "AccessionNumber": "",
            "ReferringPhysicianName": "",
            "FrameOfReferenceUID": self.uid("frame of reference"),
            "PositionReferenceIndicator": "",
            "Manufacturer": self.dialect.manufacturer,
            "ManufacturerModelName": MODEL_NAME,
            "DeviceSerialNumber": "0",
            "SoftwareVersions": "1",
        }

    @cached_property
    def _namespace(self) -> uuid.UUID:
        """Other pixels or headers get other UIDs; other ROIs of the same images do not."""
        patient = self.patient
        checksum = zlib.crc32(np.ascontiguousarray(patient.signal).data)
        key = (patient.patient_id, patient.protocol, checksum, self.layout.image_options)
        return uuid.uuid5(uuid.NAMESPACE_OID, repr(key))
