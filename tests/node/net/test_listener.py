import socket
import struct
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import BytesIO

import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pynetdicom import AE, build_context, evt
from pynetdicom.dsutils import encode
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind, Verification

from dcenode.node.config.settings import Settings
from dcenode.node.net.listener import Listener
from dcenode.node.net.objects import Failure, RefusedError
from dcenode.node.net.responses import KEEP_RESPONSES

EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
DEFLATED = uid.DeflatedExplicitVRLittleEndian
MR = uid.MRImageStorage


class Port:
    """A listener, and the intake that it hands its objects to."""

    def __init__(self, stack, **settings):
        self.stack, self.received, self.closed = stack, [], threading.Event()
        self.rejections = []
        listener = Listener(Settings(port=0, **settings))
        listener.start(self)
        stack.callback(listener.stop)
        self.address = listener.server_address

    def open(self, sender):
        return self

    def is_paused(self):
        return False

    def store(self, received):
        self.received.append(replace(received, data_set=b"".join(received.data_set)))

    def close(self):
        self.closed.set()

    def associate(self, *contexts, title="PACS"):
        contexts = [build_context(*context) for context in contexts or [(MR, EXPLICIT)]]
        handlers = [KEEP_RESPONSES, (evt.EVT_PDU_RECV, self._note_rejection)]
        association = AE(title).associate(*self.address, contexts, evt_handlers=handlers)
        self.stack.callback(association.release)
        return association

    def _note_rejection(self, event):
        # An association's own `is_rejected` misses a very quick answer.
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            self.rejections.append((event.pdu.result, event.pdu.reason_diagnostic))

    def connect(self):
        return self.stack.enter_context(socket.create_connection(self.address, timeout=60))


@pytest.fixture
def listen():
    with ExitStack() as stack:
        yield lambda **settings: Port(stack, **settings)


def an_object(sop_class=MR, syntax=EXPLICIT, size_bytes=10):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    dataset.add_new("EncapsulatedDocument", "OB", bytes(size_bytes))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def is_closed_by_peer(connection):
    with suppress(ConnectionResetError):
        while connection.recv(4096):
            pass
    return True


def test_an_object_is_handed_over_as_it_was_sent(listen):
    port, sent = listen(), an_object(size_bytes=3_000_000)
    association = port.associate()
    assert association.send_c_store(sent).Status == 0
    (received,) = port.received
    assert received.data_set == encode(sent, False, True)
    assert dcmread(BytesIO(received.file_header + received.data_set)) == sent
    assert not port.closed.is_set()
    association.release()
    assert port.closed.wait(60)


@pytest.mark.parametrize(
    ("sop_class", "syntax"),
    [
        (uid.SecondaryCaptureImageStorage, uid.JPEGBaseline8Bit),
        (uid.GrayscaleSoftcopyPresentationStateStorage, IMPLICIT),
        ("1.3.12.2.1107.5.9.1", EXPLICIT),  # Siemens' private non-image object
        ("1.2.840.10008.5.1.4.1.1.66.7", DEFLATED),  # label map
    ],
)
def test_whatever_else_a_study_holds_is_stored_too(listen, sop_class, syntax):
    port = listen()
    assert (
        port.associate((sop_class, syntax)).send_c_store(an_object(sop_class, syntax)).Status == 0
    )
    assert len(port.received) == 1


def test_negotiation_keeps_the_senders_order_but_avoids_loss(listen):
    association = listen().associate(
        (MR, [uid.JPEGBaseline8Bit, uid.JPEG2000, IMPLICIT, uid.RLELossless, EXPLICIT]),
        (uid.EnhancedMRImageStorage, uid.JPEGExtended12Bit),
        (StudyRootQueryRetrieveInformationModelFind, IMPLICIT),
        (Verification, IMPLICIT),
    )
    accepted = {c.abstract_syntax: c.transfer_syntax[0] for c in association.accepted_contexts}
    assert accepted == {MR: uid.RLELossless, Verification: IMPLICIT}
    assert [context.result for context in association.rejected_contexts] == [4, 3]
    assert association.send_c_echo().Status == 0


