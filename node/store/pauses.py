"""The roles and destinations that an operator has paused."""

import sqlalchemy as sa

from dcenode.node.store.schema import pauses


def is_paused(*names: str) -> sa.Exists:
    return sa.exists().where(pauses.c.name.in_(names))
