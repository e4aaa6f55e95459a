"""What the store relies on, on SQLite and on PostgreSQL."""

import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dcenode.models.errors import InputError
from dcenode.node.config.logs import loggable
from dcenode.node.store import pairing, schema
from dcenode.node.store import postgresql as backend
from dcenode.node.store.backend import Bell
from dcenode.node.store.database import STORE_ERRORS, Database, open_database, pair, utc_now
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.schema import events

COUNT = sa.select(sa.func.count()).select_from(events)


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda location: stack.enter_context(closing(Database(location)))


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "queue.sqlite"
    return request.getfixturevalue("postgresql")()


def note(database, detail=None):
    with database.write() as transaction:
        transaction.record(None, "noted", detail)


def details(database):
    with database.read() as connection:
        return list(connection.scalars(sa.select(events.c.detail).order_by(events.c.id)))


def new_folder(path):
    (path / "incoming").mkdir(parents=True)
    return DataFolder(path)


def test_there_is_one_writer_at_a_time(opened, location):
    def count_up(database):
        for _ in range(20):
            with database.write() as transaction:
                transaction.record(None, "counted", str(transaction.connection.scalar(COUNT)))

    databases = [opened(location) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_up, databases))
    assert details(databases[0]) == [str(number) for number in range(60)]


def test_a_reader_has_one_view_and_a_failed_writer_leaves_nothing(opened, location):
    database = opened(location)
    with database.read() as connection:
        assert connection.scalar(COUNT) == 0
        note(database, "kept")
        assert connection.scalar(COUNT) == 0
    with pytest.raises(KeyError), database.write() as transaction:
        transaction.record(None, "undone")
        raise KeyError
    assert details(database) == ["kept"]


def test_a_commit_rings_the_bells_of_another_connection(opened, location):
    writer, listener = opened(location), opened(location)
    with closing(listener.listen(Bell.ANY)) as any_, closing(listener.listen(Bell.HISTORY)) as news:
        with writer.write():
            pass
        assert select.select([any_, news], [], [], 60)[0] == [any_]
        any_.clear()
        assert select.select([any_, news], [], [], 0)[0] == []
        note(writer)
        assert select.select([news], [], [], 60)[0] == [news]


def test_processes_that_start_at_once_migrate_once(opened, location):
    script = (
        "import sys, pathlib; from dcenode.node.store.database import Database\n"
        "import dcenode.node.store.migrations.upgrade, dcenode.node.store.postgresql\n"
        "print(flush=True); place = input()\n"
        "Database(place if '://' in place else pathlib.Path(place))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        starts = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", script], **pipes))
            for _ in range(3)
        ]
        for start in starts:
            start.stdout.readline()
        for start in starts:
            print(location, file=start.stdin, flush=True)
    assert [start.returncode for start in starts] == [0, 0, 0]
    with opened(location).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_frozen_writer_loses_the_lock_and_its_work(opened, postgresql, monkeypatch):
    url = postgresql()
    frozen, other = opened(url), opened(url)
    monkeypatch.setattr(backend, "SILENT_WRITER_S", 0.3)
    with pytest.raises(STORE_ERRORS), frozen.write() as transaction:
        monkeypatch.undo()
        transaction.record(None, "noted", "lost")
        note(other, "other")
    note(frozen, "thawed")
    assert details(other) == ["other", "thawed"]


def test_commits_outlast_a_crash_of_a_server_that_was_set_not_to_wait_for_them(opened, postgresql):
    url = postgresql()
    postgresql.execute(f"ALTER DATABASE {sa.make_url(url).database} SET synchronous_commit = off")
    database = opened(url)
    with database.read() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    note(database, "before")
    postgresql.stop(signal.SIGQUIT)
    try:
        with pytest.raises(STORE_ERRORS):
            note(database, "during")
        with pytest.raises(InputError, match=r"^Cannot use the database postgresql://.*failed"):
            Database(url)
    finally:
        postgresql.start()
    note(database, "after")
    assert details(database) == ["before", "after"]


def test_a_host_with_a_wrong_clock_uses_the_servers(opened, postgresql, monkeypatch):
    url, right = postgresql(), time.time
    monkeypatch.setattr(time, "time", lambda: right() + 86_400)
    assert abs(opened(url).clock() - utc_now()) < timedelta(hours=1)


def test_a_nul_is_stored_and_an_error_quotes_no_value(opened, postgresql):
    database = opened(postgresql())
    note(database, "Doe\0Jane")
    assert details(database) == ["Doe\N{REPLACEMENT CHARACTER}Jane"]
    for statement in (events.insert().values(detail="Doe"), sa.text("SELECT 'Doe'::integer")):
        with pytest.raises(sa.exc.DBAPIError) as raised, database.write() as transaction:
            transaction.connection.execute(statement)
        assert "Doe" in str(raised.value.orig) and "Doe" not in loggable(raised.value)


def test_the_password_is_in_no_name_and_no_error(opened, postgresql):
    postgresql.execute("CREATE USER clerk PASSWORD 'se/cr@et'")
    name = sa.make_url(postgresql("OWNER clerk")).database
    shown = opened(postgresql.url(name, "clerk:se%2Fcr%40et")).name
    assert shown.startswith("postgresql://clerk@/") and "cr%40et" not in shown
    with pytest.raises(InputError, match="password authentication failed") as raised:
        Database(postgresql.url(name, "clerk:hunter2"))
    assert "hunter2" not in str(raised.value) and "\n" not in str(raised.value)
    for password in ("hun/ter2", "12/ter2", "hun@ter2", "hun%ter2"):
        with pytest.raises(InputError, match="is not postgresql://") as raised:
            Database(postgresql.url(name, f"clerk:{password}"))
        assert "ter2" not in str(raised.value)


def test_a_database_that_cannot_hold_every_name_is_refused(postgresql):
    with pytest.raises(InputError, match="is in LATIN1"):
        Database(postgresql("TEMPLATE template0 ENCODING LATIN1"))


def test_a_missing_driver_names_the_extra(postgresql, monkeypatch):
    monkeypatch.delitem(sys.modules, backend.__name__)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"pip install 'dcenode\[postgresql\]'"):
        Database(postgresql.url("postgres"))


def test_a_database_and_its_folder_keep_to_each_other(postgresql, tmp_path):
    url, shared = postgresql(), new_folder(tmp_path / "shared")
    with closing(open_database(shared, url)) as database, database.write() as transaction:
        pairing.offer(transaction.connection)  # a first start that was cut off
    together = threading.Barrier(3)

    def start(_):
        together.wait()
        with closing(open_database(shared, url)) as database:
            pair(database, shared)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(start, range(3)))

    local = new_folder(tmp_path / "local")
    open_database(local).close()
    for folder, other_url, problem in (
        (DataFolder(tmp_path / "unmounted"), url, "is the shared storage mounted"),
        (shared, postgresql(), "belongs to another database"),
        (shared, None, "is on PostgreSQL"),
        (local, url, "has an SQLite queue"),
    ):
        with pytest.raises(InputError, match=problem):
            open_database(folder, other_url)
    assert not shared.database.exists() and not (tmp_path / "unmounted").exists()
