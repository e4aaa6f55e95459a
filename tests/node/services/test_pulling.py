"""The pull's timing and its guards, against an archive that can be made to misbehave."""

import threading
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from pydicom import Dataset, config, dcmread, uid
from pynetdicom import AE, evt

from dcenode.node.config.selection import Selection
from dcenode.node.net import query
from dcenode.node.services.pulling import Puller
from dcenode.node.services.wanted_series import could_matter
from dcenode.node.store import pausing
from dcenode.node.store.database import Database

WEEK_S = 7 * 24 * 3600
KEYS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}


class Archive:
    def __init__(self, parts):
        self.parts, self.objects, self.questions, self.sent = parts, [], [], []
        self.refused_series, self.before_answering = set(), lambda: None
        entity = AE("QR")
        for sop_class in (query.FIND_CLASS, query.GET_CLASS, query.MOVE_CLASS):
            entity.add_supported_context(sop_class)
        entity.add_supported_context(uid.MRImageStorage, scu_role=True, scp_role=True)
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_GET, self._get)]
        handlers += [(evt.EVT_C_MOVE, lambda _: iter([(None, None)]))]
        self.server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        self.configure()

    def configure(self, method="get"):
        address = f"QR@127.0.0.1:{self.server.server_address[1]}"
        self.parts.configure(pull={"address": address, "method": method}, settle_s=600)
        settings = self.parts.settings
        self.puller = Puller(settings, settings.pull, self.parts.receiver)

    def hold(self, *paths):
        self.objects += map(dcmread, paths)

    def run(self, after_s):
        """A look, a turn for the pull, and another look."""
        self.parts.work(after_s=after_s)
        self.puller.pull_next()
        return self.parts.work(after_s=0.5)

    def _matching(self, event):
        self.questions.append(asked := event.identifier)
        self.before_answering()
        keys = [key for key in (*KEYS.values(), "PatientID") if asked.get(key)]
        return [one for one in self.objects if all(one.get(k) in asked.get(k) for k in keys)]

    def _find(self, event):
        key = KEYS[event.identifier.QueryRetrieveLevel]
        for found in {one.get(key): one for one in self._matching(event)}.values():
            answer = Dataset()
            for element in event.identifier:
                answer.add(found.get(element.tag, element))
            yield 0xFF00, answer

    def _get(self, event):
        found = self._matching(event)
        yield len(found)
        for one in found:
            if one.SeriesInstanceUID in self.refused_series:
                yield 0xA702, None
            self.sent.append(one.SOPInstanceUID)
            yield 0xFF00, one


@pytest.fixture
def parts(parts, request):
    if hasattr(request, "param"):
        with closing(Database(request.getfixturevalue("postgresql")(), parts.clock)) as database:
            yield replace(parts, database=database)
    else:
        yield parts


@pytest.fixture
def archive(parts):
    archive = Archive(parts)
    yield archive
    archive.server.shutdown()


@pytest.fixture
def per_phase(study):
    """Its headers do not say how many phases there are, so three of four look whole."""
    return study(series="per-phase", declare_phases=False)


def phases(job):
    return [len(result["findings"]["lesions"][0]["mean_signal"]) for result in job["results"]]


@pytest.mark.parametrize("parts", ["postgresql"], indirect=True)
def test_only_what_is_missing_is_fetched_once_sender_and_operator_allow(parts, archive, per_phase):
    archive.hold(*per_phase.paths)
    parts.send(*per_phase.roi_paths)
    archive.run(after_s=29)
    parts.send(*per_phase.image_paths[:10])
    parts.clock.advance(seconds=31)
    archive.puller.pull_next()  # no worker has seen those images
    parts.work()
    repeating_itself = parts.begin_sending(per_phase.image_paths[0])
    archive.run(after_s=1)
    repeating_itself.close()
    pausing.pause(parts.database, ["receive"], "operator")
    archive.run(after_s=1)
    assert archive.questions == []

    pausing.resume(parts.database, ["receive"], "operator")
    assert phases(archive.run(after_s=1)) == [4]
    assert sorted(archive.sent) == sorted(one.SOPInstanceUID for one in archive.objects[10:32])
    archive.questions.clear()
    parts.send(*per_phase.paths)
    assert (phases(archive.run(after_s=WEEK_S)), archive.questions) == ([4], [])


def test_half_a_pull_is_never_reported(parts, archive, per_phase):
    archive.hold(*per_phase.paths)
    archive.refused_series.add(per_phase.series_uids[-1])
    parts.send(*per_phase.roi_paths, *per_phase.image_paths[:24])
    assert "status 0xA702" in archive.run(after_s=30)["reason"]
    job = archive.run(after_s=WEEK_S)
    assert (job["state"], job["results"]) == ("failed", [])