@pytest.mark.parametrize(
    ("peers", "rejections"),
    [
        (["PACS@127.0.0.0/8"], []),
        (["OTHER@127.0.0.1"], [(1, 3)]),
        (["PACS@127.0.0.2"], [(1, 1)]),
        (["PACS@127.0.0.2", "OTHER@127.0.0.1"], [(1, 3)]),
    ],
)
def test_a_peer_needs_both_its_title_and_its_address(listen, peers, rejections):
    port = listen(peers=peers)
    assert port.associate().is_established == (not rejections)
    assert port.rejections == rejections


def test_one_association_too_many_is_told_to_try_later(listen, wait_for):
    port = listen(limits={"associations": 1})
    first, second = port.associate(), port.associate()
    assert first.is_established and not second.is_established
    assert port.rejections == [(2, 2)]
    first.release()
    wait_for(lambda: port.associate().is_established)


def test_probes_and_silent_connections_take_no_place(listen):
    port = listen(limits={"associations": 1}, timeouts={"acse_s": 600})
    silent = [port.connect() for _ in range(100)]
    for start in (b"", b"GET / HTTP/1.0\r\n\r\n", b"\x01\x00\x00"):
        probe = port.connect()
        probe.sendall(start)
        with suppress(OSError):  # the node may have reset it already
            probe.shutdown(socket.SHUT_WR)
        assert is_closed_by_peer(probe)
    assert is_closed_by_peer(silent[0])
    assert port.associate().is_established


@pytest.mark.parametrize("start", [b"", b"\x01\x00\x00\x00\x01\x00half"])
def test_a_peer_that_falls_silent_is_dropped(listen, start):
    connection = listen(timeouts={"acse_s": 0.2, "network_s": 0.2}).connect()
    connection.sendall(start)
    assert is_closed_by_peer(connection)


def test_an_idle_association_is_aborted(listen, wait_for):
    association = listen(timeouts={"network_s": 0.5}).associate()
    wait_for(lambda: association.is_aborted, timeout_s=30)


def test_an_enormous_pdu_is_not_waited_for(listen):
    connection = listen(timeouts={"acse_s": 600, "network_s": 600}).connect()
    connection.sendall(struct.pack(">BBL", 1, 0, 100_000_000))
    assert is_closed_by_peer(connection)


def test_the_rest_of_a_refused_object_is_skipped_and_the_next_is_stored(listen):
    port = listen()
    association, store = port.associate(), port.store

    def refuse_early(received):
        port.store = store
        raise RefusedError(Failure.OUT_OF_RESOURCES, "No room")

    port.store = refuse_early
    answer = association.send_c_store(an_object(size_bytes=5_000_000))
    assert (answer.Status, answer.ErrorComment) == (0xA700, "No room")
    assert association.send_c_store(an_object()).Status == 0
    assert len(port.received) == 1


def test_while_receiving_is_paused_senders_are_told_to_try_later(listen):
    port = listen()
    port.is_paused = lambda: True
    assert not port.associate().is_established
    assert port.rejections == [(2, 1)]


def test_a_fault_in_storing_is_a_failure_that_quotes_nothing(listen):
    port = listen()
    port.store = lambda received: {}["Doe^Jane"]
    answer = port.associate().send_c_store(an_object())
    assert answer.Status == 0x0110
    assert "KeyError" in answer.ErrorComment and "Doe" not in answer.ErrorComment


def test_an_association_cut_off_inside_an_object_stores_none_of_it(listen, wait_for):
    port = listen()
    association, sent = port.associate(), []
    association.bind(evt.EVT_DATA_SENT, lambda event: sent.append(event.data))
    association.send_c_store(an_object(size_bytes=1000))
    wait_for(lambda: len(sent) == 2)  # the command, and the data set
    connection = association.dul.socket.socket
    connection.sendall(b"".join(sent)[:-500])
    connection.shutdown(socket.SHUT_WR)
    assert port.closed.wait(60)
    assert len(port.received) == 1
