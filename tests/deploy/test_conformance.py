"""Holds each table of docs/conformance.md to the code, so that neither can change alone."""

import re
import ssl
import threading
from contextlib import contextmanager, suppress
from functools import reduce
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pynetdicom
import pytest
import trustme
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pynetdicom import AE, build_context, evt, sop_class
from pynetdicom.service_class import StorageServiceClass

from dcenode.node.config.archive import Pull
from dcenode.node.config.destinations import Destination
from dcenode.node.config.outputs import ObjectKind
from dcenode.node.config.settings import Limits, Settings, Timeouts
from dcenode.node.config.tls import Tls
from dcenode.node.dicom.kinds import IMAGE_CLASSES, ROI_CLASSES
from dcenode.node.net import query
from dcenode.node.net.commitment import Committer
from dcenode.node.net.gate import Rejection
from dcenode.node.net.listener import Listener
from dcenode.node.net.objects import Failure
from dcenode.node.net.requestor import UnreachableError
from dcenode.node.net.responses import KEEP_RESPONSES
from dcenode.node.net.sender import NotStoredError, Sender
from dcenode.node.net.storing import Storing
from dcenode.node.net.web_sender import WebSender
from dcenode.node.report import concepts
from dcenode.node.report.objects import build_objects
from dcenode.node.services.assess import assess_study
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import TINY
from dcenode.training.phantom.study import write_study

PAGE = (Path(__file__).parents[2] / "docs/conformance.md").read_text()
PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
RECEPTION = SimpleNamespace(is_paused=lambda: False)
KNOWN_CLASSES = {one for one in vars(sop_class).values() if isinstance(one, sop_class.SOPClass)}
STORAGE_CLASSES = {one for one in KNOWN_CLASSES if one.service_class is StorageServiceClass}
STORAGE_CLASSES.add(uid.MediaStorageDirectoryStorage)


def table(heading):
    (text,) = re.findall(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE, re.M | re.S)
    rows = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")][2:]
    assert rows
    return [[cell.strip() for cell in row] for row in rows]


def quoted(cell):
    return re.findall("`(.+?)`", cell)


RANKS = {quoted(row[1])[0]: int(row[2]) for row in table("Their transfer syntaxes")}


@contextmanager
def listening(**settings):
    listener = Listener(Settings(port=0, **settings))
    listener.start(RECEPTION)
    try:
        yield listener.server_address[1]
    finally:
        listener.stop()


@pytest.fixture(scope="module")
def port():
    with listening() as port:
        yield port


def negotiate(port, offers):
    """The class and syntax of each offer that is accepted."""
    offers, accepted = list(offers), []
    for start in range(0, len(offers), 128):
        contexts = [build_context(*offer) for offer in offers[start : start + 128]]
        association = AE().associate("127.0.0.1", port, contexts, evt_handlers=[KEEP_RESPONSES])
        assert association.accepted_contexts or association.rejected_contexts
        accepted += association.accepted_contexts
        association.release()
    return [(one.abstract_syntax, one.transfer_syntax[0]) for one in accepted]


@pytest.fixture(scope="module")
def archive():
    """Takes whatever is proposed, and notes what it is asked."""
    seen = SimpleNamespace(status=0, queries=[])

    def requested(event):
        seen.requestor = event.assoc.requestor
        classes = {one.abstract_syntax for one in seen.requestor.requested_contexts}
        event.assoc.acceptor.supported_contexts = [build_context(one) for one in classes]

    def find(event):
        seen.queries.append(event.identifier)
        yield from ()

    handlers = [
        (evt.EVT_REQUESTED, requested),
        (evt.EVT_C_STORE, lambda _: seen.status),
        (evt.EVT_C_FIND, find),
        (evt.EVT_N_ACTION, lambda _: (0, None)),
    ]
    contexts = [build_context(sop_class.Verification)]
    server = AE().start_server(("127.0.0.1", 0), False, evt_handlers=handlers, contexts=contexts)
    seen.address = Pull(address=f"PACS@127.0.0.1:{server.server_address[1]}").address
    yield seen
    server.shutdown()


