"""What all our objects share: who made them, and the attributes that file them by their images."""

import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import highdicom as hd
from pydicom import DataElement, Dataset, config
from pydicom.charset import python_encoding
from pydicom.datadict import dictionary_VR
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from dcenode.models.errors import InputError
from dcenode.node.dicom.attributes import Attributes, parse_date
from dcenode.node.dicom.files import parse, reading
from dcenode.node.dicom.instance import PRODUCT, Instance
from dcenode.node.report import concepts
from dcenode.node.report.result import StudyResult

RELEASE = version(PRODUCT)

_REQUIRED_TEXTS = (
    "PatientID",
    "PatientName",
    "AccessionNumber",
    "StudyID",
    "ReferringPhysicianName",
)
_OPTIONAL_TEXTS = ("IssuerOfPatientID", "StudyDescription")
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
    source = _subject(result)
    with reading(source.path), source.path.open("rb") as file:
        header = Attributes(parse(file, pixels=False))
        values = {
            keyword: header.text(keyword) for keyword in ("StudyInstanceUID", *_REQUIRED_TEXTS)
        }
        for keyword in ("PatientBirthDate", "StudyDate"):
            day = parse_date(header.text(keyword))
            values[keyword] = day.isoformat().replace("-", "") if day and day.year > 1000 else ""
        time = header.text("StudyTime").replace(":", "")
        values["StudyTime"] = time if _TIME.fullmatch(time) else ""
        sex = header.text("PatientSex").upper()
        values["PatientSex"] = sex if sex in ("F", "M", "O") else ""
        for keyword in _OPTIONAL_TEXTS:
            if text := header.text(keyword):
                values[keyword] = text.encode()[:64].decode(errors="ignore")
    cleaned = reference_to(source)
    for keyword, value in values.items():
        _set(cleaned, keyword, _FORBIDDEN.sub(" ", value))
    return cleaned


def restore_identifiers(datasets: Iterable[Dataset], result: StudyResult) -> None:
    """Archives match on these, so they go back byte for byte, valid or not.

    That takes the images' character set. Where it cannot hold an ROI's name, UTF-8 stays.
    """
    source = _subject(result)
    with reading(source.path), source.path.open("rb") as file:
        header = parse(file, pixels=False)
        keywords = [one for one in (*_REQUIRED_TEXTS, *_OPTIONAL_TEXTS) if one in header]
        stored = {keyword: header.get_item(keyword).value for keyword in keywords}
        character_set = Attributes(header).values("SpecificCharacterSet")
    codec = python_encoding.get(character_set[0], "ascii") if len(character_set) == 1 else "ascii"
    for dataset in datasets:
        texts = "".join(str(one.value) for one in dataset.iterall() if one.keyword == "TextValue")
        if texts.encode(codec, errors="replace").decode(codec) != texts:
            continue
        del dataset.SpecificCharacterSet
        if character_set:
            _set(dataset, "SpecificCharacterSet", list(character_set))
        for keyword, value in stored.items():
            _set(dataset, keyword, value)


def _subject(result: StudyResult) -> Instance:
    if result.study is None:
        raise InputError("a DICOM result needs DICOM images to refer to")
    located = result.located
    return located[0][1].stack.first.instance if located else result.study.representative


def reference_to(instance: Instance) -> Dataset:
    """All that highdicom needs of an object in order to cite it."""
    reference = Dataset()
    _set(reference, "StudyInstanceUID", instance.study_uid)
    _set(reference, "SeriesInstanceUID", instance.series_uid)
    _set(reference, "SOPClassUID", instance.sop_class)
    _set(reference, "SOPInstanceUID", instance.uid)
    return reference


def _set(dataset: Dataset, keyword: str, value: object) -> None:
    dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
