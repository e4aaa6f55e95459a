"""The attributes that file our objects under their images' patient and study."""

import re
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap

from pydicom.charset import custom_encoders, default_encoding, python_encoding
from pydicom.datadict import keyword_dict

from dcenode.models.errors import InputError
from dcenode.node.dicom.attributes import Attributes, parse_date
from dcenode.node.dicom.files import reading
from dcenode.node.dicom.header import HeaderLimits, read_header
from dcenode.node.dicom.instance import Instance
from dcenode.node.report.encoding import Item
from dcenode.node.report.result import StudyResult

UTF_8 = "ISO_IR 192"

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


@dataclass(frozen=True)
class Filing:
    source: Instance
    cleaned: dict[str, str]  # every required attribute, valid or empty
    stored: dict[str, bytes]  # archives match on these, so they go back byte for byte
    character_set: tuple[str, ...]

    def attributes_for(self, text: str) -> tuple[Item, str]:
        """Of an object that holds this text, and the codec to write it in.

        The stored bytes need the images' character set. If that cannot hold the text, it is UTF-8.
        """
        codec = python_encoding.get("\\".join(self.character_set), default_encoding)
        if codec == default_encoding or codec in custom_encoders:
            codec = "ascii"
        if text.encode(codec, errors="replace").decode(codec) != text:
            return {**self.cleaned, "SpecificCharacterSet": UTF_8}, "utf-8"
        named = {"SpecificCharacterSet": "\\".join(self.character_set)}
        return {**self.cleaned, **self.stored, **(named if self.character_set else {})}, codec


def read_filing(result: StudyResult) -> Filing:
    if result.study is None:
        raise InputError("a DICOM result needs DICOM images to refer to")
    located = result.located
    source = located[0][1].stack.first.instance if located else result.study.representative
    with (
        reading(source.path),
        source.path.open("rb") as file,
        mmap(file.fileno(), 0, access=ACCESS_READ) as content,
    ):
        elements = read_header(content, HeaderLimits()).elements
        tags = {keyword: keyword_dict[keyword] for keyword in (*_REQUIRED_TEXTS, *_OPTIONAL_TEXTS)}
        stored = {
            keyword: elements.raw(tag) for keyword, tag in tags.items() if tag in elements.places
        }
        header = Attributes(elements)
        character_set = tuple(map(str, header.values("SpecificCharacterSet")))
        return Filing(source, _cleaned(header), stored, character_set)


def _cleaned(header: Attributes) -> dict[str, str]:
    values = {keyword: header.text(keyword) for keyword in ("StudyInstanceUID", *_REQUIRED_TEXTS)}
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
    return {keyword: _FORBIDDEN.sub(" ", value) for keyword, value in values.items()}
