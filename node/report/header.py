"""What all our objects share: who made them, and the attributes that file them by their images."""

import re
from importlib.metadata import version
from typing import Any

import highdicom as hd
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from dcenode.models.errors import InputError
from dcenode.node.dicom.attributes import Attributes, parse_date
from dcenode.node.dicom.files import parse, reading
from dcenode.node.dicom.instance import PRODUCT, Instance
from dcenode.node.report import concepts
from dcenode.node.report.result import StudyResult

RELEASE = version(PRODUCT)

# Archives match on these, so they go back exactly as they came, valid or not.
_IDENTIFIERS = ("PatientID", "AccessionNumber", "StudyID", "StudyInstanceUID")
_NAMES = ("PatientName", "ReferringPhysicianName")
_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f\\]")  # in a single value
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")


def new_instance() -> dict[str, Any]:
    """The arguments that highdicom takes for every kind of object."""
    return {
        "sop_instance_uid": generate_uid(None),
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": RELEASE,
        "specific_character_set": "ISO_IR 192",
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def equipment() -> hd.ContributingEquipment:
    return hd.ContributingEquipment(
        manufacturer=PRODUCT,
        purpose_of_reference=concepts.PROCESSING_EQUIPMENT,
        manufacturer_model_name=PRODUCT,
        software_versions=RELEASE,
    )


def clean_header(result: StudyResult) -> Dataset:
    """An image's header, with every required attribute present, and valid or empty."""
    if result.study is None:
        raise InputError("a DICOM result needs DICOM images to refer to")
    located = result.located
    source = located[0][1].stack.first.instance if located else result.study.representative
    with reading(source.path), source.path.open("rb") as file:
        header = Attributes(parse(file, pixels=False))
        values = {keyword: header.text(keyword) for keyword in (*_IDENTIFIERS, *_NAMES)}
        for keyword in ("PatientBirthDate", "StudyDate"):
            day = parse_date(header.text(keyword))
            values[keyword] = day.isoformat().replace("-", "") if day and day.year > 1000 else ""
        time = header.text("StudyTime").replace(":", "")
        values["StudyTime"] = time if _TIME.fullmatch(time) else ""
        sex = header.text("PatientSex").upper()
        values["PatientSex"] = sex if sex in ("F", "M", "O") else ""
        for keyword in ("IssuerOfPatientID", "StudyDescription"):
            if text := header.text(keyword):
                values[keyword] = text[:64]
    cleaned = reference_to(source)
    for keyword, value in values.items():
        _set(cleaned, keyword, _FORBIDDEN.sub(" ", value))
    return cleaned


def reference_to(instance: Instance) -> Dataset:
    """All that highdicom needs of an object in order to cite it."""
    reference = Dataset()
    _set(reference, "StudyInstanceUID", instance.study_uid)
    _set(reference, "SeriesInstanceUID", instance.series_uid)
    _set(reference, "SOPClassUID", instance.sop_class)
    _set(reference, "SOPInstanceUID", instance.uid)
    return reference


def _set(dataset: Dataset, keyword: str, value: str) -> None:
    dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
