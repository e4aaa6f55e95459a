"""A cohort as one method sees it."""

import time
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from dcenode.models.combiners import SliceLayout
from dcenode.models.errors import InputError
from dcenode.models.guard import TRAITS_VERSION, Guard, Traits
from dcenode.models.kinetics import choose_phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import (
    Arrays,
    Flags,
    FoldFitter,
    Indices,
    Method,
    Rows,
    UnscorableError,
)
from dcenode.models.model import checked_rows, row_areas, traits_seen_by
from dcenode.training.cache import Cache, key_of
from dcenode.training.cohort import Case, Cohort, Exclusion
from dcenode.training.progress import track
from dcenode.training.versions import versions


@dataclass(frozen=True, eq=False)
class FeatureTable:
    method: Method
    cohort: Cohort
    scored: Indices  # which of the cohort's lesions have rows
    rows: Rows
    layout: SliceLayout
    traits: Traits  # a row for each lesion
    excluded: tuple[Exclusion, ...]
    features_s: float  # when they were computed, which may have been in an earlier run

    @property
    def cases(self) -> list[Case]:
        return [self.cohort.cases[index] for index in self.scored]

    @property
    def malignant(self) -> Flags:
        return self.cohort.labels[self.scored]

    @property
    def patients(self) -> Indices:
        return self.cohort.patient_numbers[self.scored]

    def guard(self, lesions: Flags) -> Guard:
        """That of a model trained on these lesions."""
        phases = [case.lesion.phases for case in compress(self.cases, lesions)]
        return Guard.fit(
            self.traits[lesions], self._cut_short[lesions], phases, self.method.reads_curve
        )

    @cached_property
    def _cut_short(self) -> Flags:
        return np.array([bool(choose_phases(case.lesion).too_short) for case in self.cases])

    @cached_property
    def fitter(self) -> FoldFitter:
        return self.method.fold_fitter(self.rows, self.patients[self.layout.owner])

    @cached_property
    def key(self) -> str:
        """Stands for all that a fit on this table depends on."""
        lesions = [_rows_key(self.method, case.lesion) for case in self.cases]
        labels, patients = self.malignant.tolist(), self.patients.tolist()
        return key_of(self.method.name, self.method.settings(), lesions, labels, patients)


def describe_cohort(method: Method, cohort: Cohort, cache: Cache) -> FeatureTable:
    _require_room(method, cohort)
    scored, entries, excluded = [], [], []
    cases = track(cohort.cases, len(cohort.cases), f"Features of {method.name}")
    for index, case in enumerate(cases):
        try:
            entries.append(_entry(method, case.lesion, cache))
        except UnscorableError as error:
            excluded.append(Exclusion(case.patient, case.name, str(error), method.name))
        else:
            scored.append(index)
    if not scored:
        raise InputError(f"{method.name} can score none of the lesions: {excluded[0].reason}")
    return FeatureTable(
        method,
        cohort,
        np.array(scored),
        rows=np.concatenate([entry["rows"] for entry in entries]),
        layout=SliceLayout.of([entry["areas"] for entry in entries]),
        traits=np.array([entry["traits"] for entry in entries]),
        excluded=tuple(excluded),
        features_s=sum(float(entry["seconds"]) for entry in entries),
    )


def _require_room(method: Method, cohort: Cohort) -> None:
    # The crops' slices are quicker to count, and are never fewer than the rows.
    if sum(len(case.lesion.mask) for case in cohort.cases) > method.max_rows:
        rows = sum(len(row_areas(method, case.lesion)) for case in cohort.cases)
        if rows > method.max_rows:
            raise InputError(
                f"{method.name} takes at most {method.max_rows:,} lesion slices, "
                f"and the cohort has {rows:,}"
            )


def _rows_key(method: Method, lesion: Lesion) -> str:
    facts = [lesion.content_hash, lesion.times_s, lesion.age_years, lesion.side]
    return key_of(versions(), TRAITS_VERSION, method.description_key(), facts)


def _entry(method: Method, lesion: Lesion, cache: Cache) -> Arrays:
    key = _rows_key(method, lesion)
    if (entry := cache.get(key)) is None:
        start = time.perf_counter()
        rows, areas = checked_rows(method, lesion)
        seconds, traits = np.array(time.perf_counter() - start), traits_seen_by(method, lesion)
        entry = {"rows": rows, "areas": areas, "traits": traits, "seconds": seconds}
        cache.put(key, entry)
    return entry
