"""What an operator sees of good and bad input, through the log and `dcenode queue`."""

import json
import stat
import subprocess
import sys
import warnings
from collections import Counter
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from pydicom import dcmread, uid
from pynetdicom import _config

from dcenode.node.cli.main import dcenode as command
from dcenode.node.config.outputs import OBJECT_KINDS
from dcenode.node.config.settings import Settings
from dcenode.node.services.checkup_peers import result_classes

PLAIN_MR = (uid.MRImageStorage, uid.ExplicitVRLittleEndian)


@pytest.fixture(scope="module")
def node(shared_lab):
    return shared_lab.serve()


@pytest.fixture
def queue(dcenode, node):
    return lambda *arguments, **options: dcenode(
        "queue", *arguments, "--data", node.data, **options
    )


def test_a_report_with_no_destination_is_kept_and_shown(shared_lab, node, queue):
    study = shared_lab.study(seed=1)
    node.send(study.folder)
    job = node.job_when("done", study.study_uid)
    assert json.loads(queue("show", job["id"], "--json").stdout) == job
    page = queue("show", study.study_uid).stdout
    report_file = job["results"][0]["report_file"]
    assert report_file in page and "no destination" in page and " cm3" in page
    assert dcmread(report_file).StudyInstanceUID == study.study_uid
    assert "nothing to retry" in queue("retry", job["id"], status=1).stderr

    source = dcmread(study.paths[0])
    everything = [node.data, *node.data.rglob("*")]
    assert not [path for path in everything if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    public_text = node.log + " ".join(map(str, everything))
    for secret in (source.PatientID, str(source.PatientName)):
        assert secret not in public_text


@pytest.mark.parametrize(
    ("seed", "first", "rest", "lacks"),
    [(2, "image_paths", "roi_paths", "ROI"), (3, "roi_paths", "image_paths", "images")],
)
def test_half_a_study_says_what_it_lacks_and_is_kept(
    shared_lab, node, queue, seed, first, rest, lacks
):
    study = shared_lab.study(seed)
    node.send(*getattr(study, first))
    job = node.job_when("waiting", study.study_uid, reason=lacks)
    (listed,) = json.loads(queue("list", "--json", "--limit", 1).stdout)["jobs"]
    assert (listed["study_uid"], listed["state"]) == (study.study_uid, "waiting")
    assert (listed["reason"], listed["instances"]) == (job["reason"], len(getattr(study, first)))
    assert job["reason"] in queue("list").stdout.splitlines()[-1]
    assert "due now" in queue("retry", job["id"]).stdout
    node.send(*getattr(study, rest))
    assert node.job_when("done", study.study_uid)["results"][0]["findings"]["lesions"]


def test_bytes_that_are_no_dicom_are_refused_and_the_association_goes_on(
    shared_lab, node, monkeypatch
):
    image = shared_lab.study(seed=4).image_paths[0]
    content = image.read_bytes()
    garbage = shared_lab.new_path("garbage")
    header_bytes = 144 + int.from_bytes(content[140:144], "little")
    garbage.write_bytes(content[:header_bytes] + b"Dear Jane Doe, this is a letter." * 10)
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # sends files unparsed
    assert node.send_with_pynetdicom(*PLAIN_MR, garbage, image) == [0xC000, 0]
    assert node.log.count("event=refused") == 1 and "status=0xC000" in node.log
    assert "Traceback" not in node.log and "Jane" not in node.log
    assert not list((node.data / "incoming").iterdir())


def test_a_senders_text_is_neither_a_path_nor_markup(shared_lab, node, queue):
    image, path = dcmread(shared_lab.study(seed=5).image_paths[0]), shared_lab.new_path("image")
    with warnings.catch_warnings(action="ignore"):
        image.StudyInstanceUID = "../../[red]\x1b[2J\nforged"
        image.SeriesInstanceUID = image.SOPInstanceUID = "../../escaped"
        image.save_as(path)
        assert node.send_with_pynetdicom(*PLAIN_MR, path, title='A" event=forged') == [0]

    node.logged(r'sender="A\\" event=forged@127.0.0.1"')
    job_id = json.loads(queue("list", "--json").stdout)["jobs"][-1]["id"]
    for text in (queue("list").stdout, queue("show", job_id).stdout):
        assert "../../[red] [2J forged" in text
    assert not list(node.data.parent.rglob("*escaped*"))


def test_an_unknown_job_or_folder_is_one_line(dcenode, queue, tmp_path):
    assert queue("show", 999, status=1).stderr.startswith("Error: No job has the id")
    assert "no queue in" in dcenode("queue", "list", cwd=tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_the_queue_commands_import_nothing_slow(node, tmp_path):
    script = """
import sys
from contextlib import suppress
from dcenode.models.errors import InputError
from dcenode.node.cli.main import dcenode

def run(*lines):
    for line in lines:
        with suppress(InputError):  # there is no such job
            dcenode(["queue", *line.split(), "--config", sys.argv[1]], standalone_mode=False)
    slow = {"torch", "numpy", "pydicom", "alembic", "pydantic", "rich"}
    print("slow:", *slow & set(sys.modules))

run("list", "show 999", "stats", "audit", "watch --timeout 0")
changes = ("retry", "reprocess", "resend", "cancel", "purge", "export --out x")
run(*(f"{change} 999" for change in changes), "pause nobody", "resume")
"""
    config = tmp_path / "node.toml"
    config.write_text(f'data = "{node.data}"')
    done = subprocess.run([sys.executable, "-c", script, config], capture_output=True, text=True)
    imported = [line for line in done.stdout.splitlines() if line.startswith("slow:")]
    assert imported == ["slow:", "slow: pydantic"], done.stderr


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_an_operator_steers_a_running_node(lab, request, tmp_path, database):
    pacs, study, config = lab.pacs().start(), lab.study(), tmp_path / "node.toml"
    url = request.getfixturevalue("postgresql")() if database == "postgresql" else None
    text = f"""
        data = "data"
        {f'database = "{url}"' if url else ""}
        destinations = [{{address = "{pacs.name}", objects = {list(OBJECT_KINDS)}}}]
        monitoring.port = 0
    """
    config.write_text(text)
    node = lab.serve("--config", config, data=tmp_path / "data")
    config.write_text(f"port = {node.port}\n{text}")

    def run(*arguments, status=0):
        words = [*map(str, arguments), "--config", str(config), "--json"]
        done = CliRunner().invoke(command, words, catch_exceptions=False)
        assert done.exit_code == status, done.output + node.log
        return done.stdout if arguments[1:2] == ("watch",) else json.loads(done.stdout)

    def await_state(state):
        run("queue", "watch", study.study_uid, "--wait-for", state, "--timeout", 300)

    run("queue", "pause")
    node.send(study.folder)
    run("queue", "watch", 1, "--wait-for", "done", "--timeout", 0.5, status=3)
    run("queue", "cancel", 1)
    run("queue", "resume", "work")
    run("queue", "retry", "--state", "cancelled")
    await_state("sending")
    assert not pacs.files()
    run("queue", "resume")
    await_state("done")
    first = {one.SOPInstanceUID: one.SOPClassUID for one in map(dcmread, pacs.files())}
    assert set(first.values()) == set(result_classes(Settings()).values())

    run("queue", "resend", "--patient", dcmread(study.paths[0]).PatientID)
    await_state("done")
    received = Counter(dcmread(file).SOPInstanceUID for file in pacs.files())
    assert received == dict.fromkeys(first, 2)

    run("queue", "export", 1, "--out", out := tmp_path / "export")
    assert not [path for path in (out, *out.rglob("*")) if path.stat().st_mode & 0o077]
    (stored,) = json.loads((out / "job.json").read_text())["results"]
    (again,) = run("classify", out)["studies"]
    assert stored["findings"]["lesions"] == again["lesions"] != []

    said = {one["check"]: one["message"] for one in run("doctor")["findings"]}
    assert "answers a C-ECHO" in said["port"] and "answers a C-ECHO" in said["destination"]
    run("queue", "pause", "receive")
    assert run("doctor")["status"] == "warning"
    run("queue", "resume")
    address = node.logged(r"event=monitoring address=(\S+)")[1]
    with build_opener(ProxyHandler({})).open(f"{address}/health", timeout=120) as answer:
        assert json.load(answer) == {"status": "ok", "problems": [], "warnings": []}

    run("queue", "purge", 1, "--yes")
    (job,) = run("queue", "list", "--sender", "STORESCU")["jobs"]
    assert job["instances"] == len(study.roi_paths) and node.stop() == 0


def test_a_config_file_sets_the_peers_and_the_selection(lab, dcenode, tmp_path):
    config = tmp_path / "node.toml"
    config.write_text("""
        data = "data"
        peers = ["PACS@127.0.0.1"]
        [selection]
        ignore_rois = ["."]
    """)
    node, study = lab.serve("--config", config, data=tmp_path / "data"), lab.study()
    assert "Calling AE Title Not Recognized" in node.send(study.folder, succeeds=False)
    node.send("-aet", "PACS", study.folder)
    node.job_when("waiting", reason="(?i)no lesion ROI")
    assert study.study_uid in dcenode("queue", "list", "--config", config).stdout
