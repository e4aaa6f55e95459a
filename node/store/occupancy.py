"""Locks in the data folder, which end with their process however it ends.

Each is one byte of the file `lock`. They tell at once that a process of this machine has died.
"""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.node.store.folder import PRIVATE_FILE, DataFolder

# Containers share their kernel's locks and its boot id, but not its host name.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_TURN, _WHOLE_NODE, _ANY_PROCESS = range(3)
_MACHINES, _PROCESSES = range(2**50, 2**51), range(2**51, 2**52)  # a byte for each


class Occupancy:
    def __init__(self, descriptor: int, *, is_only_machine: bool) -> None:
        self._descriptor = descriptor
        self._is_only_machine = is_only_machine
        self._machine = _machine()
        self.process_id = f"{self._machine}-{uuid.uuid4().hex[:12]}"
        fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _byte_of(self.process_id, _PROCESSES))

    def has_ended(self, process_id: str) -> bool:
        """Shared storage may not show another machine's locks, so those never count as ended."""
        is_local = self._is_only_machine or process_id.startswith(self._machine)
        if process_id == self.process_id or not is_local:
            return False
        byte = _byte_of(process_id, _PROCESSES)
        is_free = _try_lock(self._descriptor, fcntl.LOCK_SH, byte)
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)
        return is_free


@contextmanager
def occupy(folder: DataFolder, *, is_only_machine: bool, is_whole: bool) -> Iterator[Occupancy]:
    """Once a process. One machine's folder takes one whole node, and any number of single roles."""
    descriptor = os.open(folder.root / "lock", os.O_CREAT | os.O_RDWR, PRIVATE_FILE)
    try:
        if is_only_machine:
            _share_sqlite(descriptor, folder, is_whole=is_whole)
        yield Occupancy(descriptor, is_only_machine=is_only_machine)
    finally:
        os.close(descriptor)


def _share_sqlite(descriptor: int, folder: DataFolder, *, is_whole: bool) -> None:
    fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _TURN)
    if is_whole and not _try_lock(descriptor, fcntl.LOCK_EX, _WHOLE_NODE):
        raise InputError(f"Another node is using the data folder {folder.root}")
    own = _byte_of(_machine(), _MACHINES)
    if _try_lock(descriptor, fcntl.LOCK_EX, _ANY_PROCESS):
        folder.clear_incoming()  # nobody else can be writing there
    elif _try_lock(descriptor, fcntl.LOCK_EX, own) and not _try_lock(
        descriptor, fcntl.LOCK_EX, _ANY_PROCESS
    ):
        # No other process is on this machine, and not because the last has just ended.
        raise InputError(
            f"Another machine is using the data folder {folder.root}: several need PostgreSQL"
        )
    for byte in (_ANY_PROCESS, own):
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, byte)
    fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, _TURN)


def _machine() -> str:
    return _BOOT_ID.read_text().strip()[-12:]


def _byte_of(name: str, among: range) -> int:
    return among[uuid.uuid5(uuid.NAMESPACE_OID, name).int % len(among)]


def _try_lock(descriptor: int, kind: int, byte: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True
