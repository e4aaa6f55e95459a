"""A data folder as the first release left it."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import command

from dcenode.node.store import admin, index, purging
from dcenode.node.store.database import open_database
from dcenode.node.store.folder import DataFolder
from dcenode.node.store.migrations.upgrade import alembic_config

AT = "2026-03-04 05:06:07.000008"
STUDY = "studies/c47f5b18b8a430e698b9fe15e51f6119"  # of 1.2.3
IMAGE, ROI = f"{STUDY}/a.dcm", f"{STUDY}/b.dcm"
REPORT, PICTURE = "results/1/1-report-1.dcm", "results/1/1-key-image-1.dcm"
ROWS = f"""
INSERT INTO jobs VALUES
  (1, '1.2.3', 'P1', 'A1', 'done', NULL, '{AT}', '{AT}', '{AT}', '{AT}', NULL, 0, NULL, NULL),
  (7, '1.2.4', 'P2', '', 'running', 'é', '{AT}', '{AT}', '{AT}', NULL, '{AT}', 2, 'x', '{AT}');
INSERT INTO instances VALUES
  (1, 1, '1.1', '1.2.840.10008.5.1.4.1.1.4', '2.1', 'image', '{IMAGE}', 'a', 'PACS@::1', 5,
   '{AT}', NULL, 1, '{{"frame_uids":["3.1"],"referenced_uids":[]}}'),
  (2, 1, '1.2', '1.2.840.10008.5.1.4.1.1.66.4', '2.2', 'roi', '{ROI}', 'b', 'PACS@::1', 5,
   '{AT}', NULL, 1, '{{"frame_uids":["3.1"],"referenced_uids":["2.1"]}}');
INSERT INTO frames_of_reference VALUES (1, '3.1', 'P1');
INSERT INTO feeds VALUES (7, 'an association', '{AT}');
INSERT INTO results VALUES (1, 1, 1, 'f/0+0', '{AT}', '{{"lesions": [], "not_assessed": []}}');
INSERT INTO outputs VALUES (1, 1, 'report', '4.1', '{REPORT}'),
  (2, 1, 'key-image', '4.2', '{PICTURE}');
INSERT INTO deliveries VALUES (1, 1, 1, 'PACS@host:1', 'sent', 3, NULL, NULL, '{AT}'),
  (2, 1, 2, 'PACS@host:1', 'sent', 0, NULL, NULL, '{AT}');
INSERT INTO events VALUES (1, 1, '{AT}', 'opened', 'First object from PACS@::1'),
  (2, 7, '{AT}', 'opened', NULL), (9, 1, '{AT}', 'reported', 'Revision 1');
UPDATE sqlite_sequence SET seq = 20 WHERE name = 'jobs';
"""


def contents(path, like=None):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'alembic%'"
        names = like or [name for (name,) in connection.execute(tables)]
        return {
            name: [
                {column: row[column] for column in (like[name][0] if like else row.keys())}
                for row in connection.execute(f"SELECT * FROM {name}")
            ]
            for name in names
        }


def test_it_opens_whole_and_can_be_purged(tmp_path):
    folder, config = DataFolder(tmp_path), alembic_config()
    engine = sa.create_engine(f"sqlite:///{folder.database}", poolclass=sa.NullPool)
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
    with closing(sqlite3.connect(folder.database)) as connection:
        connection.executescript(ROWS)
    for file in (IMAGE, ROI, REPORT, PICTURE):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes(b"12345")
    before = contents(folder.database)
    assert len(before) == 9 and all(before.values())

    with closing(open_database(folder)) as database:
        assert contents(folder.database, like=before) == before
        job = admin.describe_job(database, folder, "1.2.3")
        assert [event["kind"] for event in job["events"]] == ["opened", "reported"]
        with database.write() as transaction:
            assert index.open_job(transaction, "1.2.5", "P", "A", "PACS") == 21
        assert purging.purgeable(database, datetime(2026, 4, 1, tzinfo=UTC)) == [1]
        assert purging.purge_job(database, folder, 1, "operator") == purging.Purged(2, 10)
    assert set(tmp_path.rglob("*.dcm")) == {tmp_path / ROI, tmp_path / REPORT}
