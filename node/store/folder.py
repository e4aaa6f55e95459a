"""The data folder: what lies where, and writes that survive a power cut."""

import hashlib
import os
import random
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dcenode.models.errors import InputError

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700

_NAMES = random.Random()  # unlike uuid4, it makes no system call, at which threads would swap


class StagedFile:
    """A private file in the making, which goes at the end of its `with` block unless it is kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._size_bytes = 0
        self._has_moved = False
        self._descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE_FILE)

    def __enter__(self) -> "StagedFile":
        return self

    def __exit__(self, *_error: object) -> None:
        os.close(self._descriptor)
        if not self._has_moved:
            self.path.unlink(missing_ok=True)

    def write(self, content: bytes | memoryview) -> None:
        rest, start = memoryview(content), self._size_bytes
        self._size_bytes += len(rest)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        # This starts the disk's work, so that less is left for `sync`. Unwritten pages stay cached.
        os.posix_fadvise(self._descriptor, start, 0, os.POSIX_FADV_DONTNEED)

    def write_over_start(self, content: bytes) -> None:
        os.pwrite(self._descriptor, content, 0)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def keep_if_new(self, target: Path) -> bool:
        """Names it before it is synced, so that one flush of a journal serves for both.

        A power cut in between can leave that name on half a file, which must be able to show it.
        """
        try:
            os.link(self.path, target)  # unlike a rename, it never replaces
        except FileExistsError:
            return False
        try:
            self.path.unlink()
            self.sync()
            sync_folder(target.parent)
        except OSError:
            target.unlink()
            raise
        self._has_moved = True
        return True


@dataclass(frozen=True)
class DataFolder:
    """The database names files relative to `root`, so the folder can be moved."""

    root: Path

    @property
    def database(self) -> Path:
        return self.root / "queue.sqlite"

    @cached_property
    def _incoming(self) -> Path:
        return self.root / "incoming"

    def prepare(self) -> None:
        try:
            create_folder(self._incoming)
        except OSError as error:
            raise InputError(f"Cannot use the data folder {self.root}: {error.strerror}") from error

    def clear_incoming(self, older_than_s: float = 0) -> None:
        """Nothing there has been acknowledged. With 0, no other process may be writing."""
        for staged in self._incoming.iterdir():
            with suppress(FileNotFoundError):
                if not older_than_s or staged.stat().st_mtime < time.time() - older_than_s:
                    staged.unlink()

    def check_presence(self) -> None:
        """Raises OSError where the storage is not mounted."""
        self._incoming.stat()

    def free_bytes(self) -> int:
        disk = os.statvfs(self.root)
        return disk.f_bavail * disk.f_frsize

    def stage(self, prefix: str = "") -> StagedFile:
        return StagedFile(self._incoming / f"{prefix}{_NAMES.randbytes(16).hex()}")

    def withdraw_staged(self, prefix: str, but: Collection[Path]) -> None:
        """Whoever staged these files can no longer keep them."""
        for staged in list(self._incoming.glob(f"{prefix}*")):
            if staged not in but:
                staged.unlink(missing_ok=True)

    @contextmanager
    def staged(self, content: bytes, prefix: str = "") -> Iterator[Path]:
        """A synced file with this content, removed afterwards unless it was kept."""
        with self.stage(prefix) as file:
            file.write(content)
            file.sync()
            yield file.path

    def keep(self, staged: Path, file: str) -> None:
        """Replaces any file of that name. Callers hold the database's write lock."""
        target = self.root / file
        create_folder(target.parent)
        staged.replace(target)
        sync_folder(target.parent)


def study_folder(study_uid: str) -> str:
    """Made of hashes alone: no sender's text becomes a path."""
    return f"studies/{_hash(study_uid)[:32]}"


def instance_file(study_uid: str, sha256: str) -> str:
    return f"{study_folder(study_uid)}/{sha256[:32]}.dcm"


def first_copy_file(study_uid: str, instance_uid: str) -> str:
    """Named by UID, so that the file system decides between receivers. Later copies are not."""
    return instance_file(study_uid, _hash(instance_uid))


def output_file(job_id: int, revision: int, kind: str, number: int) -> str:
    return f"results/{job_id}/{revision}-{kind}-{number}.dcm"


def create_folder(folder: Path) -> None:
    if not folder.is_dir():
        create_folder(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
