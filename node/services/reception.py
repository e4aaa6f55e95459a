"""Where associations, incoming or outgoing, bring the objects that they receive."""

from dataclasses import dataclass

import sqlalchemy as sa

from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Limits
from dcenode.node.services.intake import AssociationIntake
from dcenode.node.store import pauses
from dcenode.node.store.database import STORE_ERRORS, Database
from dcenode.node.store.folder import DataFolder

_IS_PAUSED = sa.select(pauses.is_paused(Role.RECEIVE))


@dataclass(frozen=True)
class Receiver:
    database: Database
    folder: DataFolder
    limits: Limits
    process_id: str

    def open(self, sender: str) -> AssociationIntake:
        return AssociationIntake(self.database, self.folder, self.limits, self.process_id, sender)

    def is_paused(self) -> bool:
        try:
            with self.database.read() as connection:
                return bool(connection.scalar(_IS_PAUSED))
        except STORE_ERRORS:
            return False  # each object is then refused, with the cause
