"""Takes a due job, and either says why it waits or makes its report."""

import gc
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from io import BytesIO

import structlog
from pydicom import Dataset, dcmread

from dcenode.models.errors import InputError
from dcenode.models.prediction import Classifier
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.reasons import Code
from dcenode.node.dicom.study import group_studies
from dcenode.node.dicom.survey import Survey, survey_study
from dcenode.node.report.objects import build_pictures
from dcenode.node.report.result import LesionResult, StudyResult
from dcenode.node.report.structured import build_report
from dcenode.node.services.assess import assess_study, rehearse
from dcenode.node.services.readiness import MOVED, Hold, apply_hold, hold_for
from dcenode.node.services.recall import Recall
from dcenode.node.store import leases, results, summaries
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import State

log = structlog.get_logger()


@dataclass(frozen=True)
class JobRunner:
    database: Database
    folder: DataFolder
    settings: Settings
    classifier: Classifier | None
    process_id: str = ""

    def warm_up(self) -> None:
        """Pays now for what the first study would otherwise wait for."""
        rehearse(self.classifier)
        # A full collection would walk all that torch has imported, in the middle of some job.
        gc.collect()
        gc.freeze()

    def run_next(self) -> bool:
        """Whether a job was due."""
        duration = timedelta(seconds=self.settings.jobs.timeout_s)
        while (lease := leases.claim(self.database, duration, self.process_id)) is None:
            if not self._recall.read_some_ahead():
                return False
        try:
            self._try(lease)
        except leases.LeaseLostError:
            log.warning("lease lost", job=lease.job_id)
        return True

    def _try(self, lease: leases.Lease) -> None:
        try:
            self._run(lease)
        except leases.LeaseLostError:
            raise
        except Exception as error:  # noqa: BLE001 - one study must not stop the others
            cause = str(error) if isinstance(error, InputError) else loggable(error)
            state = leases.fail(self.database, lease, cause, self.settings.jobs.tries)
            log.error("try failed", job=lease.job_id, cause=loggable(error), state=state)

    @cached_property
    def _recall(self) -> Recall:
        return Recall(self.database, self.folder)

    def _run(self, lease: leases.Lease) -> None:
        instances = self._recall.instances(lease.job_id)
        # Of two copies of an instance in related studies, the first is the one that counts.
        instances.sort(key=lambda instance: instance.study_uid != lease.study_uid)
        study = next((s for s in group_studies(instances) if s.uid == lease.study_uid), None)
        survey = None
        if study:
            stacks = self._recall.stacks(lease.job_id, study)
            survey = survey_study(study, self.settings.selection, stacks)
            if not survey.has_lesion_roi:
                self._recall.expect_lesion_on(survey.measurable)
        earlier = results.newest_first(self.database, lease.job_id)
        fingerprint = self._fingerprint(lease, survey) if survey else ""
        is_reported = bool(earlier) and earlier[0].fingerprint == fingerprint
        if not study and any(instance.study_uid == lease.study_uid for instance in instances):
            apply_hold(self.database, lease, Hold(State.MOVED, MOVED))
        elif is_reported and earlier[0].is_finished:
            apply_hold(self.database, lease, Hold(State.DONE))
        elif not is_reported and (
            hold := hold_for(self.database, survey, lease, self.settings, reported=bool(earlier))
        ):
            apply_hold(self.database, lease, hold)
        elif survey and leases.start(self.database, lease):
            self._assess(lease, survey, fingerprint, earlier)

    def _fingerprint(self, lease: leases.Lease, survey: Survey) -> str:
        """The survey knows objects by UID, so it cannot tell when one has been superseded."""
        asked = results.reprocessings(self.database, lease.job_id)
        superseded = summaries.superseded_copies(self.database, lease.job_id)
        return f"{survey.fingerprint}/{asked}+{superseded}"

    def _assess(
        self,
        lease: leases.Lease,
        survey: Survey,
        fingerprint: str,
        earlier: list[results.StoredResult],
    ) -> None:
        assessed = assess_study(survey, self.classifier, [one.findings for one in earlier])
        # A series can hold all the phases that it declares, with its pre-contrast scan apart.
        lacks_pre = any(entry.code is Code.MISSING_PRE_CONTRAST for entry in assessed.not_assessed)
        if lacks_pre and (
            hold := hold_for(
                self.database, survey, lease, self.settings, reported=bool(earlier), in_doubt=True
            )
        ):
            apply_hold(self.database, lease, hold)
        elif not earlier or not (reported := _as_reported(assessed, fingerprint, earlier[0])):
            self._report(lease, assessed, fingerprint, earlier)
        elif earlier[0].is_finished:  # a copy under an old UID was only encoded anew
            apply_hold(self.database, lease, Hold(State.DONE))
        else:
            self._add_pictures(lease, reported, earlier[0].revision)

    def _report(
        self,
        lease: leases.Lease,
        assessed: StudyResult,
        fingerprint: str,
        earlier: list[results.StoredResult],
    ) -> None:
        """The report leaves first: drawing takes longer than all the rest."""
        revision = len(earlier) + 1
        last_file = self.folder.root / earlier[0].report_file if earlier else None
        predecessor = dcmread(last_file) if last_file and last_file.exists() else None  # or erased
        plain = self.settings.plain_sr
        report = build_report(assessed, predecessor, plain=plain, first_number=revision)
        findings = results.storable(assessed.to_json())
        result = results.NewResult(revision, fingerprint, findings, [_encoded("report", report)])
        has_pictures = self.settings.objects - {"report"}
        keep = results.begin if has_pictures else results.finish
        keep(self.database, self.folder, lease, result, self.settings.routes)
        log.info("reported", job=lease.job_id, revision=revision)
        if has_pictures:
            self._add_pictures(lease, assessed, revision)

    def _add_pictures(self, lease: leases.Lease, assessed: StudyResult, revision: int) -> None:
        rest = [_encoded(*one) for one in build_pictures(assessed, self.settings.objects, revision)]
        results.complete(self.database, self.folder, lease, revision, rest, self.settings.routes)


def _as_reported(
    assessed: StudyResult, fingerprint: str, last: results.StoredResult
) -> StudyResult | None:
    """The result exactly as the last report gave it, or None if it calls for a new revision."""
    if last.fingerprint.partition("+")[0] != fingerprint.partition("+")[0]:
        return None
    stored = last.findings["lesions"]
    if last.fingerprint == fingerprint and len(stored) == len(assessed.lesions):
        # On another processor, one model's answer to the same pixels differs in its last digits.
        lesions = map(LesionResult.with_prediction_of, assessed.lesions, stored)
        assessed = replace(assessed, lesions=tuple(lesions))
    return assessed if results.storable(assessed.to_json()) == last.findings else None


def _encoded(kind: str, dataset: Dataset) -> results.NewOutput:
    content = BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return results.NewOutput(kind, str(dataset.SOPInstanceUID), content.getvalue())
