"""Runs the migrations that a database lacks, all or none."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from dcenode.models.errors import InputError
from dcenode.node.store.backend import Backend


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(backend: Backend) -> None:
    """Of several processes that start at once, the first migrates and the rest find it done."""
    config = alembic_config()
    with backend.migrating() as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            problem = f"The database {backend.name} needs a newer release of dcenode"
            raise InputError(problem) from error
        connection.commit()