@pytest.fixture(scope="module")
def made(tmp_path_factory, survey):
    folder = tmp_path_factory.mktemp("study")
    write_study(make_patient(1, TINY, labels=["malignant"]), folder, Layout())
    result = assess_study(survey(folder), None)
    return build_objects(result, get_args(ObjectKind)) + build_objects(result, (), plain_sr=True)


def session(archive, method):
    settings, pull = Settings(), Pull(address=archive.address, method=method)
    return query.Archive(settings, pull).session(Storing(RECEPTION, ""))


def fate(sender, dataset):
    with suppress(NotStoredError, UnreachableError):
        with sender.connected([dataset.SOPClassUID]) as store:
            store(dataset)
        return "Delivered"
    return "Sent again"


def test_association_policies_in_both_directions(port, archive):
    context, class_uid, name, *pdus = (quoted(row[1])[0] for row in table("Association policies"))
    association = AE().associate(
        "127.0.0.1", port, [build_context(sop_class.Verification)], evt_handlers=[KEEP_RESPONSES]
    )
    association.release()
    Sender(Settings(), archive.address).echo()
    version = pynetdicom.__version__
    for node, pdu in zip((association.acceptor, archive.requestor), pdus, strict=True):
        assert node.primitive.application_context_name == context
        assert node.implementation_class_uid == class_uid + version
        assert node.implementation_version_name == name + version.replace(".", "")
        assert node.maximum_length == int(pdu)
        assert node.asynchronous_operations == (1, 1)


def test_rejections():
    stated = {quoted(row[0])[0]: tuple(map(int, row[1:4])) for row in table("Rejections")}
    assert stated == {one.name.lower(): one.value for one in Rejection}


def test_the_classes_that_are_read_and_their_syntaxes(port):
    names = {quoted(number)[0]: name for name, number in table("Storage classes that are read")}
    assert set(names) == {*IMAGE_CLASSES, *ROI_CLASSES}
    assert all(uid.UID(number).name in (name, number) for number, name in names.items())
    offers = [(one, syntax) for one in names for syntax in {*uid.AllTransferSyntaxes, *RANKS}]
    assert set(negotiate(port, offers)) == {(one, syntax) for one in names for syntax in RANKS}


def test_the_choice_between_syntaxes(port):
    # Each pair goes under a class of its own, since the node ranks a class's offers together.
    pairs = {f"2.25.{number}": list(pair) for number, pair in enumerate(permutations(RANKS, 2))}
    expected = {one: min(pair, key=RANKS.get) for one, pair in pairs.items()}
    assert dict(negotiate(port, pairs.items())) == expected


def test_other_storage_classes_are_accepted(port):
    offers = [(one, PLAIN[1]) for one in STORAGE_CLASSES]
    others = (uid.CTImageStorage, "2.25.1")
    offers += [(one, syntax) for one in others for syntax in uid.AllTransferSyntaxes]
    assert set(negotiate(port, offers)) == set(offers)


def test_no_other_service_is_offered(port):
    needs = {quoted(row[1])[0]: quoted(row[3]) for row in table("Other classes accepted")}
    offers = [(one, PLAIN[1]) for one in KNOWN_CLASSES - STORAGE_CLASSES]
    assert set(dict(negotiate(port, offers))) == {one for one in needs if not needs[one]}
    with listening(retention={"commitment": "PACS@127.0.0.1:1"}) as committing:
        assert set(dict(negotiate(committing, offers))) == set(needs)


def test_statuses_sent():
    assert {int(quoted(row[0])[0], 16) for row in table("C-STORE statuses sent")} == {0, *Failure}


@pytest.mark.parametrize("activity", ["Send", "Commit", "move", "get"])
def test_contexts_proposed(archive, made, activity):
    if activity == "Commit":
        Committer(Settings(), archive.address).ask("2.25.1", [], bool, lambda: True)
    elif activity == "Send":
        with Sender(Settings(), archive.address).connected(one.SOPClassUID for _, one in made):
            pass
    else:
        with session(archive, activity):
            pass
    reversed_roles = {
        one for one, role in archive.requestor.role_selection.items() if role.scp_role
    }
    proposed = {
        (
            number.name,
            number,
            tuple(one.transfer_syntax),
            "SCP" if number in reversed_roles else "SCU",
        )
        for one in archive.requestor.requested_contexts
        for number in [one.abstract_syntax]
    }
    syntaxes = {"Plain": [PLAIN], "Each": [(one,) for one in RANKS]}
    assert proposed == {
        (name, quoted(number)[0], offer, role)
        for when, name, number, kind, role in table("Contexts proposed")
        if activity in (when, *quoted(when))
        for offer in syntaxes[kind]
    }


