"""Rows as JSON can hold them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dcenode.node.store.schema import UtcTime

Record = dict[str, Any]


def records(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Record]:
    result = connection.execute(query)
    keys = list(map(str, result.keys()))
    found = [dict(zip(keys, row, strict=True)) for row in result.all()]
    for key, column in zip(keys, query.selected_columns, strict=True):
        if isinstance(column.type, UtcTime):
            for record in found:
                record[key] = time_text(record[key])
    return found


def time_text(time: datetime | None) -> str | None:
    return time.isoformat(timespec="seconds") if time else None
