"""The streaming reader of C-STOREs, against stock pynetdicom on the same bytes."""

import hashlib
import inspect
import random
import socket
import struct
import threading
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.dsutils import encode, encode_file_meta
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.sop_class import Verification

from dcenode.node.config.settings import Settings
from dcenode.node.net import association
from dcenode.node.net.listener import Listener
from dcenode.node.net.responses import KEEP_RESPONSES
from dcenode.node.net.storing import Storing

MR, EXPLICIT = uid.MRImageStorage, uid.ExplicitVRLittleEndian
STORAGE, ECHO = 1, 3  # presentation contexts
RELEASE, ABORT = b"\x05\0\0\0\0\x04\0\0\0\0", b"\x07\0\0\0\0\x04\0\0\0\0"


class Ours:
    def __init__(self, stack, **settings):
        self.files, self.closed = [], threading.Semaphore(0)
        listener = Listener(Settings(port=0, **settings))
        listener.start(self)
        stack.callback(listener.stop)
        self.address = listener.server_address

    def open(self, sender):
        return self

    def is_paused(self):
        return False

    def store(self, received):
        self.files.append(received.file_header + b"".join(received.data_set))

    def close(self):
        self.closed.release()


class Stock:
    def __init__(self, stack):
        self.files, self.requests = [], []
        entity = AE()
        entity.supported_contexts = [build_context(MR, EXPLICIT), build_context(Verification)]
        handlers = [(evt.EVT_C_STORE, self._store), (evt.EVT_PDU_RECV, self._note_request)]
        server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        stack.callback(server.shutdown)
        self.address = server.server_address

    def _store(self, event):
        header = bytes(128) + b"DICM" + encode_file_meta(event.file_meta)
        self.files.append(header + event.encoded_dataset(include_meta=False))
        return 0

    def _note_request(self, event):
        if isinstance(event.pdu, A_ASSOCIATE_RQ):
            self.requests.append(event.pdu.encode())

    def request(self, max_pdu=16384):
        contexts = [build_context(MR, EXPLICIT), build_context(Verification)]
        AE().associate(*self.address, contexts, max_pdu=max_pdu).release()
        return self.requests[-1]


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield Ours(stack), Stock(stack)


@pytest.fixture(scope="module")
def association_request(servers):
    return servers[1].request()


