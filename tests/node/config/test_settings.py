from pathlib import Path

import pytest

from dcenode.models.errors import InputError
from dcenode.node.config.settings import Settings, load_settings


@pytest.fixture
def config(tmp_path):
    def write(text):
        path = tmp_path / "node.toml"
        path.write_text(text)
        return path

    return write


def test_by_default_the_node_listens_on_loopback():
    assert load_settings(None).host.is_loopback


def test_options_outrank_the_environment_which_outranks_the_file(config, monkeypatch):
    path = config('port = 1\nae_title = "FILE"\nsettle_s = 9\n[jobs]\ntries = 7\ndrain_s = 1')
    monkeypatch.setenv("DCENODE_PORT", "2")
    monkeypatch.setenv("DCENODE_AE_TITLE", "ENV")
    monkeypatch.setenv("DCENODE_JOBS__DRAIN_S", "5")
    settings = load_settings(path, port=0, settle_s=None, destinations=())
    assert (settings.port, settings.ae_title, settings.settle_s) == (0, "ENV", 9)
    assert (settings.jobs.tries, settings.jobs.drain_s) == (7, 5)


def test_paths_in_a_file_are_relative_to_it(config, tmp_path):
    settings = load_settings(config('data = "store"\nmodel = "/models/one"'))
    assert (settings.data, settings.model) == (tmp_path / "store", Path("/models/one"))


def test_addresses_and_selection_survive_the_trip_to_the_worker(config):
    settings = load_settings(
        config("""
            host = "0.0.0.0"
            peers = ["PACS@10.1.2.0/24"]
            destinations = ["A@B@[::1]:104", { address = "C@pacs.test:4242", objects = ["pdf"] }]
            [selection]
            lesion_rois = ["^herd"]
        """)
    )
    assert [str(one) for one in settings.destinations] == ["A@B@[::1]:104", "C@pacs.test:4242"]
    assert settings.objects == {"report", "key-image", "pdf"}
    (peer,) = settings.peers
    assert peer.is_at("10.1.2.3") and peer.is_at("::ffff:10.1.2.3") and not peer.is_at("10.1.3.3")
    assert settings.selection.lesion_rois == ("^herd",)
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 1", "no setting named prot"),
        ("_env_file = 'x'", "no setting named _env_file"),
        ("[limits]\nasociations = 1", "no setting named limits.asociations"),
        ("[selection]\nlesion_rois = ['(']", "selection.lesion_rois: '\\(' is no regular"),
        ("port = ", "not valid TOML"),
        ("port = 70000", "Bad setting port"),
        ("settle_s = nan", "Bad setting settle_s"),
        ("[timeouts]\nnetwork_s = inf", "Bad setting timeouts.network_s"),
        ("ae_title = 'LONGER THAN SIXTEEN'", "is no AE title"),
        ("destinations = ['ftp://pacs.test/dicom-web']", "a DICOMweb URL is"),
        ("destinations = [{address = 'A@b:1', objects = ['video']}]", "key-image"),
        ("destinations = ['PACS:104']", "is not AE@HOST:PORT"),
        ("peers = ['PACS@pacs.test']", "with an IP address or network"),
        ("host = '0.0.0.0'", "needs a list of peers"),
    ],
)
def test_a_mistake_is_named_in_one_line(config, text, message):
    with pytest.raises(InputError, match=message) as raised:
        load_settings(config(text))
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Cannot read the config file"):
        load_settings(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    "url",
    ["http://u:SECRET/1@pacs.test/web", "https:/u:SECRET@pacs.test:1", "u:SECRET@pacs.test/web"],
)
def test_a_mistyped_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="URL") as raised:
        load_settings(None, destinations=[url])
    assert "SECRET" not in str(raised.value)


def test_an_address_in_a_variable_is_plain_text(monkeypatch):
    monkeypatch.setenv("DCENODE_PULL__ADDRESS", "PACS@10.1.2.3:104")
    monkeypatch.setenv("DCENODE_RETENTION__COMMITMENT", "PACS@10.1.2.3:104")
    settings = load_settings(None)
    assert str(settings.pull.address) == str(settings.retention.commitment) == "PACS@10.1.2.3:104"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'data = "~no-such-user/x"', "data: no such user"),
        ("port = 104".encode("utf-16"), "save it as that"),
        (b'destinations = "PACS@host:104"', "destinations: write a list"),
        (b"retention.days = true", "retention.days: write a number"),
    ],
)
def test_a_slip_in_the_file_is_named(tmp_path, content, cause):
    (tmp_path / "node.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_settings(tmp_path / "node.toml")
