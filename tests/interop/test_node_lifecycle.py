"""Starting, stopping, dying and starting again."""

import os
import re
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context

from dcenode.node.net.responses import KEEP_RESPONSES


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def only_line(done):
    (line,) = (done.stdout + done.stderr).splitlines()
    return line


def test_a_port_in_use_is_one_line_and_leaves_no_folder(dcenode, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = dcenode("serve", "--data", tmp_path / "data", "--port", port, status=1)
    assert f"Cannot listen on 127.0.0.1:{port}: Address already in use" in only_line(done)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("exists", [False, True])
def test_a_bad_model_file_is_one_line(dcenode, tmp_path, exists):
    model = tmp_path / "bad-model"
    if exists:
        model.write_text("no model")
    done = dcenode("serve", "--data", tmp_path / "data", "--port", 0, "--model", model, status=1)
    assert str(model) in only_line(done)


def test_a_second_node_on_one_folder_is_refused(lab, dcenode, tool):
    node = lab.serve()
    done = dcenode("serve", "--data", node.data, "--port", 0, status=1)
    assert only_line(done) == f"Error: Another node is using the data folder {node.data}"
    subprocess.run([tool("echoscu"), "127.0.0.1", node.port], check=True, timeout=60)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_node_whatever_its_peers_do(lab, how):
    with socket.create_server(("127.0.0.1", 0)) as mute_pacs:
        node = lab.serve("--destination", f"MUTE@127.0.0.1:{mute_pacs.getsockname()[1]}")
        node.send(lab.study().folder)
        mute_pacs.settimeout(120)
        with mute_pacs.accept()[0], socket.create_connection(("127.0.0.1", node.port)) as sender:
            sender.sendall(b"\x01\x00\x00")
            node.process.send_signal(how)
            assert node.process.wait(25) == 0  # less than any time-out that could free it
    assert "event=stopped" in node.log and "Traceback" not in node.log
    assert not is_alive(node.worker_pid)
    assert node.job()["state"] == "sending"


def test_a_stop_lets_a_running_job_finish_and_its_result_leave(lab):
    pacs = lab.pacs().start()
    node = lab.serve("--destination", pacs.name)
    node.send(lab.study().folder)
    while node.job()["state"] == "waiting":  # more often than wait_for looks
        assert node.process.poll() is None, node.log
        time.sleep(0.002)
    assert node.stop() == 0
    job = node.job()
    assert job["state"] == "done" and len(pacs.files()) == len(job["results"][0]["objects"]) > 1


def test_a_killed_worker_is_replaced(lab):
    node = lab.serve()
    os.kill(node.worker_pid, signal.SIGKILL)
    node.send(lab.study().folder)
    assert node.job_when("done")["failures"] == 0


def test_a_killed_node_leaves_no_worker_and_resumes_at_each_stage(lab, wait_for):
    study, pacs = lab.study(), lab.pacs()
    options = ("--destination", pacs.name)
    node = lab.serve(*options)
    os.kill(node.worker_pid, signal.SIGSTOP)  # as deaf as if it hung in native code
    node.send(study.folder)
    node.stop(signal.SIGKILL)
    wait_for(lambda: not is_alive(node.worker_pid))

    node = lab.serve(*options, data=node.data)
    (result,) = node.job_when("sending", reason="cannot connect")["results"]
    node.stop(signal.SIGKILL)

    pacs.start()
    node = lab.serve(*options, data=node.data)
    job = node.job_when("done")
    assert (job["instances"], len(job["results"])) == (len(study.paths), 1)
    assert [dcmread(file).SOPInstanceUID for file in pacs.files()] == [
        one["uid"] for one in result["objects"]
    ]


def test_while_nothing_can_be_written_objects_are_refused_and_then_the_node_goes_on(lab):
    node, study = lab.serve(), lab.study()
    contexts = [build_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)]
    association = AE().associate(
        "127.0.0.1", int(node.port), contexts, evt_handlers=[KEEP_RESPONSES]
    )
    assert association.send_c_store(study.image_paths[0]).Status == 0
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    status = association.send_c_store(study.image_paths[1]).Status
    association.release()  # which the node cannot write down either
    assert status == 0xA700
    assert "OutOfResources" in node.send("-v", study.image_paths[1], succeeds=False)

    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, usual)
    node.send(study.folder)
    assert node.job_when("done")["instances"] == len(study.paths)


def test_the_feed_the_file_and_its_folder_are_synced_before_success(lab, tool):
    trace = lab.new_path("trace")
    calls = "trace=fsync,fdatasync,link,linkat,sendto"
    # -D keeps the node as the process that the test started.
    node = lab.serve(wrapper=[tool("strace"), "-D", "-f", "-y", "-e", calls, "-o", trace])
    node.send(lab.study().image_paths[0])
    node.stop()

    steps = (
        r'sendto\(.*"\\2\\0',  # the association is accepted
        r"sync\(\d+<[^>]*queue\.sqlite-wal>",  # the feed, by which a restart finds the file
        r'link\w*\([^\n]*/incoming/(\w+)"[^\n]*/studies/',
        r"fsync\(\d+<[^>]*/incoming/\1\b",  # its descriptor goes by the name it was opened under
        r"fsync\(\d+<[^>]*/studies/\w+>",
    )
    before_answer, _ = re.split(r'sendto\(.*"\\4\\0', Path(trace).read_text(), maxsplit=1)
    assert re.search("(?s:.*)".join(steps), before_answer)
