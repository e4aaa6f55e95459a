"""Here for the queue of hand-made rows, on each database."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from dcenode.models.errors import InputError
from dcenode.node.config import counters
from dcenode.node.config.settings import Settings
from dcenode.node.services import page_server
from dcenode.node.services.monitor import monitoring
from dcenode.node.store import processes

PROCESS = processes.Process()


def get(port, path):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        return session.get(f"http://127.0.0.1:{port}{path}", timeout=120)


def samples(port):
    families = text_string_to_metric_families(get(port, "/metrics").text)
    return {(one.name, *one.labels.values()): one.value for f in families for one in f.samples}


@contextmanager
def monitored(site, monkeypatch, **settings):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        monkeypatch.setattr(page_server, "listen", lambda _host, _port: listening)
        settings = Settings(monitoring={"port": 0}, **settings)
        with monitoring(settings, site.database, site.folder, PROCESS.id):
            yield listening.getsockname()[1]


@contextmanager
def served(page):
    with (
        page_server.listen("127.0.0.1", 0) as listening,
        page_server.serving(listening, {"/": page}),
    ):
        yield listening.getsockname()[1]


def test_metrics_and_health(site, monkeypatch):
    site.job("sending", days_ago=1, patient_id="secret", accession="secret", study_uid="secret")
    site.job("failed")
    counters.REJECTIONS.labels("a test").inc()
    with monitored(site, monkeypatch, destinations=["IDLE@127.0.0.1:1"]) as port:
        health = get(port, "/health")
        assert health.status_code == 503 and "sign of life" in health.json()["problems"][0]
        processes.show_life(site.database, PROCESS, timedelta(hours=1))
        site.queue("pause", "work")
        health = get(port, "/health")
        assert (health.status_code, health.json()["status"]) == (200, "warning")
        assert len(health.json()["warnings"]) == 3
        assert "secret" not in get(port, "/metrics").text + health.text
        found = samples(port)
        expected = {
            ("dcenode_database_up",): 1,
            ("dcenode_jobs", "sending"): 1,
            ("dcenode_jobs", "done"): 0,
            ("dcenode_outbox_objects", "PACS@127.0.0.1:104"): 2,
            ("dcenode_outbox_objects", "IDLE@127.0.0.1:1"): 0,
            ("dcenode_reported_after_seconds", "0.5"): 2,
            ("dcenode_processes", "work"): 1,
            ("dcenode_paused", "work"): 1,
            ("dcenode_paused", "deliver"): 0,
        }
        assert {key: found[key] for key in expected} == expected
        assert found["dcenode_rejections_total", "a test"] >= 1
        manual = (Path(__file__).parents[3] / "docs/monitoring.md").read_text()
        names = {name for name, *_ in found if not name.endswith("_created")}
        assert all(f"`{name}`" in manual for name in names if name.startswith("dcenode_"))


def test_a_full_disk_and_a_lost_database_are_unhealthy(sqlite_site, monkeypatch):
    site = sqlite_site
    with monitored(site, monkeypatch, limits={"reserve_mb": 1e9}) as port:
        site.database.close()
        site.folder.database.write_text("no database" * 100)
        health = get(port, "/health")
        disk, database = health.json()["problems"]
        assert health.status_code == 503 and "reserve_mb" in disk and "database" in database
        assert samples(port)["dcenode_database_up",] == 0


def test_it_is_off_by_default_and_a_port_in_use_is_one_line(sqlite_site):
    parts = (sqlite_site.database, sqlite_site.folder, PROCESS.id)
    with capture_logs() as logged, monitoring(Settings(), *parts):
        assert not logged and "monitoring" not in str(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as holder:
        settings = Settings(monitoring={"port": holder.getsockname()[1]})
        with (
            pytest.raises(InputError, match=r"in use\. Change monitoring"),
            monitoring(settings, *parts),
        ):
            pass


def is_closed(connection):
    with suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def test_idle_clients_take_no_threads_and_lock_nobody_out(monkeypatch):
    monkeypatch.setattr(page_server, "CLIENT_TIMEOUT_S", 600)
    with served(lambda: (HTTPStatus.OK, "text/plain", b"fine")) as port, ExitStack() as held:

        def connect(request):
            client = held.enter_context(socket.create_connection(("127.0.0.1", port), 120))
            client.sendall(request)
            return client

        assert get(port, "/?a=b").text == "fine" and get(port, "/other").status_code == 404
        threads = threading.active_count()
        idle = [connect(b"GET / HT") for _ in range(100)]
        assert get(port, "/").text == "fine" and threading.active_count() <= threads
        assert all(map(is_closed, idle[: -page_server.MOST_CLIENTS]))
        assert connect(b"\xff\x00 x\r\n\r\n").recv(12) == b"HTTP/1.1 405"
        assert is_closed(connect(b"G" * 20_000))
        monkeypatch.setattr(page_server, "CLIENT_TIMEOUT_S", 0.05)
        assert is_closed(connect(b""))


def test_a_page_that_hangs_is_made_once_and_answered_with_503(monkeypatch):
    monkeypatch.setattr(page_server, "PAGE_TIMEOUT_S", 0.05)
    release, calls = threading.Event(), []

    def page():
        calls.append(1)
        release.wait(120)
        return HTTPStatus.OK, "text/plain", b""

    with served(page) as port:
        statuses = [get(port, "/").status_code for _ in range(3)]
        release.set()
    assert statuses == [503] * 3 and len(calls) <= 1
