"""What the node asks of the archive: missing images, and commitment before a purge."""

from typing import Literal

from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.tables import Days, Seconds, Table


class Pull(Table):
    address: DicomAddress
    method: Literal["move", "get"] = "move"
    after_s: Seconds = 30


class Retention(Table):
    days: Days | None = None
    commitment: DicomAddress | None = None
