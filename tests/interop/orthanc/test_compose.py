"""The compose file's two programs with its settings and addresses, but without containers."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import requests
import yaml

from dcenode.node.store import admin
from dcenode.node.store.database import open_database
from dcenode.node.store.folder import DataFolder

DEPLOY = Path(__file__).parents[3] / "deploy"
ORIGIN = "http://127.0.0.1:8042"


def test_a_study_is_reported_once_and_pulled_back_after_its_purge(start_orthanc, lab, dcenode):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    ends = [one["networks"]["dicom"]["ipv4_address"] for one in services.values()]
    ip = lab.tool("ip")
    for address in ends:
        subprocess.run([ip, "address", "add", address, "dev", "lo"], check=True)
    for to, source in (ends, ends[::-1]):  # so that each is called from the other's address
        route = ["local", to, "dev", "lo", "table", "local", "src", source]
        subprocess.run([ip, "route", "replace", *route], check=True)

    folder, log = DataFolder(lab.new_path("data")), lab.new_path("log")
    variables = os.environ | services["dcenode"]["environment"] | {"DCENODE_DATA": str(folder.root)}
    variables |= {"DCENODE_PULL__AFTER_S": "0.1"}
    with log.open("w") as output:
        command = [Path(sys.executable).with_name("dcenode"), "serve"]
        node = subprocess.Popen(command, env=variables, stdout=output, stderr=output)
    lab.cleanup.callback(node.wait)
    lab.cleanup.callback(node.kill)

    config = json.loads((DEPLOY / "orthanc.json").read_text())
    del config["StorageDirectory"], config["IndexDirectory"]
    config |= {"LuaScripts": [str(DEPLOY / "orthanc-routing.lua")], "StableAge": 1}
    orthanc = start_orthanc(**config, RegisteredUsers={"admin": "of this test"})
    assert requests.get(f"{ORIGIN}/studies", proxies={"http": ""}).status_code == 401
    study = lab.study()
    lab.wait_for(lambda: "Listening" in log.read_text() or node.poll())
    assert node.poll() is None, log.read_text()
    orthanc.upload(study.paths)
    database = lab.cleanup.enter_context(closing(open_database(folder)))

    def at_rest():
        """Orthanc has routed the results back, and neither side has anything left to do."""
        if orthanc.modalities(study.study_uid) != ["OT", "SR"]:
            return None
        job = admin.describe_job(database, folder, "1")
        last = [one["kind"] for one in job["events"] if one["kind"] in ("sent", "received")][-1]
        is_stable = all(one["IsStable"] for one in orthanc.get("/studies?expand"))
        is_idle = all(one["State"] == "Success" for one in orthanc.get("/jobs?expand"))
        return last == "received" and job["state"] == "done" and is_stable and is_idle and job

    assert len(lab.wait_for(at_rest)["results"]) == 1
    dcenode("queue", "purge", 1, "--yes", "--without-commitment", env=variables)
    dcenode("queue", "reprocess", 1, env=variables)
    lab.wait_for(lambda: orthanc.modalities(study.study_uid).count("SR") == 2)
    job = admin.describe_job(database, folder, "1")
    assert [one["kind"] for one in job["events"]].count("pulled") == 1
    assert [len(one["findings"]["lesions"]) for one in job["results"]] == [1, 1]
