"""Objects are acknowledged before they are indexed, and no moment between the two loses one."""

import errno
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydicom import dcmread

from dcenode.node.dicom.files import reading
from dcenode.node.net.objects import Failure, RefusedError
from dcenode.node.services import backlog, entries, resends
from dcenode.node.services.recovery import recover
from dcenode.node.store import processes, purging
from dcenode.node.store.folder import StagedFile, instance_file
from dcenode.node.store.schema import feeds, instances


@pytest.fixture
def no_timer(monkeypatch):
    """As when the process dies before the next batch."""
    monkeypatch.setattr(backlog, "_INDEX_EVERY_S", 3600)


def rows(parts, table):
    columns = [column for column in table.c if column.name not in ("id", "received_at")]
    with parts.database.read() as connection:
        return sorted(connection.execute(sa.select(*columns)).all())


def test_an_open_association_is_indexed_without_waiting_for_its_end(parts, study, wait_for):
    intake = parts.begin_sending(*study().image_paths[:3])
    wait_for(lambda: parts.job()["instances"] == 3)
    intake.close()


def test_recovery_builds_the_rows_that_the_receiver_would_have(parts, study, no_timer):
    parts.send(*study().paths)
    expected = rows(parts, instances)
    with parts.database.write() as transaction:
        transaction.connection.execute(instances.delete())
    for file in parts.stored_files():
        file.unlink()

    parts.begin_sending(*study().paths)
    assert parts.work(after_s=3600)["instances"] == 0
    recover(parts.database, parts.folder)
    assert rows(parts, instances) == expected and rows(parts, feeds) == []
    assert parts.work(after_s=3600)["state"] == "done"


@pytest.mark.parametrize(
    "tear",
    [
        lambda content: b"",
        lambda content: content[:4096],
        lambda content: content[:4096] + bytes(len(content) - 4096),
        lambda content: bytes(4096) + content[4096:],
    ],
)
def test_a_file_that_a_power_cut_tore_is_never_used(parts, study, no_timer, tear):
    first, second = study().image_paths[3:5]
    intake = parts.begin_sending(first)
    acknowledged = set(parts.stored_files())
    parts.go_on_sending(intake, second)
    (unsynced,) = set(parts.stored_files()) - acknowledged
    unsynced.write_bytes(tear(unsynced.read_bytes()))
    recover(parts.database, parts.folder)
    assert parts.job()["instances"] == 1

    parts.send(second)
    stored = {(parts.folder.root / row.file).read_bytes()[128:] for row in rows(parts, instances)}
    assert stored == {first.read_bytes()[128:], second.read_bytes()[128:]}


def test_a_file_that_cannot_be_synced_is_refused_and_gone(parts, study, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(StagedFile, "sync", fail)
    with pytest.raises(RefusedError, match="Input/output error"):
        parts.send(study().image_paths[0])
    assert parts.stored_files() == []


def test_a_receiver_that_was_taken_for_dead_makes_sure_before_it_acknowledges(
    parts, study, no_timer
):
    first, second = study().image_paths[:2]
    processes.show_life(parts.database, processes.Process(id="a process"), timedelta(seconds=1))
    intake = parts.begin_sending(first)
    parts.clock.advance(seconds=1.5)
    recover(parts.database, parts.folder)
    assert len(rows(parts, feeds)) == 1  # the receiver still relies on it

    parts.clock.advance(seconds=60)
    recover(parts.database, parts.folder)
    assert (len(rows(parts, feeds)), parts.job()["instances"]) == (0, 1)
    parts.go_on_sending(intake, second)
    parts.clock.advance(seconds=60)
    recover(parts.database, parts.folder)
    assert parts.job()["instances"] == 2
    intake.close()
    assert parts.job()["instances"] == 2


def test_other_content_is_refused_even_before_the_first_copy_is_indexed(parts, study, no_timer):
    image = study().image_paths[0]
    other = dcmread(image)
    other.PixelData = other.PixelData[::-1]
    first = parts.begin_sending(image)
    with pytest.raises(RefusedError) as raised:
        parts.send(other)
    first.close()
    assert raised.value.status == Failure.DUPLICATE_INSTANCE
    assert [file.read_bytes()[128:] for file in parts.stored_files()] == [image.read_bytes()[128:]]
    assert parts.job()["instances"] == 1


def test_senders_of_the_same_study_at_once_store_it_once(parts, study):
    paths = study().paths
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda order: parts.send(*paths[::order]), [1, -1, 1, -1]))
    assert len(rows(parts, instances)) == len(paths)
    assert {file.read_bytes()[128:] for file in parts.stored_files()} == {
        p.read_bytes()[128:] for p in paths
    }


