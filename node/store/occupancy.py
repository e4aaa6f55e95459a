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

_WHOLE_NODE, _ANY_PROCESS, _FIRST_PROCESS = range(3)


class Occupancy:
    def __init__(self, descriptor: int, *, is_only_machine: bool) -> None:
        self._descriptor = descriptor
        self._is_only_machine = is_only_machine
        # Containers share their kernel's locks and its boot id, but not its host name.
        self._machine = Path("/proc/sys/kernel/random/boot_id").read_text()[-13:].strip()
        self.process_id = f"{self._machine}-{uuid.uuid4().hex[:12]}"
        fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _byte_of(self.process_id))

    def has_ended(self, process_id: str) -> bool:
        """Shared storage may not show another machine's locks, so those never count as ended."""
        is_local = self._is_only_machine or process_id.startswith(self._machine)
        if process_id == self.process_id or not is_local:
            return False
        byte = _byte_of(process_id)
        is_free = _try_lock(self._descriptor, fcntl.LOCK_SH, byte)
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)
        return is_free


@contextmanager
def occupy(folder: DataFolder, *, is_only_machine: bool, is_whole: bool) -> Iterator[Occupancy]:
    """Once a process. One machine's folder takes one whole node, and any number of single roles."""
    descriptor = os.open(folder.root / "lock", os.O_CREAT | os.O_RDWR, PRIVATE_FILE)
    try:
        if is_only_machine:
            if is_whole and not _try_lock(descriptor, fcntl.LOCK_EX, _WHOLE_NODE):
                raise InputError(f"Another node is using the data folder {folder.root}")
            if _try_lock(descriptor, fcntl.LOCK_EX, _ANY_PROCESS):
                folder.clear_incoming()  # nobody else can be writing there
            fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, _ANY_PROCESS)
        yield Occupancy(descriptor, is_only_machine=is_only_machine)
    finally:
        os.close(descriptor)


def _byte_of(process_id: str) -> int:
    return _FIRST_PROCESS + uuid.uuid5(uuid.NAMESPACE_OID, process_id).int % 2**60


def _try_lock(descriptor: int, kind: int, byte: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


# BRIDGE until folder.py has these two methods.
if not hasattr(DataFolder, "prepare"):
    from dcenode.node.store.folder import _create_folder

    DataFolder.prepare = lambda self: _create_folder(self._incoming)
    DataFolder.clear_incoming = lambda self: [one.unlink() for one in self._incoming.iterdir()]
