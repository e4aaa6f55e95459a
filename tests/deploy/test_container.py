"""The Dockerfile and the compose file, read as text: no test has a container engine."""

import json
import re
import shlex
import subprocess
import sys
import threading
import tomllib
from functools import reduce
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import yaml

from dcenode.node.config.settings import load_settings

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
NODE, ORTHANC = COMPOSE["services"]["dcenode"], COMPOSE["services"]["orthanc"]


def instructions(name):
    return re.findall(rf"^{name} (.+)", DOCKERFILE, re.M)


VARIABLES = dict(pair.split("=") for pair in shlex.split(instructions("ENV")[-1]))


@pytest.fixture
def settings(monkeypatch):
    variables = {k: v for k, v in (VARIABLES | NODE["environment"]).items() if k != "HOME"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = load_settings(None)
    for name in variables:  # the loader passes over a mistyped variable
        assert reduce(getattr, name.removeprefix("DCENODE_").lower().split("__"), settings)
    return settings


def test_the_build_gets_what_the_wheel_needs_and_nothing_else():
    setuptools, readme = PROJECT["tool"]["setuptools"], PROJECT["project"]["readme"]
    folders = setuptools["package-dir"].values()
    copies = (one.split() for one in instructions("COPY") if not one.startswith("--from"))
    assert {one for copy in copies for one in copy[:-1]} == {"pyproject.toml", readme, *folders}

    everything, *exceptions = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    assert everything == "*" and all(one.startswith("!") for one in exceptions)
    assert {file for one in exceptions for file in ROOT.glob(one[1:])} == {
        ROOT / "pyproject.toml",
        ROOT / readme,
        *(
            file
            for folder in folders
            for pattern in ("*.py", *setuptools["package-data"]["*"])
            for file in (ROOT / folder).rglob(pattern)
        ),
    }


def test_the_image_installs_this_project():
    project = PROJECT["project"]
    (extra,) = re.findall(r"pip install '\.\[(\w+)\]'", DOCKERFILE)
    assert extra in project["optional-dependencies"]
    assert f"FROM python:{project['requires-python'].removeprefix('>=')}-" in DOCKERFILE
    assert json.loads(instructions("ENTRYPOINT")[0]) == list(project["scripts"])
    assert re.findall(r" AS torch-(\w+)", DOCKERFILE) == ["cpu", "cuda"]
    assert f"--uid {instructions('USER')[-1].split(':')[0]} " in DOCKERFILE
    assert (ROOT / "deploy" / NODE["build"]["context"] / NODE["build"]["dockerfile"]).is_file()


@pytest.mark.parametrize(("answer", "status"), [(200, 0), (503, 1)])
def test_the_health_check_follows_the_endpoint(answer, status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer if self.path == "/health" else 404)
            self.end_headers()

    _, *arguments = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        port = {"DCENODE_MONITORING__PORT": str(server.server_port)}
        done = subprocess.run([sys.executable, *arguments], env=port, capture_output=True)
    assert (done.returncode, done.stderr) == (status, b"")


def test_the_two_services_name_each_other(settings):
    config = json.loads((ROOT / "deploy/orthanc.json").read_text())
    node, orthanc = (one["networks"]["dicom"]["ipv4_address"] for one in (NODE, ORTHANC))
    (pool,) = COMPOSE["networks"]["dicom"]["ipam"]["config"]
    assert {ip_address(node), ip_address(orthanc)} < set(ip_network(pool["subnet"]).hosts())
    assert config["DicomModalities"] == {"dcenode": [settings.ae_title, node, settings.port]}
    assert (str(settings.host), instructions("EXPOSE")) == (node, [str(settings.port)])
    (peer,) = settings.peers
    assert (peer.ae_title, peer.address) == (config["DicomAet"], ip_network(orthanc))
    called = (*settings.destinations, settings.pull.address, settings.retention.commitment)
    assert set(map(str, called)) == {f"{config['DicomAet']}@{orthanc}:{config['DicomPort']}"}

    mounts = {one.split(":")[1]: one.split(":")[0] for one in ORTHANC["volumes"]}
    assert [mounts[one] for one in config["LuaScripts"]] == ["./orthanc-routing.lua"]
    assert mounts[config["StorageDirectory"]] in COMPOSE["volumes"]
    assert ORTHANC["ports"] == [
        f"127.0.0.1:{config[k]}:{config[k]}" for k in ("HttpPort", "DicomPort")
    ]


def test_data_outlasts_the_container_and_a_stop_can_drain(settings):
    mounts = dict(reversed(one.split(":")) for one in NODE["volumes"])
    assert set(mounts) == {str(settings.data), VARIABLES["HOME"]}
    assert set(mounts.values()) < set(COMPOSE["volumes"])
    assert int(NODE["stop_grace_period"].removesuffix("s")) >= settings.jobs.drain_s + 30


def test_nothing_is_open_by_default():
    assert "ports" not in NODE and COMPOSE["networks"]["dicom"]["internal"]
    (password,) = json.loads(ORTHANC["environment"]["ORTHANC__REGISTERED_USERS"]).values()
    assert password.startswith("${ORTHANC_PASSWORD:?")
    assert re.fullmatch(r"orthancteam/orthanc:\d+\.\d+\.\d+", ORTHANC["image"])
