"""Finds the table in a CSV, TSV or XLSX label sheet, and gives its cells as text."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import charset_normalizer

from dcenode.models.errors import InputError

MAX_SHEET_MB = 10
# A sheet has too little text to tell other code pages apart, so the user names those.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_SEPARATORS = ",;\t|: "
# A column's own name first, then others that it goes by; letter case and punctuation aside.
_COLUMN_NAMES = {
    "patient": ("patient", "patientid"),
    "label": ("label", "pathology", "diagnosis"),
    "image": ("image",),
    "mask": ("mask",),
    "roi": ("roi", "roiname"),
    "study": ("study", "studyuid", "studyinstanceuid", "accession", "accessionnumber"),
    "age": ("age", "ageyears"),
    "times_s": ("timess", "times"),
}
# What zipfile and openpyxl raise on damage. A flipped flag reads as encryption: RuntimeError.
_WORKBOOK_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ParseError, LookupError, TypeError, ValueError),
)

_Lines = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class SheetRow:
    number: int  # as an editor or a spreadsheet counts, from 1
    cells: dict[str, str]  # by column; a column that the sheet lacks is empty
    other_labels: dict[str, str]  # by title, from further columns that could be the label's


def read_cells(path: Path, encoding: str | None = None) -> list[SheetRow]:
    if not path.is_file():
        raise InputError(
            f"the label sheet {path} {'is no file' if path.exists() else 'is missing'}"
        )
    if path.stat().st_size > MAX_SHEET_MB * 2**20:
        raise InputError(f"{path} is over {MAX_SHEET_MB} MB, which is too large for a label sheet")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a format that is not read; save it as XLSX or CSV")
    rows = _workbook_table(path) if zipfile.is_zipfile(path) else _text_table(path, encoding)
    if rows is None:
        raise InputError(f"{path} has no header row with the columns `patient` and `label`")
    if not rows:
        raise InputError(f"{path} has no rows under its header")
    return rows


def _text_table(path: Path, encoding: str | None) -> list[SheetRow] | None:
    encodings = [encoding] if encoding else _USUAL_ENCODINGS
    decoded = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1e3).best()
    if decoded is None:
        raise InputError(f"{path} is neither XLSX nor text in {' or '.join(encodings)}")
    # The separator is the one under which a header appears.
    tables = (_table(path, _lines(path, str(decoded), mark)) for mark in _SEPARATORS)
    return next((table for table in tables if table is not None), None)


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = [*io.StringIO(text, newline=None), "\n"]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, start=1):
            # A quote that is never closed swallows the rows below it, up to the added last line.
            if reader.line_num == len(lines) and cells:
                raise InputError(f"{path}, row {number}: a quote is not closed")
            yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}") from error


def _workbook_table(path: Path) -> list[SheetRow] | None:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except _WORKBOOK_FAULTS as error:
        raise InputError(f"{path} is no readable XLSX workbook: {error}") from error
    tables = {
        sheet.title: table
        for sheet in workbook.worksheets
        if (table := _table(path, _sheet_lines(sheet))) is not None
    }
    if len(tables) > 1:
        raise InputError(f"{path} has labels on several sheets ({', '.join(tables)}); keep one")
    return next(iter(tables.values()), None)


def _sheet_lines(sheet: Any) -> _Lines:
    return enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), start=1)


def _shown(cell: Any) -> str:
    """A number formatted as 000 shows, and means, its leading zeros."""
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _table(path: Path, lines: _Lines) -> list[SheetRow] | None:
    tidy = ((number, [_tidy(cell) for cell in cells]) for number, cells in lines)
    for number, header in tidy:
        if columns := _columns(f"{path}, row {number}", header):
            break
    else:
        return None
    also_labels = [
        at
        for at, cell in enumerate(header)
        if _title(cell) in _COLUMN_NAMES["label"] and at != columns["label"]
    ]
    rows = []
    for number, cells in tidy:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {number}: it has more cells than the header; "
                "put quotes around a value that holds the separator"
            )
        if any(cells) and cells != header:
            found = {name: cells[at] for name, at in columns.items() if at < len(cells)}
            others = {header[at]: cells[at] for at in also_labels if at < len(cells)}
            rows.append(SheetRow(number, dict.fromkeys(_COLUMN_NAMES, "") | found, others))
    return rows


def _tidy(cell: str) -> str:
    """Pasted text brings invisible characters and no-break spaces along."""
    visible = (letter for letter in cell if unicodedata.category(letter) != "Cf")
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", "".join(visible))).strip()


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _columns(place: str, cells: list[str]) -> dict[str, int] | None:
    """Where each column is, if this row is the header."""
    titles = [_title(cell) for cell in cells]
    present = {
        column: title
        for column, names in _COLUMN_NAMES.items()
        if (title := next((name for name in names if name in titles), None))
    }
    if not {"patient", "label"} <= present.keys():
        return None
    for column, title in present.items():
        if titles.count(title) > 1:
            raise InputError(f"{place}: the header has the column `{column}` more than once")
    return {column: titles.index(title) for column, title in present.items()}
