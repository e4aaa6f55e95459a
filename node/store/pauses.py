"""The roles and destinations that an operator has paused."""

import sqlalchemy as sa

from dcenode.node.store.schema import pauses


def is_paused(*names: str | sa.BindParameter[str]) -> sa.Exists:
    return sa.exists().where(sa.or_(*(pauses.c.name == name for name in names)))
