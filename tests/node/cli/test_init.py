import grp
import os
import re
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from dcenode.node.cli.init import init
from dcenode.node.config.settings import Settings, load_settings
from dcenode.node.config.template import config_text
from dcenode.node.config.template_notes import EXAMPLES, NOTES


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(init, arguments)


def flat(table, prefix=""):
    for key, value in dict(table).items():
        if isinstance(value, dict | BaseModel) and key not in ("address", "commitment"):
            yield prefix + key, None
            yield from flat(value, f"{key}.")
        else:
            yield prefix + key, value


def test_every_setting_is_there_with_a_note_and_its_default():
    everything = re.sub(r"(?m)^#(?=\S)", "", config_text({}))
    Path("all.toml").write_text(everything)
    loaded = dict(flat(load_settings(Path("all.toml"))))
    assert dict(flat(tomllib.loads(everything))).keys() == loaded.keys() == NOTES.keys()
    defaults = dict(flat(Settings()))
    changed = {name for name, value in defaults.items() if loaded[name] != value}
    assert changed == EXAMPLES.keys() & defaults.keys()
    assert all(defaults[name] is None for name in changed)


def test_a_new_file_is_private_and_changes_only_retention():
    said = run().output
    assert "dcenode doctor --config dcenode.toml" in said and "host and peers" in said
    assert [(path.name, path.stat().st_mode & 0o777) for path in Path().iterdir()] == [
        ("dcenode.toml", 0o600)
    ]
    assert load_settings(Path("dcenode.toml")) == Settings(retention={"days": 30})


def test_options_fill_in_the_values_and_paths_keep_their_meaning(tmp_path):
    group = grp.getgrgid(os.getgid()).gr_name
    url = "https://me:s3cret@archive.example/web"
    options = (
        f"--data d --model m --host 0.0.0.0 --port 104 --ae-title MR --group {group} "
        f"--peer A@10.0.0.0/8 --peer B@10.1.1.1 --destination A@pacs:104 --destination {url}"
    )
    assert "s3cret" not in run("etc/node.toml", *options.split()).output
    assert Path("etc/node.toml").stat().st_mode & 0o777 == 0o640
    assert load_settings(Path("etc/node.toml")) == Settings(
        data=tmp_path / "d",
        model=tmp_path / "m",
        host="0.0.0.0",
        port=104,
        ae_title="MR",
        peers=["A@10.0.0.0/8", "B@10.1.1.1"],
        destinations=["A@pacs:104", url],
        retention={"days": 30},
    )


def test_a_file_is_replaced_only_when_asked():
    Path("dcenode.toml").write_text("mine")
    assert "--force" in str(run().exception)
    assert Path("dcenode.toml").read_text() == "mine"
    assert run("--force").exit_code == 0
    assert Path("dcenode.toml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--host", "0.0.0.0", "needs a list of peers"),
        ("--destination", "pacs", "AE@HOST:PORT"),
        ("--group", "no such group", "no group named"),
        ("--data", "\udcff", "not UTF-8"),
    ],
)
def test_a_bad_option_writes_nothing(option, value, cause):
    assert cause in str(run(option, value).exception)
    assert not list(Path().iterdir())


@given(st.text(st.sampled_from('"\\\n\r\x7f\x00\u2028é#[]=\U000e0001a')) | st.text())
def test_text_stays_text(text):
    values = tomllib.loads(config_text({"data": text, "peers": (text, text)}))
    assert {key: value for key, value in values.items() if value != {}} == {
        "data": text,
        "peers": [text, text],
    }