def test_statuses_received(archive, made):
    for _, statuses, outcome in table("C-STORE statuses received"):
        for status in quoted(statuses):
            archive.status = int(status, 16)
            assert fate(Sender(Settings(), archive.address), made[0].dataset) == outcome, status


def test_query_keys(archive):
    with session(archive, "move") as asking:
        asking.patient_of("2.25.1")
        asking.studies_of("P")
        asking.series_of("2.25.1")
        asking.objects_of(query.Series("2.25.1", "2.25.2", "MR", 1, ""))
    assert [
        (
            one.QueryRetrieveLevel,
            {key.keyword for key in one if not key.is_empty} - {"QueryRetrieveLevel"},
            {key.keyword for key in one if key.is_empty},
            query.MAX_ANSWERS[one.QueryRetrieveLevel],
        )
        for one in archive.queries
    ] == [
        (level, set(quoted(matching)), set(quoted(returned)), int(most))
        for level, matching, returned, most in table("Query keys")
    ]


def test_stow_responses(made):
    report, item = made[0].dataset, Dataset()
    item.ReferencedSOPInstanceUID = report.SOPInstanceUID

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            _, status, is_listed, _ = self.path.split("/")
            answer = Dataset()
            answer.ReferencedSOPSequence = [item] * (is_listed == "yes")
            self.send_response(int(status))
            self.end_headers()
            self.wfile.write(answer.to_json().encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        for statuses, listings, outcome in table("STOW-RS responses"):
            for status in quoted(statuses):
                for is_listed in listings.lower().split(" or "):
                    threading.Thread(target=server.handle_request, daemon=True).start()
                    url = f"http://127.0.0.1:{server.server_port}/{status}/{is_listed}"
                    place = Destination(address=url)
                    assert fate(WebSender(Settings(), place, place.address), report) == outcome


def test_configuration():
    settings = Settings(pull={"address": "PACS@127.0.0.1:1"})
    stated = {quoted(key)[0]: default for _, key, default in table("Configuration")}
    assert stated == {key: str(reduce(getattr, key.split("."), settings)) for key in stated}
    assert {f"limits.{key}" for key in Limits.model_fields} <= set(stated)
    assert {f"timeouts.{key}" for key in Timeouts.model_fields} - set(stated) == {
        "timeouts.process_s"  # not of the network
    }


@pytest.mark.parametrize("server", [True, False])
def test_tls(tmp_path, server):
    authority, both = trustme.CA(), tmp_path / "node.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    context = Tls(certificate=both, key=both, trusted=both).context(server=server)
    version, ciphers = (quoted(row[1])[0] for row in table("Security"))
    stated = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    stated.set_ciphers(ciphers)
    assert (context.minimum_version.name, context.get_ciphers()) == (version, stated.get_ciphers())
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, not server)


def test_objects_created(made):
    assert {(kind, one.SOPClassUID.name, one.Modality, one.SeriesNumber) for kind, one in made} == {
        (quoted(kind)[0], name, modality, int(number))
        for kind, name, modality, number in table("Objects created")
    }
    for _, one in made:
        assert one.SOPInstanceUID.startswith("2.25.") and one.SeriesInstanceUID.startswith("2.25.")
        assert one.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
        assert not any(element.is_private for element in one.iterall())


def test_private_codes():
    groups = (one.values() if isinstance(one, dict) else [one] for one in vars(concepts).values())
    codes = [one for group in groups for one in group if isinstance(one, Code)]
    assert sorted(table("Private codes")) == sorted(
        [one.scheme_designator, one.value, one.meaning]
        for one in codes
        if one.scheme_designator.startswith("99")
    )
