"""The unit as systemd reads it. tests/interop/test_guide.py runs its command."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dcenode.node.config.settings import Jobs
from dcenode.node.services import supervisor

FOLDER = Path(__file__).parents[2] / "deploy/systemd"
UNIT = (FOLDER / "dcenode.service").read_text()
VALUES = dict(re.findall(r"^(\w+)=(.*)", UNIT, re.M))


@pytest.mark.parametrize("drop_ins", [[], ["gpu.conf", "port-104.conf"]])
def test_systemd_finds_no_fault_and_little_exposure(tool, tmp_path, drop_ins):
    def with_any_program(text):  # `verify` wants them installed
        return re.sub(r"^(Exec\w+=\+?)\S+", rf"\g<1>{sys.executable}", text, flags=re.M)

    unit = tmp_path / "dcenode.service"
    unit.write_text(with_any_program(UNIT))
    (tmp_path / "dcenode.service.d").mkdir()
    for name in drop_ins:
        text = with_any_program((FOLDER / name).read_text())
        (tmp_path / "dcenode.service.d" / name).write_text(text)

    def analyze(*arguments):
        command = [tool("systemd-analyze"), *arguments, unit]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "dcenode" not in analyze("verify")  # an unknown key is only a warning
    rating = analyze("security", "--offline=true", f"--threshold={25 if drop_ins else 20}")
    assert ("Service process receives ambient capabilities" in rating) == bool(drop_ins)


def test_systemd_waits_as_long_as_the_node_does():
    assert int(VALUES["TimeoutStopSec"]) >= Jobs().drain_s + 30
    assert int(VALUES["TimeoutStartSec"]) > supervisor._LONGEST_START_S
    assert (VALUES["KillMode"], VALUES["OOMPolicy"]) == ("mixed", "continue")


def test_the_node_can_write_its_data_and_caches():
    assert VALUES["Environment"] == f"HOME=/var/cache/{VALUES['CacheDirectory']}"
    guide = (FOLDER.parents[1] / "docs/guide.md").read_text()
    config = VALUES["ExecStart"].split()[-1]
    assert f"dcenode init {config} --data /var/lib/{VALUES['StateDirectory']} " in guide