class Wire:
    """A sender that decides every byte."""

    def __init__(self, server, request):
        self.socket = socket.create_connection(server.address, timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming = self.socket.makefile("rb")
        self.socket.sendall(request)
        assert self.next_pdu()[0] == 2

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._incoming.close()
        self.socket.close()

    def next_pdu(self):
        head = self._incoming.read(6)
        return head + self._incoming.read(int.from_bytes(head[2:], "big"))

    def response(self):
        pdus = [self.next_pdu()]
        while not pdus[-1][11] & 2:
            pdus.append(self.next_pdu())
        return pdus

    def until_closed(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        with suppress(ConnectionResetError):
            self._incoming.read()


def command(number, is_store=True):
    elements = Dataset()
    elements.AffectedSOPClassUID = MR if is_store else Verification
    elements.CommandField, elements.MessageID = 0x0001 if is_store else 0x0030, number
    elements.CommandDataSetType = 0x0001 if is_store else 0x0101
    if is_store:
        elements.Priority, elements.AffectedSOPInstanceUID = 0, f"1.2.{number}"
    encoded = encode(elements, True, True)
    return struct.pack("<HHLL", 0, 0, 4, len(encoded)) + encoded


def cut(content, rng, most_cuts):
    cuts = sorted(rng.randint(0, len(content)) for _ in range(rng.randint(0, most_cuts)))
    return [content[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def message(number, data_set, rng, most_cuts=4):
    """A C-STORE, or without a data set a C-ECHO, in random fragments and PDUs."""
    context, fragments = ECHO if data_set is None else STORAGE, []
    for is_command, content in ((1, command(number, data_set is not None)), (0, data_set)):
        parts = [] if content is None else cut(content, rng, most_cuts)
        for position, part in enumerate(parts, 1):
            control = is_command | 2 * (position == len(parts))
            fragments.append(struct.pack(">LBB", len(part) + 2, context, control) + part)
    bodies = filter(None, map(b"".join, cut(fragments, rng, most_cuts)))
    return b"".join(struct.pack(">BxL", 4, len(body)) + body for body in bodies)


@given(
    st.lists(st.none() | st.sampled_from([2, 1000, 300_000]), min_size=1, max_size=5),
    st.integers(0, 2**32),
)
def test_any_fragmentation_gives_what_stock_pynetdicom_gives(
    servers, association_request, sizes, seed
):
    rng = random.Random(seed)
    data_sets = [size and rng.randbytes(size) for size in sizes]
    messages = [message(7**number, one, rng) for number, one in enumerate(data_sets)]
    seen = []
    for server in servers:
        server.files.clear()
        with Wire(server, association_request) as wire:
            responses = []
            for encoded in messages:
                for segment in cut(encoded, rng, 6):
                    wire.socket.sendall(segment)
                responses.append(wire.response())
            wire.socket.sendall(RELEASE)
            seen.append((responses, wire.next_pdu(), list(server.files)))
    assert seen[0] == seen[1]
    assert len(seen[0][2]) == len(list(filter(None, sizes)))


def test_a_response_fits_the_senders_longest_pdu(servers):
    ours, stock = servers
    answers = []
    for server in servers:
        with Wire(server, stock.request(max_pdu=40)) as wire:
            wire.socket.sendall(message(1, b"ab", random.Random(0)))
            answers.append(wire.response())
    assert answers[0] == answers[1]
    assert len(answers[0]) > 1 and ours.files[-1].endswith(b"ab")


@pytest.mark.parametrize("data_set", [b"ab", None])
def test_acknowledgements_are_not_delayed_after_a_response(
    servers, association_request, monkeypatch, wait_for, data_set
):
    connections, tune = [], association.tune

    def tune_and_note(its_association, connection, settings):
        connections.append(connection)
        tune(its_association, connection, settings)

    monkeypatch.setattr(association, "tune", tune_and_note)
    with Wire(servers[0], association_request) as wire:
        for number in range(1, 9):  # Linux starts to delay them once it sees a dialogue
            wire.socket.sendall(message(number, data_set, random.Random(0)))
            wire.response()
        wait_for(lambda: connections[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK), 10)


def test_messages_sent_without_waiting_are_all_answered(servers, association_request):
    ours, rng = servers[0], random.Random(0)
    ours.files.clear()
    with Wire(ours, association_request) as wire:
        wire.socket.sendall(b"".join(message(n, b"%02d" % n, rng) for n in range(1, 20)) + RELEASE)
        assert len({b"".join(wire.response()) for _ in range(19)}) == 19
        assert wire.next_pdu()[0] == 6
    assert [file[-2:] for file in ours.files] == [b"%02d" % n for n in range(1, 20)]


@pytest.mark.parametrize("ending", [b"", ABORT, RELEASE])
def test_a_message_that_is_cut_off_anywhere_is_not_stored(servers, association_request, ending):
    ours = servers[0]
    ours.files.clear()
    start = struct.pack(">LBB", len(command(1)) + 2, STORAGE, 3) + command(1)
    start += struct.pack(">LBB", 102, STORAGE, 0) + bytes(100)
    whole_pdu = struct.pack(">BxL", 4, len(start)) + start
    for length in [len(whole_pdu)] if ending else range(0, len(whole_pdu) + 1, 23):
        with Wire(ours, association_request) as wire:
            wire.socket.sendall(whole_pdu[:length] + ending)
            wire.until_closed()
    assert ours.files == []


@pytest.mark.filterwarnings("ignore")  # pydicom's, about the damaged values
def test_damaged_streams_end_their_association_and_nothing_else(
    association_request, wait_for, caplog
):
    rng, data_set = random.Random(0), bytes(range(200))
    with ExitStack() as stack:
        ours = Ours(stack)
        before = set(threading.enumerate())
        for _ in range(150):
            stream = bytearray(message(1, data_set, rng) + message(2, None, rng) + RELEASE)
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(stream))
                stream[at : at + rng.choice([0, 1, 1, 1, 5])] = rng.randbytes(rng.choice([0, 1, 1]))
            with Wire(ours, association_request) as wire:
                with suppress(OSError):
                    wire.socket.sendall(stream)
                wire.until_closed()
        with Wire(ours, association_request) as wire:
            wire.socket.sendall(message(9, b"last", rng))
            wire.response()
        assert ours.files[-1].endswith(b"last")
        wait_for(lambda: set(threading.enumerate()) <= before)
    assert "Exception in DUL.run()" not in caplog.text  # where a fault in the data path ends up


def test_stores_do_not_pass_through_pynetdicoms_memory(monkeypatch):
    monkeypatch.setattr(Storing, "handle", lambda *_: 0xC123)
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = MR, "1.2"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = EXPLICIT
    with ExitStack() as stack:
        contexts = [build_context(MR, EXPLICIT), build_context(Verification)]
        association = AE().associate(*Ours(stack).address, contexts, evt_handlers=[KEEP_RESPONSES])
        stack.callback(association.release)
        for _ in range(3):
            assert association.send_c_echo().Status == 0
            assert association.send_c_store(dataset).Status == 0


def test_a_transfer_may_outlast_the_idle_time_out(association_request):
    with ExitStack() as stack:
        ours = Ours(stack, timeouts={"network_s": 1})
        ours.store = lambda received: (list(received.data_set), threading.Event().wait(1.2))
        with Wire(ours, association_request) as wire:
            for number, data_set in ((1, b"ab"), (2, None)):
                wire.socket.sendall(message(number, data_set, random.Random(0)))
                assert wire.response()[0][0] == 4


def test_the_parts_of_pynetdicom_that_the_data_path_relies_on_have_not_changed():
    """After an upgrade, read these again beside node/net/data_path.py, and renew the hash."""
    parts = (
        DULServiceProvider.run_reactor,
        DULServiceProvider._is_transport_event,
        DULServiceProvider._read_pdu_data,
        Association._run_reactor,
        Association.kill,
    )
    source = "".join(map(inspect.getsource, parts))
    assert hashlib.sha256(source.encode()).hexdigest()[:16] == "7dd38ee9868b427b"
