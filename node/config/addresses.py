"""AE titles, and who may send to the node."""

import ipaddress
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    IPvAnyNetwork,
    model_validator,
)


def _valid_ae_title(title: str) -> str:
    title = title.strip(" ")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise ValueError(f"{title!r} is no AE title: use 1 to 16 ASCII characters, no backslash")
    return title


AeTitle = Annotated[str, AfterValidator(_valid_ae_title)]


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
