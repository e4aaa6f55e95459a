"""Every setting, from options, then the environment, then a TOML file, then the defaults."""

import tomllib
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    IPvAnyAddress,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from dcenode.models.errors import InputError
from dcenode.node.config import defaults
from dcenode.node.config import tls as tls_table
from dcenode.node.config.addresses import AeTitle, Peer
from dcenode.node.config.archive import Pull, Retention
from dcenode.node.config.destinations import Destination
from dcenode.node.config.monitoring import Monitoring
from dcenode.node.config.outputs import DEFAULT_OBJECTS, ObjectKind
from dcenode.node.config.roles import Role
from dcenode.node.config.selection import Selection
from dcenode.node.config.tables import Days, Megabytes, Seconds, Table


class Limits(Table):
    associations: int = Field(default=16, ge=1, le=256)
    object_mb: Megabytes = 1000
    inflated_mb: Megabytes = 250
    decoded_mb: Megabytes = 4000
    nesting: int = Field(default=32, ge=1, le=100)
    reserve_mb: float = Field(default=500, ge=0, le=1_000_000_000)

    @property
    def object_bytes(self) -> int:
        return int(self.object_mb * 1_000_000)

    @property
    def inflated_bytes(self) -> int:
        return min(self.object_bytes, int(self.inflated_mb * 1_000_000))


class Timeouts(Table):
    connect_s: Seconds = 10
    acse_s: Seconds = 30
    dimse_s: Seconds = 60
    network_s: Seconds = 60
    process_s: Seconds = 30


class Jobs(Table):
    deadline_days: Days = 7
    timeout_s: Seconds = 900
    tries: int = Field(default=3, ge=1)
    drain_s: Seconds = 20


class Outbox(Table):
    first_retry_s: Seconds = 1
    longest_retry_s: Seconds = 60


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix="DCENODE_", env_nested_delimiter="__"
    )

    data: Path = defaults.DATA
    database: SecretStr | None = None
    roles: tuple[Role, ...] = Field(default=tuple(Role), min_length=1)
    model: Path | None = None
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int = Field(default=defaults.PORT, ge=0, le=65535)
    ae_title: AeTitle = defaults.AE_TITLE
    settle_s: float = Field(default=defaults.SETTLE_S, ge=0, le=1_000_000)
    peers: tuple[Peer, ...] = ()
    destinations: tuple[Destination, ...] = ()
    plain_sr: bool = False
    limits: Limits = Limits()
    timeouts: Timeouts = Timeouts()
    jobs: Jobs = Jobs()
    outbox: Outbox = Outbox()
    selection: Selection = Selection()
    tls: tls_table.Tls | None = None
    pull: Pull | None = None
    retention: Retention = Retention()
    monitoring: Monitoring = Monitoring()

    @property
    def database_url(self) -> str | None:
        """None stands for SQLite in the data folder. A URL may hold a password."""
        return self.database.get_secret_value() if self.database else None

    @property
    def routes(self) -> dict[str, set[ObjectKind]]:
        """The objects that each destination gets, by its name."""
        routes: dict[str, set[ObjectKind]] = {}
        for destination in self.destinations:
            routes.setdefault(str(destination), set()).update(destination.objects)
        return routes

    @property
    def objects(self) -> set[ObjectKind]:
        """Those that are worth making."""
        return set().union(*self.routes.values()) or set(DEFAULT_OBJECTS)

    @field_validator("database")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("write postgresql://USER@HOST/NAME, or leave it out to use SQLite")
        return url

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> Self:
        if not self.host.is_loopback and not self.peers:
            raise ValueError(
                f'listening on {self.host} needs a list of peers, such as peers = ["PACS@10.1.2.3"]'
            )
        return self


def load_settings(path: Path | None, **overrides: object) -> Settings:
    """An override of None or () is an option that was not given."""
    given: dict[str, Any] = {
        key: value for key, value in overrides.items() if value not in (None, ())
    }
    from_file = _read_file(path) if path else {}
    try:
        # Arguments outrank the environment, so it is merged over the file's values here.
        return Settings(**_merged(from_file, EnvSettingsSource(Settings)()) | given)
    except ValidationError as error:
        raise _first_problem(error) from error
    except SettingsError as error:
        raise InputError(f"Bad DCENODE_ variable: {error}. Write lists as JSON.") from error


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"The config file {path} is not UTF-8: save it as that") from error
    except ValueError as error:
        raise InputError(f"The config file {path} is not valid TOML: {error}") from error
    if unknown := values.keys() - Settings.model_fields.keys():
        raise _unknown(min(unknown))  # BaseSettings would take some of these as its own arguments
    for table, keys in ((values, ("data", "model")), (values.get("tls"), tls_table.FILES)):
        for key in keys:
            if isinstance(table, dict) and isinstance(table.get(key), str):
                try:
                    table[key] = path.parent / Path(table[key]).expanduser()
                except RuntimeError as error:
                    raise InputError(f"Bad setting {key}: no such user in {table[key]}") from error
    return values


def _merged(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = lower | upper
    for key, value in upper.items():
        if isinstance(value, dict) and isinstance(lower.get(key), dict):
            merged[key] = lower[key] | value
    return merged


def _unknown(name: str) -> InputError:
    return InputError(f"There is no setting named {name}")


def _first_problem(error: ValidationError) -> InputError:
    problem = error.errors()[0]
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        return _unknown(name)
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "tuple_type":
        cause = 'write a list, such as ["one", "two"]'
    return InputError(f"Bad setting {name}: {cause}" if name else f"Bad settings: {cause}")
