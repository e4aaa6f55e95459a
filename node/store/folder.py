"""The data folder: what lies where, who may use it, and writes that survive a power cut."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dcenode.models.errors import InputError

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700


@dataclass(frozen=True)
class DataFolder:
    """The database names files relative to `root`, so the folder can be moved."""

    root: Path

    @property
    def database(self) -> Path:
        return self.root / "queue.sqlite"

    @property
    def _incoming(self) -> Path:
        return self.root / "incoming"

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Creates the folder and keeps other nodes out, until this process ends in any way."""
        try:
            _create_folder(self._incoming)
            lock = os.open(self.root / "lock", os.O_CREAT | os.O_RDWR, PRIVATE_FILE)
        except OSError as error:
            raise InputError(f"Cannot use the data folder {self.root}: {error.strerror}") from error
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another node is using the data folder {self.root}") from None
            for unacknowledged in self._incoming.iterdir():
                unacknowledged.unlink()
            yield
        finally:
            os.close(lock)

    @contextmanager
    def staged(self, *parts: bytes | memoryview) -> Iterator[Path]:
        """A synced file with this content, removed afterwards unless it was kept."""
        descriptor, name = tempfile.mkstemp(dir=self._incoming)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(descriptor)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def keep(self, staged: Path, file: str) -> None:
        """Callers hold the database's write lock, so a folder that exists is already synced."""
        target = self.root / file
        _create_folder(target.parent)
        staged.replace(target)
        _sync_folder(target.parent)


def instance_file(study_uid: str, sha256: str) -> str:
    """Made of hashes alone: no sender's text becomes a path."""
    return f"studies/{hashlib.sha256(study_uid.encode()).hexdigest()[:32]}/{sha256[:32]}.dcm"


def output_file(job_id: int, revision: int, kind: str, number: int) -> str:
    return f"results/{job_id}/{revision}-{kind}-{number}.dcm"


def _create_folder(folder: Path) -> None:
    if not folder.is_dir():
        _create_folder(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
