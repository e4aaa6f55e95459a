"""Where results go, and which objects each place gets."""

import re
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from dcenode.node.config.addresses import AeTitle, host_and_port
from dcenode.node.config.outputs import DEFAULT_OBJECTS, ObjectKind


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DicomAddress(_Frozen):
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
            # It may be a mistyped URL, so it is not quoted.
            raise ValueError("an address is not AE@HOST:PORT (or, for a destination, a URL)")
        return {"ae_title": match[1], "host": match[2], "port": int(match[3])}

    def __str__(self) -> str:
        return f"{self.ae_title}@{host_and_port(self.host, self.port)}"


class WebAddress(_Frozen):
    """The login is held apart, so that it reaches no log and no database."""

    url: str
    user: str | None
    password: SecretStr

    @property
    def login(self) -> tuple[str, str] | None:
        return None if self.user is None else (self.user, self.password.get_secret_value())

    def __str__(self) -> str:
        return self.url


class Destination(_Frozen):
    """Written as its address alone, or as a table."""

    address: DicomAddress | WebAddress
    objects: tuple[ObjectKind, ...] = Field(default=DEFAULT_OBJECTS, min_length=1)
    bearer_token: SecretStr | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"address": value} if isinstance(value, str) else value

    @field_validator("address", mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if "://" in value or value.lower().startswith(("http:", "https:")):
            return _web_address(value)
        return DicomAddress.model_validate(value)

    @field_validator("bearer_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not re.fullmatch("[!-~]+", token.get_secret_value()):
            raise ValueError("a token is printable ASCII with no space")
        return token

    def __str__(self) -> str:
        return str(self.address)


def _web_address(text: str) -> WebAddress:
    # A "/" in a password would put the rest of it in the path, and so in the log.
    match = re.fullmatch(
        r"https?://([^/?#]*@)?([\w.-]+|\[[\w:.]+\])(:(\d{1,5}))?(/[^@?#\s]*)?", text
    )
    if not match or int(match[4] or 0) > 65535:
        raise ValueError(
            "a DICOMweb URL is http(s)://[USER:PASSWORD@]HOST[:PORT]/PATH, "
            "with / ? # in a password written as %2F %3F %23"
        )
    parts = urlsplit(text)
    path = parts.path.rstrip("/").removesuffix("/studies")
    return WebAddress(
        url=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}",
        user=parts.username and unquote(parts.username),
        password=SecretStr(unquote(parts.password or "")),
    )
