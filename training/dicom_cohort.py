"""Joins labels to the lesions in a folder of DICOM studies, by name and never by order."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dcenode.node.config.selection import Selection
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.loading import LoadedLesion, load_lesions
from dcenode.node.dicom.reasons import Code, NotAssessed, counted
from dcenode.node.dicom.study import Study
from dcenode.node.dicom.survey import survey_study
from dcenode.training.cohort import Case, Exclusion
from dcenode.training.label_sheet import LabelRow
from dcenode.training.progress import say, track
from dcenode.training.roi_labels import label_from_roi

# Spreadsheets change letter case and drop leading zeros. The exact id is always tried first.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: unicodedata.normalize("NFKC", text).casefold(),
    lambda text: text.lstrip("0") if text.isdecimal() else text,
)


@dataclass(frozen=True, eq=False)
class _Found:
    study: Study
    entry: LoadedLesion | NotAssessed

    @property
    def name(self) -> str:
        return self.entry.name if isinstance(self.entry, NotAssessed) else self.entry.roi.name

    @property
    def number(self) -> int | None:
        return None if isinstance(self.entry, NotAssessed) else self.entry.roi.number

    @property
    def is_roi(self) -> bool:
        return not (isinstance(self.entry, NotAssessed) and self.entry.code == Code.NO_LESION_ROI)

    def left_out(self, reason: str) -> Exclusion:
        """A lesion that could not be loaded keeps its own reason."""
        own = self.entry.reason if isinstance(self.entry, NotAssessed) else reason
        return Exclusion(self.study.patient_id, self.name, own)

    def labelled(self, malignant: bool, row: LabelRow | None = None) -> Case | Exclusion:
        if isinstance(self.entry, NotAssessed):
            return self.left_out("")
        lesion = self.entry.lesion
        if row and row.age_years is not None:
            lesion = replace(lesion, age_years=row.age_years)
        number = row.number if row else None
        return Case(self.study.patient_id, self.name, lesion, malignant, self.study.uid, number)


def cases_for_rows(
    rows: list[LabelRow], images: Path, selection: Selection
) -> Iterator[Case | Exclusion]:
    studies = _studies_by_patient(images)
    patients_rows: dict[str, list[LabelRow]] = defaultdict(list)
    for row in rows:
        patients_rows[_patient_of(row, studies, images)].append(row)
    for patient in track(sorted(patients_rows), len(patients_rows), "Loading patients"):
        found = _load(studies[patient], selection)
        taken: dict[_Found, LabelRow] = {}
        for row in patients_rows[patient]:
            lesion = _lesion_of(row, found)
            if (other := taken.setdefault(lesion, row)) is not row:
                raise row.error(f"it is a duplicate of row {other.number}: both fit one lesion")
            yield lesion.labelled(row.malignant, row)
        yield from (
            one.left_out("no row of the sheet names it") for one in found if one not in taken
        )
    for patient in sorted(studies.keys() - patients_rows.keys()):
        yield Exclusion(patient, "", "the sheet has no row for this patient")


def cases_labelled_by_roi(images: Path, selection: Selection) -> Iterator[Case | Exclusion]:
    studies = _studies_by_patient(images)
    readings: Counter[tuple[str, bool]] = Counter()
    for patient in track(sorted(studies), len(studies), "Loading patients"):
        for found in _load(studies[patient], selection):
            if isinstance(found.entry, NotAssessed) or not patient:
                yield found.left_out("the study has no patient id, so it fits no fold")
                continue
            roi = found.entry.roi
            texts = " / ".join(repr(text) for text in (roi.name, roi.description) if text)
            if (malignant := label_from_roi(roi.name, roi.description or "")) is None:
                yield found.left_out(f"no clear label in {texts}")
            else:
                readings[texts, malignant] += 1
                yield found.labelled(malignant)
    for (texts, malignant), count in sorted(readings.items()):
        say(f"Read {texts} as {'malignant' if malignant else 'benign'}: {counted(count, 'lesion')}")


def _studies_by_patient(images: Path) -> dict[str, list[Study]]:
    found = scan([images], lambda files: track(files, len(files), "Reading headers"))
    studies = defaultdict(list)
    for study in found.studies:
        studies[study.patient_id].append(study)
    return dict(studies)


def _load(studies: list[Study], selection: Selection) -> list[_Found]:
    return [
        _Found(study, entry)
        for study in studies
        for entry in load_lesions(survey_study(study, selection))
    ]


def _matching(text: str, known: Iterable[str]) -> set[str]:
    candidates = set(known)
    for spell in _SPELLINGS:
        if same := {one for one in candidates if one and spell(one) == spell(text)}:
            return same
    return set()


def _patient_of(row: LabelRow, patients: Iterable[str], images: Path) -> str:
    same = _matching(row.patient, patients)
    if not same:
        raise row.error(f"it fits no lesion: {images} holds no patient {row.patient!r}")
    if len(same) > 1:
        raise row.error(f"{row.patient!r} fits several patients: {', '.join(sorted(same))}")
    return same.pop()


def _lesion_of(row: LabelRow, found: list[_Found]) -> _Found:
    rois = fits = [one for one in found if one.is_roi]
    if row.study:
        accessions = _matching(row.study, (one.study.accession for one in fits))
        fits = [
            one for one in fits if row.study == one.study.uid or one.study.accession in accessions
        ]
    if row.roi:
        names = _matching(row.roi, (one.name for one in fits))
        named = [one for one in fits if one.name in names]
        fits = named or [one for one in fits if row.roi == f"#{one.number}"]
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise row.error(
            f"it fits several lesions: {_listed(fits)}; "
            "give the name or #number in a `roi` column, or the UID in a `study` column"
        )
    raise row.error(f"it fits no lesion: the patient has {_listed(rois) or 'no lesion ROI'}")


def _listed(found: list[_Found]) -> str:
    several_studies = len({one.study.uid for one in found}) > 1
    return ", ".join(
        repr(one.name)
        + (f" (#{one.number})" if one.number is not None else "")
        + (f" in study {one.study.uid}" if several_studies else "")
        for one in found
    )
