import socket
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from pydicom import uid
from pynetdicom import AE, evt

from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Outbox
from dcenode.node.services.back_off import back_off
from dcenode.node.services.courier import Courier
from dcenode.node.store import admin, outbox, processes, rerouting
from dcenode.node.store.schema import deliveries, events, outputs, pauses


class Archive:
    """A peer that answers each C-STORE as it is told to."""

    def __init__(self, sop_class=uid.Comprehensive3DSRStorage, port=0):
        self.answers, self.offered = [], []
        self.entity = AE("ARCHIVE")
        self.entity.add_supported_context(sop_class, uid.ImplicitVRLittleEndian)
        handlers = [(evt.EVT_C_STORE, self._store)]
        server = self.entity.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)
        self.name = f"ARCHIVE@127.0.0.1:{server.server_address[1]}"

    def _store(self, event):
        self.offered.append(event.dataset.SOPInstanceUID)
        answer = self.answers.pop(0) if self.answers else 0
        if callable(answer):
            answer = answer() or 0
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
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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
    assert "does not accept Comprehensive 3D SR Storage; set plain_sr" in deliver(parts)["reason"]


@pytest.mark.parametrize("archive", [[uid.ComprehensiveSRStorage]], indirect=True)
def test_the_advice_for_an_archive_without_3d_reports_ends_in_done(parts, reported, archive):
    reported(archive.name)
    assert "set plain_sr" in deliver(parts)["reason"]
    parts.settings = parts.settings.model_copy(update={"plain_sr": True})
    admin.reprocess_job(parts.database, "1")
    parts.work()
    job = deliver(parts)
    assert (job["state"], archive.offered) == ("done", [job["results"][1]["report_uid"]])
    assert job["events"][-1]["kind"] == "dropped"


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
    rerouting.follow(parts.database, {})
    assert "no longer in the settings" in parts.job()["reason"]
    parts.configure(destinations=[archive.name])
    rerouting.follow(parts.database, parts.settings.routes)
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

    rerouting.follow(parts.database, {archive.name: ["report"]})
    assert parts.job()["state"] == "done"


def courier_of(parts):
    return Courier(parts.database, parts.folder, parts.settings, parts.settings.destinations[0])


def change(parts, statement):
    with parts.database.write() as transaction:
        transaction.connection.execute(statement)


def rows(parts, query):
    with parts.database.read() as connection:
        return connection.execute(query).all()


def owe_copies(parts, count):
    """More deliveries like the first. Only the first has a file."""
    ((result_id, destination),) = rows(
        parts, sa.select(outputs.c.result_id, deliveries.c.destination).join(deliveries).limit(1)
    )
    first = len(rows(parts, outputs.select())) + 1
    ids = range(first, first + count)
    made = {"result_id": result_id, "kind": "report", "file": "none"}
    owed = {"job_id": 1, "destination": destination, "state": "pending", "failures": 0}
    with parts.database.write() as transaction:
        run, due = transaction.connection.execute, {"due_at": transaction.now}
        run(outputs.insert(), [made | {"id": one, "uid": f"1.2.{one}"} for one in ids])
        run(deliveries.insert(), [owed | due | {"output_id": one} for one in ids])


def test_a_weekends_backlog_costs_each_try_the_same_and_leaves_in_order(parts, reported, dead):
    reported(named(dead))
    courier = courier_of(parts)
    assert courier.deliver_due()
    for _ in range(64):
        owe_copies(parts, 50)
        parts.clock.advance(hours=1)
        assert courier.deliver_due() and not courier.deliver_due()
    owed = rows(parts, sa.select(deliveries.c.failures, deliveries.c.problem))
    assert [failures for failures, _ in owed] == [65] + [0] * 3200
    assert all("cannot connect" in problem for _, problem in owed)
    # One line when something new has to wait, and none for a try.
    lines = events.select().where(events.c.kind == "unsent")
    assert len(rows(parts, lines)) == 65
    for _ in range(10):
        parts.clock.advance(minutes=1)
        assert courier.deliver_due()
    assert len(rows(parts, lines)) == 65

    parts.clock.advance(minutes=1)
    archive = Archive(port=dead.getsockname()[1])
    try:
        assert courier.deliver_due() and len(archive.offered) == 1
    finally:
        archive.entity.shutdown()
    order = []
    while batch := outbox.due(parts.database, named(dead)):
        order += (ids := [delivery.id for delivery in batch])
        sent = deliveries.update().where(deliveries.c.id.in_(ids))
        change(parts, sent.values(state="sent", due_at=None))
    assert order == list(range(2, 3202))


