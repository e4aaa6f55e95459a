"""Bad input and bad peers each get their answer, and the node goes on."""

import os
import re
import socket
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, _config, build_context
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from dcenode.node.net.responses import KEEP_RESPONSES

MR, EXPLICIT = uid.MRImageStorage, uid.ExplicitVRLittleEndian
DEFLATED = uid.DeflatedExplicitVRLittleEndian
MEMORY_CAP_MB = 200


@pytest.fixture(scope="module")
def node(shared_lab):
    config = shared_lab.new_path("config")
    config.write_text('peers = ["STORESCU@127.0.0.1"]\n[limits]\nobject_mb = 300')
    return shared_lab.serve("--config", config, "--role", "receive")


@pytest.fixture(scope="module")
def study(shared_lab):
    return shared_lab.study()


@pytest.fixture
def image(study):
    image = dcmread(study.image_paths[0])
    image.SOPInstanceUID = uid.generate_uid()
    return image


@pytest.fixture
def send_bytes(node, tmp_path, monkeypatch):
    """Sends a data set as it is, then a good image on the same association. Gives the answer."""
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)

    def send(data_set, good, syntax=EXPLICIT):
        meta = create_file_meta(sop_class_uid=MR, sop_instance_uid="1.2", transfer_syntax=syntax)
        (tmp_path / "bad").write_bytes(bytes(128) + b"DICM" + encode_file_meta(meta) + data_set)
        contexts = [build_context(MR, syntax)]
        association = AE("STORESCU").associate(
            "127.0.0.1", int(node.port), contexts, max_pdu=0, evt_handlers=[KEEP_RESPONSES]
        )
        answer = association.send_c_store(tmp_path / "bad")
        assert association.send_c_store(good).Status == 0
        association.release()
        assert status(node)["VmHWM"] < MEMORY_CAP_MB * 1000
        assert not list((node.data / "incoming").iterdir())
        return answer.Status, answer.get("ErrorComment")

    return send


def status(node):
    text = Path(f"/proc/{node.process.pid}/status").read_text()
    found = {name: int(value) for name, value in re.findall(r"(\w+):\s+(\d+)", text)}
    return found | {"descriptors": len(list(Path(f"/proc/{node.process.pid}/fd").iterdir()))}


def deflated(*parts):
    deflater = zlib.compressobj(1, wbits=-15)
    return b"".join(map(deflater.compress, parts)) + deflater.flush()


@pytest.mark.parametrize("content", [b"Dear colleague, " * 100, bytes(4000), b"\xff" * 4000])
def test_bytes_that_are_no_dicom(send_bytes, image, content):
    assert send_bytes(content, image) == (0xC000, "The object has no SOPClassUID")


def test_bytes_that_do_not_inflate(send_bytes, image):
    assert send_bytes(b"\xff" * 4000, image, DEFLATED)[0] == 0xC000


def test_a_deflate_bomb(send_bytes, image):
    bomb = deflated(encode(image, False, True), *[bytes(2**20)] * 400)
    assert send_bytes(bomb, image, DEFLATED) == (0xA700, "The object inflates to over 250 MB")


def test_a_deflate_bomb_of_empty_items(send_bytes, image):
    items = struct.pack("<HHL", 0xFFFE, 0xE000, 0) * 3_000_000
    bomb = deflated(struct.pack("<HH2sHL", 8, 0x1140, b"SQ", 0, len(items)), items)
    answer = send_bytes(bomb, image, DEFLATED)
    assert answer == (0xA700, "The object has over 300,000 sequence items")


def test_deep_nesting(send_bytes, image):
    level = struct.pack("<HH2sHLHHL", 8, 0x1140, b"SQ", 0, 2**32 - 1, 0xFFFE, 0xE000, 2**32 - 1)
    answer = send_bytes(level * 100_000, image)
    assert answer == (0xA700, "The object has sequences nested over 32 deep")


def test_a_small_object_that_would_decode_to_gigabytes(send_bytes, study, image):
    image.NumberOfFrames, image.Rows, image.Columns = 1000, 4000, 4000
    answer = send_bytes(encode(image, False, True), study.image_paths[0])
    assert answer == (0xA700, "The object would decode to over 4000 MB")


@pytest.mark.parametrize(("size_mb", "said"), [(250, "Success"), (310, "OutOfResources")])
def test_a_large_object_never_lies_in_memory(node, image, tmp_path, size_mb, said):
    del image.PixelData
    image.save_as(path := tmp_path / "large")
    with path.open("ab") as file:
        file.write(struct.pack("<HH2sHL", 0x7FE0, 0x10, b"OW", 0, size_mb * 10**6))
        file.truncate(file.tell() + size_mb * 10**6)
    assert said in node.send("-v", path, succeeds=said == "Success")
    assert status(node)["VmHWM"] < MEMORY_CAP_MB * 1000


