import socket
from datetime import datetime

import pytest
from pydicom import uid
from pynetdicom import AE, evt

from dcenode.node.config.settings import Outbox
from dcenode.node.services.courier import Courier, back_off
from dcenode.node.store import admin, outbox


class Archive:
    """A peer that answers each C-STORE as it is told to."""

    def __init__(self, sop_class=uid.Comprehensive3DSRStorage):
        self.answers, self.offered = [], []
        self.entity = AE("ARCHIVE")
        self.entity.add_supported_context(sop_class, uid.ImplicitVRLittleEndian)
        handlers = [(evt.EVT_C_STORE, self._store)]
        server = self.entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        self.name = f"ARCHIVE@127.0.0.1:{server.server_address[1]}"

    def _store(self, event):
        self.offered.append(event.dataset.SOPInstanceUID)
        answer = self.answers.pop(0) if self.answers else 0
        if answer == "abort":
            event.assoc.abort()
        return answer


@pytest.fixture
def archive(request):
    archive = Archive(*getattr(request, "param", ()))
    yield archive
    archive.entity.shutdown()


@pytest.fixture
def dead():
    """A port that is ours, and that nobody listens on."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder


def named(holder):
    return f"DEAD@127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def reported(parts, study):
    def report(*destinations, seeds=(1,), **settings):
        routes = [{"address": address, "objects": ["report"]} for address in destinations]
        parts.configure(destinations=routes, **settings)
        for seed in seeds:
            parts.send(*study(seed).paths)
            parts.work()

    return report


def deliver(parts):
    for destination in parts.settings.destinations:
        Courier(parts.database, parts.folder, parts.settings, destination).deliver_due()
    return parts.job()


def test_the_back_off_doubles_up_to_its_cap():
    delays = [back_off(failures, Outbox()).total_seconds() for failures in (0, 1, 2, 6, 10**6)]
    assert delays == [1, 2, 4, 60, 60]


@pytest.mark.parametrize(
    ("answer", "problem"), [(0xA700, "status 0xA700"), ("abort", "aborted or did not answer")]
)
def test_a_report_that_was_not_stored_is_sent_again_with_the_same_uid(
    parts, reported, archive, answer, problem
):
    archive.answers = [answer]
    reported(archive.name)
    job = deliver(parts)
    assert job["state"] == "sending" and problem in job["reason"]
    assert deliver(parts)["state"] == "sending"
    parts.clock.advance(seconds=1)
    assert deliver(parts)["state"] == "done"
    assert archive.offered == [job["results"][0]["report_uid"]] * 2


def test_a_warning_counts_as_stored_and_a_refused_report_holds_up_no_other(
    parts, reported, archive
):
    archive.answers = [0xC000, 0xB000]
    reported(archive.name, seeds=(1, 2))
    assert (deliver(parts)["state"], parts.job("2")["state"]) == ("sending", "done")


@pytest.mark.parametrize("archive", [[uid.MRImageStorage]], indirect=True)
def test_a_destination_that_takes_no_reports_is_named(parts, reported, archive):
    reported(archive.name)
    assert "does not accept Comprehensive 3D SR Storage" in deliver(parts)["reason"]


def test_a_destination_that_rejects_the_node_is_named(parts, reported, archive):
    archive.entity.require_calling_aet = ["SOMEONE"]
    reported(archive.name)
    assert "rejected the association: Calling AE title" in deliver(parts)["reason"]


def test_a_destination_that_never_answers_times_out(parts, reported, dead):
    dead.listen()
    reported(named(dead), timeouts={"acse_s": 0.2})
    assert "did not answer the association request" in deliver(parts)["reason"]


def test_an_outage_is_outlasted_in_one_line_of_history(parts, reported, archive, dead):
    reported(named(dead), archive.name)
    for _ in range(8):
        parts.clock.advance(hours=8)
        job = deliver(parts)
    unsent, sent = job["results"][0]["deliveries"]
    assert (unsent["failures"], sent["state"], len(archive.offered)) == (8, "sent", 1)
    assert (datetime.fromisoformat(unsent["next_try_at"]) - parts.clock.now).total_seconds() == 60
    assert [event["kind"] for event in job["events"]].count("unsent") == 1
    assert "cannot connect" in job["reason"]
    admin.retry_job(parts.database, "1")
    assert len(outbox.due(parts.database, named(dead))) == 1


def test_unsent_reports_follow_a_corrected_destination(parts, reported, archive, dead):
    reported(named(dead))
    outbox.resume(parts.database, {})
    assert "no longer in the settings" in parts.job()["reason"]
    parts.configure(destinations=[archive.name])
    outbox.resume(parts.database, parts.settings.routes)
    assert (deliver(parts)["state"], len(archive.offered)) == ("done", 1)


def test_a_kind_that_a_destination_refuses_holds_up_no_report_and_can_be_dropped(
    parts, study, archive
):
    parts.configure(destinations=[archive.name])
    parts.send(*study().paths)
    parts.work()
    job = deliver(parts)
    assert "does not accept Secondary Capture" in job["reason"]
    assert archive.offered == [job["results"][0]["report_uid"]]

    outbox.resume(parts.database, {archive.name: ["report"]})
    assert parts.job()["state"] == "done"
