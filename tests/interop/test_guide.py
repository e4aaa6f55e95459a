"""The shell blocks of docs/guide.md, run as they stand. Its phantoms prove plumbing only."""

import re
import shutil
import socket
import subprocess
import sys
import textwrap
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from pydicom import dcmread, uid
from pynetdicom import build_context

from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.settings import load_settings
from dcenode.node.net.requestor import Requestor
from dcenode.node.store import admin
from dcenode.node.store.database import open_database
from dcenode.node.store.folder import DataFolder

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guide.md").read_text()
UNIT = (ROOT / "deploy/systemd/dcenode.service").read_text()
FOLDERS = ("/etc/dcenode", "/var/lib/dcenode", "/var/backups/dcenode", "/mnt/dcenode")
DATABASE = "postgresql://dcenode@db.example/dcenode"
POSTGRESQL = "With PostgreSQL"


def sections():
    found = {}
    for heading, text in re.findall(r"^##+ (.+?)\n(.*?)(?=^##+ |\Z)", PAGE, re.M | re.S):
        if blocks := re.findall(r"^ *```\w*\n(.*?)^ *```", text, re.M | re.S):
            found[heading] = [textwrap.dedent(block) for block in blocks]
    return found


class Machine:
    """The guide's machine in a folder, with a stand-in for systemd."""

    def __init__(self, lab, *programs):
        self._lab, root = lab, lab.new_path("machine")
        self.home, programs_folder = root / "home", root / "bin"
        self.places = {folder: root / folder[1:] for folder in FOLDERS}
        for folder in (self.home, programs_folder, *self.places.values()):
            folder.mkdir(0o700, parents=True)
        (programs_folder / "dcenode").symlink_to(Path(sys.executable).with_name("dcenode"))
        for name in programs:
            (programs_folder / name).symlink_to(lab.tool(name))
        self.pacs, self.port = lab.pacs(), lab.pacs().port
        self.places |= {
            "/usr/local/bin": programs_folder,
            "10.1.2.3:104": f"127.0.0.1:{self.pacs.port}",
            "10.1.2.3": "127.0.0.1",
            "10.1.2.9": "127.0.0.1",
            "11112": self.port,
        }
        self.config = self.places["/etc/dcenode"] / "dcenode.toml"
        self._environment = {
            "PATH": f"{programs_folder}:/usr/bin:/bin",
            "HOME": str(self.home),
            "OMP_NUM_THREADS": "1",
            "TCP_NODELAY": "1",
        }
        self._log, self._service, self._storescp = root / "log", None, None
        self._log.touch()

    def localised(self, text):
        pattern = "|".join(map(re.escape, self.places))
        assert not re.search(r"\d+\.\d+\.\d+\.\d+|://|/var/|/etc/", re.sub(pattern, "", text)), text
        return re.sub(pattern, lambda match: str(self.places[match[0]]), text)

    def run(self, *blocks):
        said = ""
        for block in blocks:
            if block.startswith("# As root"):
                for verb in re.findall(r"^systemctl (.+) dcenode$", block, re.M):
                    self._systemctl(verb)
                continue
            done = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", self.localised(block)],
                env=self._environment,
                cwd=self.home,
                capture_output=True,
                text=True,
                timeout=400,
            )
            assert done.returncode == 0, block + done.stdout + done.stderr + self._log.read_text()
            said += done.stdout
        return said

    def start_pacs(self, *options):
        if self._storescp:
            self._storescp.kill()
            self._storescp.wait()
        command = [self._lab.tool("storescp"), *options, "+uf", "-od", self.pacs.folder]
        self._storescp = self._spawn([*command, str(self.pacs.port)])
        self._lab.wait_for(self._pacs_listens)

    def reports(self):
        received = map(dcmread, self.pacs.files())
        return [one.PatientID for one in received if one.Modality == "SR"]

    def job(self, name):
        settings = load_settings(self.config)
        folder = DataFolder(settings.data)
        with closing(open_database(folder, settings.database_url)) as database:
            return admin.describe_job(database, folder, str(name))

    def _pacs_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.pacs.port)) == 0

    def _systemctl(self, verb):
        assert verb in ("enable --now", "start", "stop", "restart")
        if verb in ("stop", "restart"):
            self._service.terminate()
            assert self._service.wait(120) == 0, self._log.read_text()
        if verb != "stop":
            self._start()

    def _start(self):
        command = self.localised(re.search(r"^ExecStart=(.+)", UNIT, re.M)[1]).split()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            name = uuid.uuid4().hex
            manager.bind(f"\0{name}")
            manager.setblocking(False)
            self._lab.cleanup.enter_context(manager.dup())  # it also hears of the stop
            self._service = self._spawn(command, NOTIFY_SOCKET=f"@{name}")

            def is_ready():
                assert self._service.poll() is None, self._log.read_text()
                try:
                    return manager.recv(64) == b"READY=1"
                except BlockingIOError:
                    return False

            self._lab.wait_for(is_ready)

    def _spawn(self, command, **variables):
        with self._log.open("a") as log:
            process = subprocess.Popen(
                command, env=self._environment | variables, cwd="/", stdout=log, stderr=log
            )
        self._lab.cleanup.callback(process.wait)
        self._lab.cleanup.callback(process.kill)
        return process