@pytest.mark.filterwarnings("ignore")
def test_a_uid_that_climbs_out_of_the_folder_is_only_a_name(node, send_bytes, study, image):
    image.StudyInstanceUID = image.SeriesInstanceUID = image.SOPInstanceUID = "../../../escaped"
    beside = set(node.data.parent.parent.rglob("*escaped*"))
    assert send_bytes(encode(image, False, True), study.image_paths[0]) == (0, None)
    assert node.job("../../../escaped")["instances"] == 1
    assert set(node.data.parent.parent.rglob("*escaped*")) == beside
    stored = [path.relative_to(node.data) for path in node.data.rglob("*.dcm")]
    assert all(re.fullmatch(r"studies/\w{32}/\w{32}\.dcm", str(path)) for path in stored)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("text", ["1" * 5000, "1.2\x003"], ids=["long", "NUL"])
def test_a_uid_that_no_database_can_hold(send_bytes, study, image, text):
    image.StudyInstanceUID = text
    assert send_bytes(encode(image, False, True), study.image_paths[0])[0] == 0xC000


def test_an_unknown_peer(node, study):
    said = node.send("-aet", "STRANGER", study.image_paths[0], succeeds=False)
    assert "Calling AE Title Not Recognized" in said
    node.logged("cause=unknown_calling_ae_title sender=STRANGER@127.0.0.1")


def test_a_sender_that_dies_inside_an_object(node, image, tool, tmp_path, wait_for):
    image.StudyInstanceUID, image.PixelData = "1.2.3.404", bytes(50_000_000)
    image.save_as(tmp_path / "large")
    with socket.create_server(("127.0.0.1", 0)) as relay:
        command = [tool("storescu"), "-R", "127.0.0.1", str(relay.getsockname()[1])]
        with (
            subprocess.Popen([*command, tmp_path / "large"], stderr=subprocess.DEVNULL),
            relay.accept()[0] as sender,
            socket.create_connection(("127.0.0.1", node.port)) as onward,
        ):
            onward.sendall(sender.recv(65536))
            sender.sendall(onward.recv(65536))
            passed = 0
            while passed < 5_000_000:
                passed += onward.send(sender.recv(65536))
            wait_for(lambda: list((node.data / "incoming").iterdir()))
    wait_for(lambda: not list((node.data / "incoming").iterdir()))
    node.send(tmp_path / "large")
    assert node.job("1.2.3.404")["instances"] == 1


def test_crowds_leave_threads_descriptors_and_memory_flat(shared_lab, node, study, wait_for):
    def crowd(first_number, connections):
        copies = [shared_lab.copy_of(study, first_number + number) for number in range(10)]
        with ThreadPoolExecutor(10) as senders:
            sent = [senders.submit(node.send, *paths) for paths in copies]
            held = []
            for number in range(connections):
                connection = socket.create_connection(("127.0.0.1", node.port))
                held.append(connection) if number % 10 == 0 else connection.close()
            for one in sent:
                one.result()
        for connection in held:
            connection.close()
        node.send(copies[0][0])  # answered only after every connection before it
        for paths in copies:
            assert node.job(dcmread(paths[0]).StudyInstanceUID)["instances"] == len(paths)

    at_rest = status(node)
    crowd(100, connections=700)
    wait_for(lambda: status(node)["Threads"] <= at_rest["Threads"])
    warm = status(node)
    crowd(200, connections=5000)
    wait_for(lambda: status(node)["Threads"] <= at_rest["Threads"])
    wait_for(lambda: status(node)["descriptors"] <= at_rest["descriptors"] + 12)  # database pool
    assert status(node)["VmRSS"] - warm["VmRSS"] < 10_000
    assert status(node)["VmHWM"] < MEMORY_CAP_MB * 1000


def test_only_the_nodes_user_can_read_what_it_stores(node, study):
    node.send(study.image_paths[0])
    assert [path for path in [node.data, *node.data.rglob("*")] if path.stat().st_mode & 0o77] == []


@pytest.mark.parametrize("reserve_mb", [0, 8])
def test_a_full_disk_refuses_objects_until_there_is_room(lab, study, tool, reserve_mb):
    if os.geteuid() != 0:
        pytest.skip("a small disk needs root")
    (disk := lab.new_path("disk")).mkdir()
    mount = f'mount -t tmpfs -o size=24m none {disk} && exec "$@"'
    variable = f"DCENODE_LIMITS__RESERVE_MB={reserve_mb}"
    wrapper = ["env", variable, tool("unshare"), "--mount", "sh", "-c", mount, "sh"]
    pacs = lab.pacs().start()
    node = lab.serve("--destination", pacs.name, data=disk / "data", wrapper=wrapper)
    ballast = Path(f"/proc/{node.process.pid}/root{disk}/ballast")
    node.send(study.image_paths[0])
    room = os.statvfs(ballast.parent)
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, room.f_bavail * room.f_frsize - reserve_mb * 10**6)

    assert "OutOfResources" in node.send("-v", study.image_paths[1], succeeds=False)
    node.logged("status=0xA700.*The disk is full")
    ballast.unlink()
    node.send(study.folder)
    lab.wait_for(lambda: len(pacs.files()) == 2)
