"""What an operator sees of good and bad input, through the log and `dcenode queue`."""

import json
import stat
import subprocess
import sys
import warnings

import pytest
from pydicom import dcmread, uid
from pynetdicom import _config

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


def test_the_queue_command_imports_nothing_slow(node):
    script = (
        "import sys; from dcenode.node.cli.main import dcenode;"
        "dcenode(['queue', 'list', '--data', sys.argv[1]], standalone_mode=False);"
        "print({'torch', 'numpy', 'pydicom', 'alembic', 'pydantic'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, node.data], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "set()"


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