def test_a_later_try_that_is_cut_off_is_half_a_pull_too(parts, archive, per_phase):
    archive.hold(*per_phase.phase_paths[1])
    parts.send(*per_phase.roi_paths)
    assert "has no more of it" in archive.run(after_s=30)["reason"]
    archive.hold(*per_phase.phase_paths[0], *per_phase.phase_paths[2])

    def stop_during_the_next_series():
        if archive.questions[-1].QueryRetrieveLevel == "SERIES" and len(archive.sent) == 16:
            archive.puller.stop()

    archive.before_answering = stop_during_the_next_series
    archive.run(after_s=30)
    assert "have not come" in parts.work(after_s=3600)["reason"]
    archive.before_answering = lambda: None
    archive.configure()
    assert phases(archive.run(after_s=1)) == [3]


def test_a_dynamic_in_doubt_has_its_separate_pre_contrast_series_fetched(
    parts, archive, study, edit
):
    written = study(seed=9, series="pre-apart", phase_numbers="none")
    posts = [path for phase in written.phase_paths[1:] for path in phase]
    edit(posts, NumberOfTemporalPositions=3)
    archive.hold(*written.paths)
    parts.send(*written.roi_paths, *posts)
    assert (phases(archive.run(after_s=30)), len(archive.sent)) == ([4], 8)


def test_a_study_that_looks_whole_is_not_held_by_an_archive_without_it(parts, archive, per_phase):
    parts.send(*per_phase.paths)
    assert "quiet for 600 s" in archive.run(after_s=30)["reason"]
    archive.questions.clear()
    assert (phases(archive.run(after_s=570)), archive.questions) == ([4], [])


def test_tries_grow_apart_say_why_once_and_end_at_the_deadline(parts, archive, per_phase):
    parts.send(*per_phase.roi_paths)
    pauses_s = []
    for _ in range(7):
        job = archive.run(after_s=pauses_s[-1] if pauses_s else 30)
        (errand,) = job["errands"]
        due_at = parts.clock().fromisoformat(errand["next_try_at"])
        pauses_s.append((due_at - parts.clock()) // timedelta(seconds=10) * 10 + 10)
    assert pauses_s == [30, 60, 120, 240, 480, 900, 900]
    assert sum("no MR series" in (event["detail"] or "") for event in job["events"]) == 1

    archive.questions.clear()
    job = archive.run(after_s=WEEK_S)
    assert job["results"][0]["findings"]["not_assessed"][0]["code"] == "no_images"
    assert (archive.questions, job["errands"]) == ([], [])


def test_an_unknown_move_destination_is_named(parts, archive, per_phase):
    archive.configure("move")
    archive.hold(*per_phase.phase_paths[1])
    parts.send(*per_phase.roi_paths)
    assert "does not know the move destination DCENODE" in archive.run(after_s=30)["reason"]


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("keyword", "value", "cause"),
    [
        ("StudyInstanceUID", "*", "UID is not valid"),
        ("StudyInstanceUID", "1.2\\1.3", "UID is not valid"),
        ("PatientID", "*", "another patient id"),
        ("PatientID", "", "another patient id"),
        ("PatientID", "somebody else", "another patient id"),
    ],
)
def test_an_roi_cannot_widen_the_query(parts, archive, per_phase, keyword, value, cause):
    archive.hold(*per_phase.paths)
    roi = dcmread(per_phase.roi_paths[0])
    with config.disable_value_validation():
        setattr(roi, keyword, value)
        parts.send(roi)
    assert cause in archive.run(after_s=30)["reason"]
    for asked in archive.questions:
        assert asked.StudyInstanceUID == per_phase.study_uid or asked.PatientID == "somebody else"
    assert archive.sent == []


def test_an_archives_answers_cannot_widen_or_flood_it(parts, archive, per_phase, monkeypatch):
    archive.hold(*per_phase.phase_paths[1])
    archive.objects[0].SOPInstanceUID = ""
    parts.send(*per_phase.roi_paths, per_phase.phase_paths[1][1])
    assert "UID is not valid" in archive.run(after_s=30)["reason"]
    monkeypatch.setitem(query.MAX_ANSWERS, "IMAGE", 3)
    assert "over 3 answers" in archive.run(after_s=30)["reason"]
    assert archive.sent == []


def test_a_stop_ends_the_wait_for_a_silent_archive_and_costs_no_try(parts, archive, per_phase):
    stopped = threading.Event()
    archive.before_answering = lambda: (archive.puller.stop(), stopped.wait())
    parts.send(*per_phase.roi_paths)
    (errand,) = archive.run(after_s=30)["errands"]
    stopped.set()
    assert (len(archive.questions), errand["tries"]) == (1, 0)


@pytest.mark.parametrize(
    ("modality", "description", "matters"),
    [
        ("MR", "", True),
        ("", "Ax VIBRANT pre", True),
        ("MR", "t1_fl3d_dyn_after_t2", True),
        ("MR", "t2_tirm_tra", False),
        ("MR", "ep2d_diff_ADC", False),
        ("MR", "t1_fl3d_SUB_MIP_TRA", False),
        ("MR", "research copy", False),
        ("SR", "", False),
    ],
)
def test_which_series_could_matter(modality, description, matters):
    series = query.Series("1", "2", modality, 3, description)
    assert could_matter(series, Selection(ignore_series=["research"])) is matters
