"""What Orthanc never does: answer on the same association, late, or not at all."""

from datetime import timedelta

import pytest
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, build_context, evt

from dcenode.node.net import commitment
from dcenode.node.net.contexts import COMMITMENT_CLASS, accepted_contexts
from dcenode.node.net.responses import KEEP_RESPONSES
from dcenode.node.services.retention import Purger
from dcenode.node.store import outbox


class Archive:
    def __init__(self, parts):
        self.parts, self.requests = parts, []
        entity = AE("PACS")
        entity.add_supported_context(COMMITMENT_CLASS)
        handlers = [KEEP_RESPONSES, (evt.EVT_N_ACTION, self._note)]
        self.server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        self.name = f"PACS@127.0.0.1:{self.server.server_address[1]}"
        parts.configure(retention={"days": 1, "commitment": self.name}, destinations=[self.name])
        self.purger = Purger(parts.settings, parts.database, parts.folder, "a process")

    def purge_after(self, **duration):
        self.parts.clock.advance(**duration)
        self.purger.purge_due()

    def commit(self, request):
        objects = frozenset(
            commitment.Reference(one.ReferencedSOPClassUID, one.ReferencedSOPInstanceUID)
            for one in request.ReferencedSOPSequence
        )
        return self.purger.take(commitment.Answer(request.TransactionUID, objects, ()))

    def _note(self, event):
        self.requests.append(event.action_information)
        self.association = event.assoc
        return 0, Dataset()


@pytest.fixture
def archive(parts):
    archive = Archive(parts)
    yield archive
    archive.server.shutdown()


@pytest.fixture
def expired(parts, archive, study, monkeypatch):
    monkeypatch.setattr(commitment, "_LINGER_S", 0)
    parts.send(*study().image_paths[:2])
    parts.work(after_s=timedelta(days=7).total_seconds())


def test_an_answer_on_the_same_association_covers_images_and_pictures(
    parts, archive, study, monkeypatch
):
    parts.send(*study().paths)
    made = {one["kind"]: one["uid"] for one in parts.work()["results"][0]["objects"]}
    for delivery in outbox.due(parts.database, archive.name):
        outbox.mark_sent(parts.database, delivery)
    statuses, ask = [], archive.purger._committer.ask

    def answer_while_it_lingers(transaction_uid, objects, take, is_over):
        def answer_once():
            if not statuses:
                report = (archive.requests[0], 1, COMMITMENT_CLASS, "1.2.840.10008.1.20.1.1")
                statuses.append(archive.association.send_n_event_report(*report)[0].Status)
            return is_over()

        ask(transaction_uid, objects, take, answer_once)

    monkeypatch.setattr(archive.purger._committer, "ask", answer_while_it_lingers)
    archive.purge_after(days=2)

    (request,) = archive.requests
    images = {dcmread(file).SOPInstanceUID for file in study().image_paths}
    asked = {one.ReferencedSOPInstanceUID for one in request.ReferencedSOPSequence}
    assert (asked, statuses) == (images | {made["key-image"]}, [0])
    assert len(parts.stored_files()) == 1


@pytest.mark.usefixtures("expired")
def test_silence_is_noted_once_and_only_the_latest_request_counts(parts, archive):
    for minutes in (2 * 24 * 60, 9, 1, 19, 1):
        archive.purge_after(minutes=minutes)
    assert len({request.TransactionUID for request in archive.requests}) == 3
    (why,) = (event["detail"] for event in parts.job()["events"] if event["kind"] == "kept")
    assert "has not answered" in why

    assert not archive.commit(archive.requests[1]) and len(parts.stored_files()) == 2
    assert archive.commit(archive.requests[2]) and parts.stored_files() == []


@pytest.mark.usefixtures("expired")
def test_what_arrived_after_the_request_is_not_covered(parts, archive, study):
    archive.purge_after(days=2)
    other = dcmread(study().roi_paths[0])
    other.SOPClassUID = uid.RawDataStorage
    del other.PerFrameFunctionalGroupsSequence
    parts.send(other)
    parts.clock.advance(days=2)
    archive.commit(archive.requests[0])
    assert len(parts.stored_files()) == 3
    archive.purge_after(minutes=1)
    assert archive.commit(archive.requests[1]) and parts.stored_files() == []


def test_its_context_is_accepted_only_when_commitment_is_set(parts, archive):
    proposed = [build_context(COMMITMENT_CLASS)]
    assert len(accepted_contexts(proposed, parts.settings)) == 1
    parts.configure()
    assert accepted_contexts(proposed, parts.settings) == []
