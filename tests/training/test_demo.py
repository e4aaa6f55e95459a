import os
import re
import subprocess
import sys
from pathlib import Path

import pydicom


def processes_in(folder):
    """The demo's children, and theirs, all inherit its working folder."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        if os.path.realpath(link) == str(folder.resolve()):
            found.append(link.parent.name)
    return found


def test_the_demo_prints_the_report_that_came_back(dcenode, tmp_path):
    work, out = tmp_path / "work", tmp_path / "out"
    (work / "dcenode").mkdir(parents=True)
    (work / "click.py").write_text("raise SystemExit('imported from the working folder')")
    site = os.environ | {"DCENODE_HOST": "not an address"}

    done = dcenode("demo", "--out", out, "--backbone", "test_resnet.r160_in1k", cwd=work, env=site)

    assert len(re.findall(r"Probability of cancer\W+\d", done.stdout)) == 2
    assert "prove plumbing, never accuracy" in done.stdout
    report = pydicom.dcmread(re.search(r"^Report: +(.+)$", done.stdout, re.MULTILINE)[1])
    sent = pydicom.dcmread(out / "new-patient" / "roi-1.dcm")
    assert (report.Modality, report.StudyInstanceUID) == ("SR", sent.StudyInstanceUID)
    assert sent.PatientID not in (out / "cohort" / "labels.csv").read_text()
    assert sorted(path.name for path in work.iterdir()) == ["click.py", "dcenode"]
    assert processes_in(work) == []


def test_a_failed_step_is_one_line_with_its_cause(dcenode, tmp_path):
    done = dcenode("demo", "--out", tmp_path, "--method", "tea-leaves", status=1)
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: `dcenode train` stopped: ")
    assert "tea-leaves" in line


def test_stopping_the_demo_stops_the_node_and_its_worker(tmp_path, wait_for):
    command = [
        Path(sys.executable).with_name("dcenode"),
        "demo",
        "--out",
        "out",
        "--method",
        "size",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as demo:
        assert any(line.startswith("3.") for line in demo.stdout)
        wait_for(lambda: len(processes_in(tmp_path)) >= 3)
        demo.terminate()  # handled as Ctrl-C, but the children do not get it too
        _, errors = demo.communicate(timeout=60)
    assert (demo.returncode, errors.strip()) == (1, "Aborted!")
    assert processes_in(tmp_path) == []
