import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from dcenode.models.errors import InputError
from dcenode.node.store import index, schema
from dcenode.node.store.database import Database
from dcenode.node.store.migrations.upgrade import alembic_config


@pytest.fixture
def path(tmp_path):
    return tmp_path / "queue.sqlite"


@pytest.fixture
def database(path):
    with closing(Database(path)) as database:
        yield database


def test_the_migrations_build_exactly_the_declared_tables(database):
    assert ScriptDirectory.from_config(alembic_config()).get_current_head() == schema.REVISION
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        for table in schema.metadata.tables.values():
            built = sa.inspect(connection).get_check_constraints(table.name)
            declared = [c for c in table.constraints if isinstance(c, sa.CheckConstraint)]
            assert {c["name"]: c["sqltext"] for c in built} == {
                c.name: str(c.sqltext) for c in declared
            }


def test_a_migrated_database_syncs_each_commit_and_checks_references(database):
    with database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    with pytest.raises(sa.exc.IntegrityError), database.write() as transaction:
        transaction.record(404, "of no job")


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(KeyError), database.write() as transaction:
        index.open_job(transaction, "1.2", "P", "A", "PACS")
        raise KeyError
    with database.read() as connection:
        assert connection.execute(schema.jobs.select()).all() == []


def test_times_come_back_with_their_zone(database):
    with database.write() as transaction:
        index.open_job(transaction, "1.2", "P", "A", "PACS")
        assert transaction.connection.scalar(sa.select(schema.jobs.c.due_at)) == transaction.now


def test_a_database_of_a_later_release_is_refused(database, path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="needs a newer release"):
        Database(path)


def test_a_file_that_is_no_database_is_refused(path):
    path.write_text("something else entirely, " * 100)
    with pytest.raises(InputError, match="not a database"):
        Database(path)
