"""Where metrics and the health endpoint are served."""

from ipaddress import IPv4Address

from pydantic import Field, IPvAnyAddress

from dcenode.node.config.tables import Table


class Monitoring(Table):
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int | None = Field(default=None, ge=0, le=65535)
