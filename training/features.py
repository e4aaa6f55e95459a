"""A cohort as one method sees it."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dcenode.models.combiners import SliceLayout
from dcenode.models.errors import InputError
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, Indices, Method, Rows, UnscorableError
from dcenode.models.model import checked_rows
from dcenode.training.cache import Cache, key_of
from dcenode.training.cohort import Case, Cohort, Exclusion
from dcenode.training.progress import track
from dcenode.training.versions import versions


@dataclass(frozen=True, eq=False)
class FeatureTable:
    method: Method
    cases: tuple[Case, ...]
    rows: Rows
    layout: SliceLayout
    excluded: tuple[Exclusion, ...]
    features_s: float  # when they were computed, which may have been in an earlier run

    @cached_property
    def malignant(self) -> Flags:
        return np.array([case.malignant for case in self.cases])

    @cached_property
    def patients(self) -> Indices:
        """A number for each lesion's patient."""
        return np.unique([case.patient for case in self.cases], return_inverse=True)[1]

    @cached_property
    def key(self) -> str:
        """Stands for all that a fit on this table depends on."""
        lesions = [_rows_key(self.method, case.lesion) for case in self.cases]
        labels, patients = self.malignant.tolist(), self.patients.tolist()
        return key_of(self.method.name, self.method.settings(), lesions, labels, patients)


def describe_cohort(method: Method, cohort: Cohort, cache: Cache) -> FeatureTable:
    cases, entries, excluded = [], [], []
    for case in track(cohort.cases, len(cohort.cases), f"Features of {method.name}"):
        try:
            entries.append(_entry(method, case.lesion, cache))
        except UnscorableError as error:
            excluded.append(Exclusion(case.patient, case.name, str(error), method.name))
        else:
            cases.append(case)
    if not cases:
        raise InputError(f"{method.name} can score none of the lesions: {excluded[0].reason}")
    return FeatureTable(
        method,
        tuple(cases),
        rows=np.concatenate([entry["rows"] for entry in entries]),
        layout=SliceLayout.of([entry["areas"] for entry in entries]),
        excluded=tuple(excluded),
        features_s=sum(float(entry["seconds"]) for entry in entries),
    )


def _rows_key(method: Method, lesion: Lesion) -> str:
    facts = [lesion.content_hash, lesion.times_s, lesion.age_years, lesion.side]
    return key_of(versions(), method.description_key(), facts)


def _entry(method: Method, lesion: Lesion, cache: Cache) -> Arrays:
    key = _rows_key(method, lesion)
    if (entry := cache.get(key)) is None:
        start = time.perf_counter()
        rows, areas = checked_rows(method, lesion)
        entry = {"rows": rows, "areas": areas, "seconds": np.array(time.perf_counter() - start)}
        cache.put(key, entry)
    return entry