@contextmanager
def in_mid_transfer(machine, paths):
    """Has sent these images, and holds the association open."""
    settings = load_settings(machine.config, ae_title="TEST")
    node = DicomAddress(ae_title="DCENODE", host="127.0.0.1", port=machine.port)
    context = build_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)
    with Requestor(settings, node).associated([context]) as association:
        assert {association.send_c_store(path).Status for path in paths} == {0}
        yield


def test_from_init_to_a_report_and_through_tls_a_restore_and_an_upgrade(lab):
    page, machine = sections(), Machine(lab, "storescu", "openssl", "sqlite3")
    machine.start_pacs()
    machine.run(*page.pop("Install"), *page.pop("Configure"), *page.pop("Check and start"))
    machine.run(*page.pop("Send a test study"))
    assert machine.reports() == ["PHANTOM-1-0001"] and len(machine.pacs.files()) > 1

    make_certificates, *switch_on = page.pop("Turn on TLS")
    machine.run(make_certificates)
    keys = (machine.home / "authority").rename(lab.new_path("elsewhere"))
    machine.start_pacs("+tls", keys / "pacs.key", keys / "pacs.crt", "+cf", keys / "authority.crt")
    machine.run(*switch_on, *page.pop("Every day"))
    assert machine.reports() == ["PHANTOM-1-0001", "PHANTOM-2-0001"]

    study, (back_up,) = lab.study(seed=3), page.pop("Back up")
    with in_mid_transfer(machine, study.image_paths):
        machine.run(back_up)
    machine.run("dcenode queue purge 1 --everything --yes --config /etc/dcenode/dcenode.toml")
    (machine.config.parent / "node.key").unlink()
    machine.run(*page.pop("Restore"))
    assert machine.job(1)["results"] and not machine.job(1)["purged_at"]
    assert machine.job(3)["instances"] == len(study.image_paths)

    stop, *go_on = page.pop("Upgrade")
    assert machine.run(stop, back_up, *go_on).count(" done ") == 2
    machine.run(
        "storescu +tls /etc/dcenode/node.{key,crt} +cf /etc/dcenode/authority.crt -aet TEST -R "
        f"10.1.2.9 11112 {study.roi_paths[0]}"
    )
    lab.wait_for(lambda: machine.job(3)["state"] == "done")
    assert machine.job(3)["results"][0]["findings"]["lesions"]
    assert machine.reports()[2:] == [study.patient_id]
    assert list(page) == [POSTGRESQL]


def test_a_backup_of_postgresql_restores_into_an_empty_database(lab, postgresql):
    machine = Machine(lab, "pg_dump", "pg_restore")
    back_up, restore = sections()[POSTGRESQL]
    data, url = machine.places["/mnt/dcenode"], postgresql()
    machine.config.write_text(f'data = "{data}"\ndatabase = "{url}"\n')
    node = lab.serve("--config", machine.config, data=data)
    node.send(*lab.study().paths)
    lab.wait_for(lambda: machine.job(1)["state"] == "done")
    machine.places[DATABASE] = url
    machine.run(back_up)
    before, files = machine.job(1), {one: one.read_bytes() for one in data.rglob("*.dcm")}
    assert node.stop() == 0

    name = url.rpartition("/")[2]
    postgresql.execute(f"DROP DATABASE {name} WITH (FORCE)")
    postgresql.execute(f"CREATE DATABASE {name}")
    shutil.rmtree(data)
    data.mkdir()
    machine.config.unlink()
    machine.run(restore)
    assert machine.job(1) == before
    assert {one: one.read_bytes() for one in data.rglob("*.dcm")} == files


def test_root_blocks_hold_only_what_needs_root():
    blocks = [one for blocks in sections().values() for one in blocks if "# As root" in one]
    commands = {word for one in blocks for word in re.findall(r"^ *([a-z][\w-]*)", one, re.M)}
    assert commands == {
        "apt-get",
        "release",
        "python3",
        "ln",
        "useradd",
        "install",
        "cp",
        "systemctl",
    }
    assert all((ROOT / file).is_file() for file in re.findall(r"^ *cp (deploy/\S+)", PAGE, re.M))
