"""Each response reaches its request, however slowly an association's threads run."""

import time
from contextlib import closing

import pytest
from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider

from dcenode.node.config.archive import Pull
from dcenode.node.config.settings import Settings
from dcenode.node.net.query import FIND_CLASS, MOVE_CLASS, Archive
from dcenode.node.net.sender import Sender
from dcenode.node.net.storing import Storing
from dcenode.training.demo_pacs import StandInPacs

SETTINGS = Settings(timeouts={"dimse_s": 20})
SERIES = ["1.2.1", "1.2.2", "1.2.3"]


@pytest.fixture(autouse=True)
def slow_threads(monkeypatch):
    """The reactor is slow to say that it has woken, and a request slower still to look."""
    get_msg = DIMSEServiceProvider.get_msg

    def set_paused(association, is_paused):
        if not is_paused and association.is_requestor and association.is_established:
            time.sleep(0.05)
        vars(association)["_is_paused"] = is_paused

    def get_late(dimse, block=False):
        time.sleep(0.15 if block else 0)
        return get_msg(dimse, block)

    flag = property(lambda association: vars(association)["_is_paused"], set_paused)
    monkeypatch.setattr(Association, "_is_paused", flag, raising=False)
    monkeypatch.setattr(DIMSEServiceProvider, "get_msg", get_late)


@pytest.fixture
def peer():
    def find(_event):
        for series_uid in SERIES:
            answer = Dataset()
            answer.SeriesInstanceUID = series_uid
            yield 0xFF00, answer

    entity, stored = AE(), []
    for sop_class in (FIND_CLASS, MOVE_CLASS, uid.MRImageStorage):
        entity.add_supported_context(sop_class)
    handlers = [
        (evt.EVT_C_FIND, find),
        (evt.EVT_C_STORE, lambda event: stored.append(event.dataset.SOPInstanceUID) or 0),
    ]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    port = server.server_address[1]
    yield Pull(address=f"PACS@127.0.0.1:{port}"), stored
    server.shutdown()


@pytest.fixture
def image():
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.MRImageStorage, "1.2"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def test_no_answer_to_a_query_goes_missing(peer):
    with (
        closing(Storing(None, "PACS")) as storing,
        Archive(SETTINGS, peer[0]).session(storing) as session,
    ):
        for _ in range(3):
            assert [series.uid for series in session.series_of("1.2")] == SERIES


def test_each_object_sent_gets_its_status(peer, image):
    pull, stored = peer
    with Sender(SETTINGS, pull.address).connected([uid.MRImageStorage]) as store:
        for _ in range(4):
            store(image)
    assert stored == ["1.2"] * 4


def test_the_same_holds_for_the_demos_pacs(peer, image, tmp_path):
    pull, stored = peer
    with StandInPacs(tmp_path / "pacs") as pacs:
        pacs.send([image] * 4, "PACS", pull.address.port)
    assert stored == ["1.2"] * 4