def test_causes_that_alternate_do_not_grow_the_history(parts, reported, archive):
    archive.answers = [0xA700, 0xC000] * 3
    reported(archive.name)
    for _ in range(6):
        parts.clock.advance(minutes=1)
        job = deliver(parts)
    assert [event["kind"] for event in job["events"]].count("unsent") == 2


def test_a_retry_cuts_the_wait_of_an_outage_short(parts, reported, dead):
    reported(named(dead), outbox={"first_retry_s": 60})
    courier = courier_of(parts)
    assert courier.deliver_due()
    parts.clock.advance(seconds=1)
    assert not courier.deliver_due()
    admin.retry_job(parts.database, "1")
    assert courier.deliver_due()


def test_an_object_that_makes_the_peer_abort_holds_up_no_other(parts, reported, archive):
    archive.answers = ["abort"]
    reported(archive.name, seeds=(1, 2))
    courier = courier_of(parts)
    courier.deliver_due()
    parts.clock.advance(seconds=1)
    courier.deliver_due()
    assert (parts.job("1")["state"], parts.job("2")["state"]) == ("sending", "done")


def test_a_refused_class_is_no_outage(parts, study, archive):
    parts.configure(destinations=[archive.name], outbox={"first_retry_s": 60})
    courier = courier_of(parts)
    for seed in (1, 2):
        parts.send(*study(seed).paths)
        parts.work()
        courier.deliver_due()
        outbox.hasten(parts.database, archive.name)
        courier.deliver_due()  # key images alone, so the association fails
    assert len(archive.offered) == 2


@pytest.mark.parametrize("paused", ["role", "destination"])
def test_nothing_leaves_while_paused(parts, reported, archive, paused):
    reported(archive.name)
    name = Role.DELIVER if paused == "role" else archive.name
    change(parts, pauses.insert().values(name=name, since=parts.clock.now, actor="operator"))
    assert (deliver(parts)["state"], archive.offered) == ("sending", [])
    change(parts, pauses.update().values(name="OTHER@host:104"))
    assert deliver(parts)["state"] == "done"
    ((actor, detail),) = rows(
        parts, sa.select(events.c.actor, events.c.detail).where(events.c.kind == "sent")
    )
    assert actor == archive.name and archive.offered[0] in detail


@pytest.mark.parametrize("answer", [0, 0xA700])
@pytest.mark.parametrize("state", ["cancelled", "pending"])
def test_a_cancel_or_resend_during_a_send_stands(parts, reported, archive, state, answer):
    reported(archive.name, seeds=(1, 2))
    due_at = parts.clock.now + timedelta(hours=1) if state == "pending" else None
    order = deliveries.update().values(state=state, due_at=due_at)
    archive.answers = [lambda: change(parts, order) or answer]
    deliver(parts)
    assert rows(parts, sa.select(deliveries.c.state, deliveries.c.due_at)) == [(state, due_at)] * 2
    assert len(archive.offered) == 1


def test_a_file_under_another_uid_is_not_sent(parts, reported, archive):
    reported(archive.name)
    change(parts, outputs.update().where(outputs.c.id == 1).values(uid="1.2.3"))
    assert "is not the object that was made" in deliver(parts)["reason"] and not archive.offered


def test_routes_are_followed_only_when_a_worker_and_all_others_have_them(parts):
    def join(role, destination):
        process = processes.Process([role], routes=rerouting.digest({destination: ["report"]}))
        processes.show_life(parts.database, process, timedelta(seconds=30))
        return process.id

    join(Role.DELIVER, "NEW")
    assert not processes.agree_on_routes(parts.database)
    old = join(Role.WORK, "OLD")
    join(Role.WORK, "NEW")
    parts.clock.advance(minutes=5)  # a host that has crashed may come back
    assert not processes.agree_on_routes(parts.database)
    processes.forget(parts.database, [old])
    assert processes.agree_on_routes(parts.database)
