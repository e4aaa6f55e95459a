"""The report is sent first. Whatever happens next, its pictures follow once, and agree with it."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from pydicom import dcmread

from dcenode.models.prediction import ModelIdentity, Prediction
from dcenode.node.services import jobs
from dcenode.node.store import leases, outbox, results

PACS = "A@host:1"


class Killed(BaseException):
    """Passes every handler, so that nothing is tidied up."""


@dataclass
class Classifier:
    probability: float = 0.8
    sha256: str = "a"

    @property
    def identity(self):
        return ModelIdentity("size", None, None, 0.5, self.sha256)

    def predict(self, lesion):
        return Prediction("malignant", self.probability, {"Shape": 1.0}, {2: self.probability})


@pytest.fixture
def drawn(monkeypatch):
    """The revision and the findings of each drawing."""
    seen, draw = [], jobs.build_pictures

    def watched(result, kinds, revision):
        seen.append((revision, results.storable(result.to_json())))
        return draw(result, kinds, revision)

    monkeypatch.setattr(jobs, "build_pictures", watched)
    return seen


@pytest.fixture
def cut_off(parts, study, monkeypatch):
    """A job whose worker was killed as it began to draw."""

    def die(*arguments):
        raise Killed

    parts.configure(destinations=[PACS])
    parts.send(*study(roi_format="rtstruct").paths)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(jobs, "build_pictures", die)
        parts.work(classifier=Classifier())
    assert (parts.job()["state"], owed(parts)) == ("running", ["1-report-1"])
    leases.give_back(parts.database, "")


def owed(parts):
    return [Path(one.file).stem for one in outbox.due(parts.database, PACS)]


def test_after_a_kill_the_pictures_show_the_numbers_that_were_sent(parts, cut_off, drawn):
    (report,) = parts.reports()
    job = parts.work(classifier=Classifier(probability=0.8001))  # as on another processor

    assert owed(parts) == ["1-report-1", "1-key-image-1"]
    assert drawn == [(1, job["results"][0]["findings"])]
    assert parts.reports() == [report]
    assert job["state"] == "sending"
    assert results.newest_first(parts.database, 1)[0].is_finished


@pytest.mark.parametrize("changed", ["model", "roi"])
def test_a_change_meanwhile_gives_a_new_revision(parts, study, cut_off, drawn, changed):
    if changed == "roi":
        edited = dcmread(study(roi_format="rtstruct").roi_paths[0])
        del edited.ROIContourSequence[0].ContourSequence[0]
        parts.send(edited)
    job = parts.work(classifier=Classifier(sha256="b" if changed == "model" else "a"))

    assert owed(parts) == ["1-report-1", "2-report-1", "2-key-image-1"]
    assert drawn == [(2, job["results"][1]["findings"])]
    assert all(result.is_finished for result in results.newest_first(parts.database, 1))


def test_a_fault_in_drawing_fails_the_job_and_not_its_report(parts, study, monkeypatch):
    parts.configure(destinations=[PACS])
    parts.send(*study().paths)
    monkeypatch.setattr(jobs, "build_pictures", lambda *arguments: 1 / 0)
    states = [parts.work(after_s=5)["state"] for _ in range(3)]

    assert states == ["waiting", "waiting", "failed"]
    assert owed(parts) == ["1-report-1"]


def test_a_late_worker_adds_no_pictures(parts, study, monkeypatch):
    def outstay_the_lease(*arguments, draw=jobs.build_pictures):
        monkeypatch.undo()
        leases.give_back(parts.database, "")
        parts.work()
        return draw(*arguments)

    parts.configure(destinations=[PACS])
    parts.send(*study().paths)
    monkeypatch.setattr(jobs, "build_pictures", outstay_the_lease)
    job = parts.work()

    assert owed(parts) == ["1-report-1", "1-key-image-1"]
    for one in job["results"][0]["objects"]:
        assert dcmread(one["file"]).SOPInstanceUID == one["uid"]


def test_findings_are_fit_for_any_database():
    findings = {"name": "a\0b\\u0000", "curve": (1.0, float("nan"), float("inf"))}

    assert results.storable(findings) == {"name": "a b\\u0000", "curve": [1.0, None, None]}
