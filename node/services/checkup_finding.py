"""What one of `dcenode doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    remedy: str | None


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message, None)


def warning(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "warning", message, remedy)


def failed(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "failed", message, remedy)
