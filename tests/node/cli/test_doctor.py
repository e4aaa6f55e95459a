import json
import socket
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from pydicom import uid
from pynetdicom import AE, evt

from dcenode.node.net.query import FIND_CLASS, MOVE_CLASS
from dcenode.node.store import processes

VERIFICATION = "1.2.840.10008.1.1"
RESULTS = (uid.Comprehensive3DSRStorage, uid.SecondaryCaptureImageStorage)


def examine(site, text="", *options, status=0):
    """Gives each finding as one line."""
    site.configure(text if text.startswith("port") else f"port = 0\n{text}")
    findings = json.loads(site.run("doctor", "--json", *options, status=status).stdout)["findings"]
    assert all((one["status"] == "ok") == (not one["remedy"]) for one in findings)
    return ["{status} {check}: {message} {remedy}".format(**one) for one in findings]


def has(findings, start, *parts):
    return any(one.startswith(start) and all(part in one for part in parts) for one in findings)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def held_port(cleanup):
    def hold(listening):
        holder = cleanup.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        if listening:
            holder.listen()
        return holder.getsockname()[1]

    return hold


@pytest.fixture
def peer(cleanup):
    def start(*classes, handlers=()):
        entity = AE()
        for sop_class in classes:
            entity.add_supported_context(sop_class)
        server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=list(handlers))
        cleanup.callback(server.shutdown)
        return f"PACS@127.0.0.1:{server.server_address[1]}"

    return start


def test_it_creates_nothing(sqlite_site, postgresql, tmp_path):
    site = sqlite_site
    for url in (None, postgresql()):
        database = f'database = "{url}"' if url else ""
        site.config.write_text(f'data = "new/data"\nport = 0\n{database}')
        for _ in range(2):
            said = site.run("doctor").stdout
            assert "will create the queue" in said and "Set retention.days" in said
    assert not (tmp_path / "new").exists()
    site.run("doctor", "--strict", status=1)


def test_a_bad_config_database_disk_model_or_port(sqlite_site, held_port, tmp_path):
    site = sqlite_site
    assert has(examine(site, "prot = 1", status=1), "failed config", "prot")
    site.database.close()
    site.folder.database.write_text("no database" * 100)
    site.folder.root.chmod(0o755)
    site.folder.database.chmod(0o644)
    (tmp_path / "model").write_text("no model")
    text = f'port = {held_port(True)}\nmodel = "model"\nlimits.reserve_mb = 1e9'
    findings = examine(site, text, status=1)
    assert has(findings, "failed database", "not a database")
    assert has(findings, "failed disk", "Objects are refused")
    assert has(findings, "failed disk", "chmod -R")
    assert has(findings, "failed model", "no model file")
    assert has(findings, "failed port", "already in use")


def test_a_database_that_is_away_is_named_without_its_password(sqlite_site, tmp_path):
    site = sqlite_site
    url = f"postgresql://me:s3cret@/queue?host={tmp_path}"
    site.config.write_text(f'data = "new"\nport = 0\ndatabase = "{url}"')
    site.config.chmod(0o644)
    said = site.run("doctor", status=1).stdout
    assert "Cannot use the database" in said and "chmod o-rwx" in said and "s3cret" not in said


def test_the_state_of_the_queue(site):
    site.job("failed")
    site.job("sending")
    site.queue("pause", "work")
    findings = examine(site)
    assert has(findings, "ok database") and has(findings, "warning queue", "No node")
    assert has(findings, "warning queue", "paused work") and has(findings, "warning outbox")
    assert has(findings, "warning queue", "Failed jobs: 1")
    site.job("sending", days_ago=1)
    processes.show_life(site.database, processes.Process(["work", "receive"]), timedelta(hours=1))
    findings = examine(site, status=1)
    assert has(findings, "failed outbox", "cannot connect", "not in these settings")
    assert has(findings, "warning queue", "--role deliver")


def test_each_peer_must_accept_what_it_will_be_asked(sqlite_site, peer, held_port):
    good, mute = peer(VERIFICATION, *RESULTS), peer(*RESULTS)
    old = peer(VERIFICATION, uid.ComprehensiveSRStorage, RESULTS[1], FIND_CLASS, MOVE_CLASS)
    down, silent = (f"PACS@127.0.0.1:{held_port(listening)}" for listening in (False, True))
    archive = f'pull.address = "{old}"\nretention.commitment = "{old}"'
    findings = examine(
        sqlite_site, f"destinations = {[good, mute, old, down]}\n{archive}", status=1
    )
    assert has(findings, "ok destination", good) and has(findings, "warning destination", mute)
    assert has(findings, "failed destination", old, "Comprehensive 3D SR", "plain_sr")
    assert has(findings, "failed destination", down, "cannot connect")
    assert has(findings, "ok pull") and has(findings, "failed commitment", "Storage Commitment")
    assert has(examine(sqlite_site, f"plain_sr = true\ndestinations = {[old]}"), "ok destination")
    findings = examine(sqlite_site, f"destinations = {[silent]}", "--timeout", 0.1, status=1)
    assert has(findings, "failed destination", "did not answer")


def test_peers_are_called_at_the_same_time(sqlite_site, peer):
    together = threading.Barrier(3, timeout=20)
    handlers = [(evt.EVT_C_ECHO, lambda _event: together.wait() * 0)]
    address = peer(VERIFICATION, *RESULTS, handlers=handlers)
    names = [f"{number}{address}" for number in range(3)]
    findings = examine(sqlite_site, f"destinations = {names}", "--timeout", 60)
    assert sum(one.startswith("ok destination") for one in findings) == 3


def test_a_dicomweb_destination_gets_only_a_search(sqlite_site, cleanup):
    class Archive(BaseHTTPRequestHandler):
        def do_GET(self):
            status = int(self.path.split("/")[1])
            self.send_response(status if self.headers["Authorization"] else 401)
            self.end_headers()

    server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Archive))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    cleanup.callback(server.shutdown)
    root = f"127.0.0.1:{server.server_port}"
    urls = [f"http://{root}/1", *(f"http://me:s3cret@{root}/{code}" for code in (204, 200, 405))]
    findings = examine(sqlite_site, f"destinations = {urls}", "--timeout", 60, status=1)
    calls = [one for one in findings if " destination: " in one]
    assert [one.split()[0] for one in calls] == ["failed", "ok", "failed", "warning"]
    assert "bearer_token" in calls[0] and "s3cret" not in str(findings)


@pytest.mark.parametrize(("days", "verdict"), [(400, "ok"), (10, "warning"), (-1, "failed")])
def test_tls_files(sqlite_site, tmp_path, days, verdict):
    authority = trustme.CA()
    issued = authority.issue_cert("localhost", not_after=datetime.now(UTC) + timedelta(days=days))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "node.pem")
    issued.private_key_pem.write_to_path(key := tmp_path / "node.key")
    key.chmod(0o644)
    text = '[tls]\ncertificate = "node.pem"\nkey = "node.key"\ntrusted = "ca.pem"'
    findings = examine(sqlite_site, text, status=1)
    assert has(findings, f"{verdict} tls", "node.pem") and has(findings, "ok tls", "ca.pem")
    assert has(findings, "failed tls", "chmod")
    key.write_text("no key")
    assert has(examine(sqlite_site, text, status=1), "failed tls", "tls.key")