def test_files_named_by_their_content_are_still_recognised(parts, study, monkeypatch):
    """The first format named every file so."""
    monkeypatch.setattr(backlog, "_FEW_OBJECTS", 1)
    first, second = study().image_paths[:2]
    parts.send(first, second)
    with parts.database.write() as transaction:
        for row in transaction.connection.execute(instances.select()).all():
            file = instance_file(parts.job()["study_uid"], row.sha256)
            (parts.folder.root / row.file).rename(parts.folder.root / file)
            update = instances.update().where(instances.c.id == row.id)
            transaction.connection.execute(update.values(file=file))
    before = parts.stored_files()
    other = dcmread(second)
    other.PixelData = other.PixelData[::-1]
    with pytest.raises(RefusedError, match="other content"):
        parts.send(first, second, other)
    assert parts.stored_files() == before


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 1000)])
@pytest.mark.parametrize("syntax", ["explicit", "implicit"])
def test_a_resend_makes_good_a_missing_or_short_file(parts, study, syntax, damage):
    parts.send(study().image_paths[0])
    damage(parts.stored_files()[0])
    another_patients = dcmread(study().image_paths[0])
    another_patients.PatientID = "someone else"
    with pytest.raises(RefusedError, match="other content"):
        parts.send(another_patients)
    again = study(transfer_syntax=syntax).image_paths[0]
    parts.send(again)
    (current,) = [row for row in rows(parts, instances) if row.superseded_at is None]
    assert (parts.folder.root / current.file).read_bytes()[128:] == again.read_bytes()[128:]


def test_an_object_of_many_blocks_is_stored_and_hashed_whole(parts, study):
    large = dcmread(study().image_paths[0])
    large.add_new("ICCProfile", "OB", hashlib.shake_128().digest(3_500_000))
    parts.send(large)
    (row,) = rows(parts, instances)
    content = (parts.folder.root / row.file).read_bytes()
    data_set = content[144 + int.from_bytes(content[140:144], "little") :]
    assert (row.size_bytes, row.sha256) == (len(content), hashlib.sha256(data_set).hexdigest())
    assert dcmread(parts.folder.root / row.file) == large
    assert entries.entry_of_unindexed(parts.folder, row.file, row.sender).sha256 == row.sha256


def test_one_association_can_bring_any_number_of_studies(parts, study):
    image = dcmread(study().image_paths[0])
    intake = parts.begin_sending()
    for number in [*range(40), 0]:
        image.StudyInstanceUID, image.SOPInstanceUID = f"1.2.{number}", f"1.3.{number}"
        parts.go_on_sending(intake, image)
    assert len(rows(parts, feeds)) <= 16
    intake.close()
    assert (len(rows(parts, instances)), rows(parts, feeds)) == (40, [])


def test_recovery_waits_out_a_fault_of_the_storage(parts, study, no_timer, monkeypatch):
    def fail(path):
        with reading(path):
            raise OSError(errno.EIO, "Input/output error")

    parts.begin_sending(*study().image_paths[:2])
    with monkeypatch.context() as patch:
        patch.setattr(entries, "read_instance", fail)
        recover(parts.database, parts.folder)
    for name in ("studies", "incoming"):  # as where nothing is mounted
        (parts.folder.root / name).rename(parts.folder.root / f"away-{name}")
    with pytest.raises(FileNotFoundError):
        recover(parts.database, parts.folder)
    for name in ("studies", "incoming"):
        (parts.folder.root / f"away-{name}").rename(parts.folder.root / name)
    assert (len(rows(parts, feeds)), rows(parts, instances)) == (1, [])
    recover(parts.database, parts.folder)
    assert parts.job()["instances"] == 2


def test_an_association_that_stays_open_lets_go_of_a_quiet_study(parts, study, wait_for):
    first, second = study().image_paths[:2]
    intake = parts.begin_sending(first)
    wait_for(lambda: rows(parts, instances))
    parts.clock.advance(minutes=11)
    wait_for(lambda: not rows(parts, feeds))
    parts.go_on_sending(intake, second).close()
    assert parts.job()["instances"] == 2


def test_a_file_that_an_erasure_has_yet_to_delete_does_not_come_back(parts, study, monkeypatch):
    image = study().image_paths[0]
    wrong = dcmread(image)
    wrong.PatientID = "someone else"
    parts.send(wrong)
    assert parts.work(after_s=8 * 86_400)["state"] == "expired"
    monkeypatch.setattr(purging, "sweep", lambda *_: None)  # as if it was killed here
    purging.purge_job(parts.database, parts.folder, 1, "an operator", everything=True)
    parts.send(image)
    assert [file.read_bytes()[128:] for file in parts.stored_files()] == [image.read_bytes()[128:]]


def test_of_two_edits_that_race_the_newer_is_used(parts, study, monkeypatch):
    def edit(date):
        roi = dcmread(study(roi_format="rtstruct").roi_paths[0])
        roi.StructureSetDate, roi.StructureSetTime = date, "120000"
        return roi

    def judge_while_march_arrives(*copies, judge=resends.judge_resend):
        monkeypatch.setattr(resends, "judge_resend", judge)
        parts.send(edit("20300301"))
        return judge(*copies)

    parts.send(edit("20300101"))
    monkeypatch.setattr(resends, "judge_resend", judge_while_march_arrives)
    parts.send(edit("20300201"))
    (current,) = [row for row in rows(parts, instances) if row.superseded_at is None]
    assert dcmread(parts.folder.root / current.file).StructureSetDate == "20300301"
