"""Runs the migrations that a database lacks, all or none."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from dcenode.models.errors import InputError


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(engine: sa.Engine, path: Path) -> None:
    config = alembic_config()
    with engine.connect() as connection:
        # SQLite alters a table by dropping it, which the rows that refer to it would forbid.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
            connection.commit()
        except CommandError as error:
            raise InputError(f"The database {path} needs a newer release of dcenode") from error
        finally:
            connection.invalidate()  # no later transaction may run without foreign keys
