"""What the listener hands over, and the answers that it can give."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol


class Failure(IntEnum):
    """C-STORE statuses."""

    PROCESSING_FAILURE = 0x0110
    DUPLICATE_INSTANCE = 0x0111
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class RefusedError(Exception):
    """The message goes to the log and to the sender, so it quotes nothing from the object."""

    def __init__(self, status: Failure, message: str) -> None:
        super().__init__(message)
        self.status = status


class CutOffError(Exception):
    """The association ended or broke the protocol inside a message."""


@dataclass(frozen=True)
class ReceivedObject:
    """The two parts together are a DICOM file."""

    file_header: bytes
    data_set: Iterable[bytes]  # as sent, in fragments that may still be arriving


class Intake(Protocol):
    """Takes the objects of one association."""

    def store(self, received: ReceivedObject) -> None:
        """Returns only once the object is safe."""

    def close(self) -> None: ...


class Reception(Protocol):
    """Where all associations bring their objects."""

    def open(self, sender: str) -> Intake:
        """`sender` is AE@ADDRESS."""

    def is_paused(self) -> bool: ...
