"""What the rows of a label sheet mean. Any doubt is an error that names the row."""

import re
from dataclasses import dataclass
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.training.sheet_cells import SheetRow, read_cells

_BENIGN = re.compile(r"benign|b|0([.,]0+)?", re.IGNORECASE)
_MALIGNANT = re.compile(r"malignant|m|1([.,]0+)?", re.IGNORECASE)
_NOT_GIVEN = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
_MAX_AGE_YEARS = 120
_LEAST_DYNAMIC_S = 30


@dataclass(frozen=True)
class LabelRow:
    sheet: Path
    number: int
    patient: str
    malignant: bool
    image: Path | None = None
    mask: Path | None = None
    roi: str = ""
    study: str = ""
    age_years: float | None = None
    times_s: tuple[float, ...] | None = None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.sheet}, row {self.number}: {problem}")


def read_label_sheet(path: Path, encoding: str | None = None) -> list[LabelRow]:
    rows: dict[object, LabelRow] = {}
    for cells in read_cells(path, encoding):
        try:
            row = _parse(path, cells)
        except ValueError as error:
            raise InputError(f"{path}, row {cells.number}: {error}") from error
        lesion = (
            (row.image, row.mask) if row.image else (row.patient, row.study, row.roi.casefold())
        )
        if lesion in rows:
            raise row.error(f"it is a duplicate of row {rows[lesion].number}")
        rows[lesion] = row
    return list(rows.values())


def _parse(sheet: Path, row: SheetRow) -> LabelRow:
    cells = row.cells
    if not cells["patient"]:
        raise ValueError("the patient is empty")
    malignant = _label(cells["label"])
    # A `label` can be a mask's value or a reader's call, with the truth under `pathology`.
    for title, text in row.other_labels.items():
        if (_BENIGN if malignant else _MALIGNANT).fullmatch(text):
            raise ValueError(
                f"the label is {cells['label']!r}, but the column {title!r} says {text!r}; "
                "rename the column that is not the label"
            )
    if bool(cells["image"]) != bool(cells["mask"]):
        raise ValueError("a NIfTI lesion needs both an image and a mask")
    return LabelRow(
        sheet=sheet,
        number=row.number,
        patient=cells["patient"],
        malignant=malignant,
        image=_path(sheet, cells["image"]),
        mask=_path(sheet, cells["mask"]),
        roi=cells["roi"],
        study=cells["study"],
        age_years=_age(cells["age"]),
        times_s=_times(cells["times_s"]),
    )


def _label(text: str) -> bool:
    if not (_BENIGN.fullmatch(text) or _MALIGNANT.fullmatch(text)):
        raise ValueError(f"the label {text!r} is not benign/malignant, B/M or 0/1")
    return bool(_MALIGNANT.fullmatch(text))


def _path(sheet: Path, text: str) -> Path | None:
    return sheet.parent / text.replace("\\", "/") if text else None


def _age(text: str) -> float | None:
    if text.casefold() in _NOT_GIVEN:
        return None
    found = re.fullmatch(r"(\d+(?:[.,]\d+)?)\s*(?:y|years?)?", text, re.IGNORECASE)
    if not found or not 0 < _number(found[1]) <= _MAX_AGE_YEARS:
        raise ValueError(f"the age {text!r} is not a number of years up to {_MAX_AGE_YEARS}")
    return _number(found[1])


def _times(text: str) -> tuple[float, ...] | None:
    if text.casefold() in _NOT_GIVEN:
        return None
    bare = text.strip("[]() ")
    # A comma is a decimal mark only where something else separates the times.
    parts = re.split(r"\s*[;|]\s*|,?\s+", bare)
    parts = parts if len(parts) > 1 else bare.split(",")
    if not all(re.fullmatch(r"-?\d+([.,]\d+)?", part) for part in parts):
        raise ValueError(f"times_s {text!r} is not a list of seconds such as '0 60 120'")
    times_s = tuple(_number(part) - _number(parts[0]) for part in parts)
    if 0 < times_s[-1] < _LEAST_DYNAMIC_S:
        raise ValueError(
            f"times_s {text!r} spans under {_LEAST_DYNAMIC_S} s; give seconds, not minutes"
        )
    return times_s


def _number(text: str) -> float:
    return float(text.replace(",", "."))
