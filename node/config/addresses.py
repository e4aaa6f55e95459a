"""Who may send to the node, and where its reports go."""

import ipaddress
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    model_validator,
)


def _valid_ae_title(title: str) -> str:
    title = title.strip(" ")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise ValueError(f"{title!r} is no AE title: use 1 to 16 ASCII characters, no backslash")
    return title


AeTitle = Annotated[str, AfterValidator(_valid_ae_title)]


class Destination(BaseModel):
    """Written `AE@HOST:PORT`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ae_title: AeTitle
    host: str = Field(min_length=1)
    port: int = Field(ge=1, le=65535)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"(.+)@\[?([^@\[\]\s]+?)\]?:(\d+)", value)
        if not match:
            raise ValueError(f"{value!r} is not AE@HOST:PORT")
        return dict(zip(("ae_title", "host", "port"), match.groups(), strict=True))

    def __str__(self) -> str:
        return f"{self.ae_title}@{host_and_port(self.host, self.port)}"


class Peer(BaseModel):
    """Written `AE@ADDRESS`, where the address may be a network such as 10.1.2.0/24."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ae_title: AeTitle
    address: IPvAnyNetwork

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        title, _, address = value.rpartition("@")
        try:
            return {"ae_title": title, "address": ipaddress.ip_network(address)}
        except ValueError:
            raise ValueError(f"{value!r} is not AE@ADDRESS with an IP address or network") from None

    def is_at(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        # A socket that listens on "::" shows IPv4 callers as ::ffff:a.b.c.d.
        return (getattr(address, "ipv4_mapped", None) or address) in self.address


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
