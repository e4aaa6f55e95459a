"""Takes a due job, and either says why it waits or makes its report."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from io import BytesIO

import structlog
from pydicom import dcmread

from dcenode.models.errors import InputError
from dcenode.models.prediction import Classifier
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.dicom.reasons import Code
from dcenode.node.dicom.study import group_studies
from dcenode.node.dicom.survey import Survey, survey_study
from dcenode.node.report.objects import ResultObject, build_objects
from dcenode.node.services.assess import assess_study, rehearse
from dcenode.node.services.readiness import Hold, apply_hold, hold_for, settling
from dcenode.node.store import leases, results, summaries
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import State

_MOVED = "Its ROI objects were drawn on the images of another study, and are reported with those."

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

    def run_next(self) -> bool:
        """Whether a job was due."""
        lease = leases.claim(
            self.database, timedelta(seconds=self.settings.jobs.timeout_s), self.process_id
        )
        if lease is None:
            return False
        try:
            self._run(lease)
        except leases.LeaseLostError:
            log.warning("lease lost", job=lease.job_id)
        except Exception as error:  # noqa: BLE001 - one study must not stop the others
            cause = str(error) if isinstance(error, InputError) else loggable(error)
            state = leases.fail(self.database, lease, cause, self.settings.jobs.tries)
            log.error("try failed", job=lease.job_id, cause=loggable(error), state=state)
        return True

    def _run(self, lease: leases.Lease) -> None:
        instances = self._instances(lease)
        study = next((s for s in group_studies(instances) if s.uid == lease.study_uid), None)
        survey = survey_study(study, self.settings.selection) if study else None
        earlier = results.newest_first(self.database, lease.job_id)
        fingerprint = self._fingerprint(lease, survey) if survey else ""
        if not study and any(instance.study_uid == lease.study_uid for instance in instances):
            apply_hold(self.database, lease, Hold(State.MOVED, _MOVED))
        elif earlier and earlier[0].fingerprint == fingerprint:
            apply_hold(self.database, lease, Hold(State.DONE))
        elif hold := hold_for(self.database, survey, lease, self.settings, reported=bool(earlier)):
            apply_hold(self.database, lease, hold)
        elif survey and leases.start(self.database, lease):
            self._report(lease, survey, fingerprint, earlier)

    def _instances(self, lease: leases.Lease) -> list[Instance]:
        """From the index, without opening a file unless its summary is of another release."""
        instances, renewed = [], []
        for summary in summaries.summaries(self.database, lease.job_id):
            path = self.folder.root / summary.file
            if summary.version == SUMMARY_VERSION:
                instances.append(Instance.from_json(summary.text, path))
            else:
                instances.append(instance := read_instance(path))
                renewed.append(replace(summary, version=SUMMARY_VERSION, text=instance.to_json()))
        if renewed:
            summaries.replace_summaries(self.database, renewed)
        # Of two copies of an instance in related studies, the first is the one that counts.
        return sorted(instances, key=lambda instance: instance.study_uid != lease.study_uid)

    def _fingerprint(self, lease: leases.Lease, survey: Survey) -> str:
        """The survey knows objects by UID, so it cannot tell when one has been superseded."""
        asked = results.reprocessings(self.database, lease.job_id)
        superseded = summaries.superseded_copies(self.database, lease.job_id)
        return f"{survey.fingerprint}/{asked}+{superseded}"

    def _report(
        self,
        lease: leases.Lease,
        survey: Survey,
        fingerprint: str,
        earlier: list[results.StoredResult],
    ) -> None:
        assessed = assess_study(survey, self.classifier, [one.findings for one in earlier])
        # A series can hold all the phases that it declares, with its pre-contrast scan apart.
        lacks_pre = any(entry.code is Code.MISSING_PRE_CONTRAST for entry in assessed.not_assessed)
        if lacks_pre and (hold := settling(lease, self.settings, self.database.clock())):
            apply_hold(self.database, lease, hold)
            return
        findings = json.loads(json.dumps(assessed.to_json()))  # as the database gives it back
        previous = earlier[0] if earlier else None
        if (
            previous
            and previous.fingerprint.partition("+")[0] == fingerprint.partition("+")[0]
            and previous.findings == findings
        ):
            apply_hold(
                self.database, lease, Hold(State.DONE)
            )  # a copy under an old UID was only encoded anew
            return
        predecessor = dcmread(self.folder.root / previous.report_file) if previous else None
        objects = build_objects(
            assessed, self.settings.objects, predecessor, plain_sr=self.settings.plain_sr
        )
        result = results.NewResult(
            revision=len(earlier) + 1,
            fingerprint=fingerprint,
            findings=findings,
            outputs=list(map(_encoded, objects)),
        )
        results.finish(self.database, self.folder, lease, result, self.settings.routes)
        log.info("reported", job=lease.job_id, revision=result.revision)


def _encoded(made: ResultObject) -> results.NewOutput:
    content = BytesIO()
    made.dataset.save_as(content, enforce_file_format=True)
    return results.NewOutput(made.kind, str(made.dataset.SOPInstanceUID), content.getvalue())
