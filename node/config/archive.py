"""What the node asks of the archive: missing images, and commitment before a purge."""

from typing import Annotated, Literal

from pydantic_settings import NoDecode

from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.tables import Days, Seconds, Table


class Pull(Table):
    address: Annotated[DicomAddress, NoDecode]  # its variable holds text, not JSON
    method: Literal["move", "get"] = "move"
    after_s: Seconds = 30
    timeout_s: Seconds = 900
    first_retry_s: Seconds = 30
    longest_retry_s: Seconds = 900


class Retention(Table):
    days: Days | None = None
    commitment: DicomAddress | None = None
    first_retry_s: Seconds = 600
    longest_retry_s: Seconds = 86_400
