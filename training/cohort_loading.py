"""From a label sheet to a cohort, through the loaders that the node uses."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.node.config.selection import Selection
from dcenode.training.cohort import Case, Cohort, Exclusion
from dcenode.training.label_sheet import LabelRow, read_label_sheet
from dcenode.training.progress import track


def cohort_from_sheet(
    sheet: Path,
    images: Path | None = None,
    selection: Selection | None = None,
    encoding: str | None = None,
) -> Cohort:
    """DICOM rows are looked up under `images`, by default the sheet's folder."""
    rows = read_label_sheet(sheet, encoding)
    found = list(_nifti_cases([row for row in rows if row.image]))
    if dicom_rows := [row for row in rows if not row.image]:
        # Imported late, since NIfTI cohorts need no DICOM library.
        from dcenode.training.dicom_cohort import cases_for_rows

        found += cases_for_rows(dicom_rows, images or sheet.parent, selection or Selection())
    return _cohort(found)


def cohort_from_rois(images: Path, selection: Selection | None = None) -> Cohort:
    from dcenode.training.dicom_cohort import cases_labelled_by_roi

    return _cohort(cases_labelled_by_roi(images, selection or Selection()))


def _cohort(found: Iterable[Case | Exclusion]) -> Cohort:
    entries = list(found)
    cases = [entry for entry in entries if isinstance(entry, Case)]
    # Sorted, so that the order of a sheet's rows changes no result.
    cases.sort(key=lambda case: (case.patient, case.lesion.content_hash, case.row or 0))
    return Cohort(tuple(cases), tuple(entry for entry in entries if isinstance(entry, Exclusion)))


def _nifti_cases(rows: list[LabelRow]) -> Iterator[Case | Exclusion]:
    if not rows:
        return
    from dcenode.node.dicom.nifti import load_nifti

    for row in rows:
        for path in (row.image, row.mask):
            if path and not os.path.isfile(path):  # noqa: PTH113 (false for an overlong name too)
                raise row.error(f"there is no file {path}")
    spellings: dict[str, str] = {}
    owners: dict[Path, LabelRow] = {}
    for row in track(rows, len(rows), "Loading lesions"):
        assert row.image and row.mask
        # p01 and P01 are one patient: taken as two, she would be on both sides of a fold.
        patient = spellings.setdefault(row.patient.casefold(), row.patient)
        owner = owners.setdefault(row.image.resolve(), row)
        if owner.patient.casefold() != patient.casefold():
            raise row.error(f"its image belongs to patient {owner.patient!r} in row {owner.number}")
        name = row.roi or row.mask.name
        try:
            lesion = load_nifti(row.image, row.mask, times_s=row.times_s, age_years=row.age_years)
        except InputError as error:
            yield Exclusion(patient, name, f"row {row.number}: {error}")
        else:
            yield Case(patient, name, lesion, row.malignant, row.study, row.number)
