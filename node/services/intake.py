"""Makes each received object safe before its sender hears Success."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator

from dcenode.node.config.counters import RECEIVED_BYTES
from dcenode.node.config.logs import loggable
from dcenode.node.config.settings import Limits
from dcenode.node.dicom.decoder import Decoder
from dcenode.node.dicom.files import OverLimitError, UnreadableFileError
from dcenode.node.dicom.header import HeaderLimits
from dcenode.node.dicom.instance import Instance, read_instance, summarise
from dcenode.node.net.objects import Failure, ReceivedObject, RefusedError
from dcenode.node.services.backlog import Backlog, Feed
from dcenode.node.services.entries import PREAMBLE_BYTES, as_key, entry_for, seal
from dcenode.node.services.resends import Resend
from dcenode.node.store import index
from dcenode.node.store.database import STORE_ERRORS, Database
from dcenode.node.store.feeds import Feeder
from dcenode.node.store.folder import DataFolder, StagedFile, first_copy_file

_BLOCK_BYTES = 2**20  # an association holds no more of an object than this
_LONGEST_SUMMARY = 32_000_000  # characters; a frame takes about 700


class AssociationIntake:
    def __init__(
        self, database: Database, folder: DataFolder, limits: Limits, process_id: str, sender: str
    ) -> None:
        self._database = database
        self._folder = folder
        self._limits = limits
        self._header_limits = HeaderLimits(
            limits.nesting, limits.inflated_bytes, limits.decoded_mb * 1_000_000
        )
        self._sender = sender
        self._backlog = Backlog(database, folder, Feeder(uuid.uuid4().hex, process_id, sender))
        self._decoder = Decoder()

    def store(self, received: ReceivedObject) -> None:
        try:
            with self._folder.stage() as staged:
                instance, entry = self._write(received, staged)
                feed = self._backlog.feed_for(instance)
                self._admit(feed, staged, instance, entry)
        except UnreadableFileError as error:
            is_too_big = isinstance(error.__cause__, OverLimitError)
            status = Failure.OUT_OF_RESOURCES if is_too_big else Failure.CANNOT_UNDERSTAND
            raise RefusedError(status, f"The object {error.problem}") from error
        except STORE_ERRORS as error:
            cause = f"Not stored: {loggable(error)}"
            raise RefusedError(Failure.OUT_OF_RESOURCES, cause) from error
        feed.objects += 1
        RECEIVED_BYTES.inc(entry.size_bytes)

    def close(self) -> None:
        self._decoder.close()
        self._backlog.close()

    def _write(self, received: ReceivedObject, staged: StagedFile) -> tuple[Instance, index.Entry]:
        digest, size_bytes, block = hashlib.sha256(), 0, b""
        for block in _blocks(received.file_header, received.data_set):
            self._check_room(size_bytes + len(block) - len(received.file_header), len(block))
            digest.update(memoryview(block)[0 if size_bytes else len(received.file_header) :])
            size_bytes += len(block)
            if size_bytes >= _BLOCK_BYTES:
                staged.write(block)
        if size_bytes < _BLOCK_BYTES:
            staged.write(seal(digest.hexdigest()) + memoryview(block)[PREAMBLE_BYTES:])
            instance = summarise(block, staged.path, self._header_limits)
        else:
            staged.write_over_start(seal(digest.hexdigest()))
            instance = read_instance(staged.path, self._header_limits)
        if any(uid != as_key(uid) for uid in (instance.uid, instance.study_uid)):
            raise UnreadableFileError(staged.path, "has a UID that is far too long or holds a NUL")
        file = first_copy_file(instance.study_uid, instance.uid)
        entry = entry_for(instance, file, size_bytes, digest.hexdigest(), self._sender)
        if len(entry.summary) > _LONGEST_SUMMARY:
            raise RefusedError(Failure.OUT_OF_RESOURCES, "The object's header is too big to index")
        return instance, entry

    def _check_room(self, object_bytes: int, more_bytes: int) -> None:
        limits = self._limits
        if object_bytes > limits.object_bytes:
            cause = f"The object is over {limits.object_mb:g} MB"
        elif self._folder.free_bytes() - more_bytes < limits.reserve_mb * 1_000_000:
            cause = f"The disk is full, but for its reserve of {limits.reserve_mb:g} MB"
        else:
            return
        raise RefusedError(Failure.OUT_OF_RESOURCES, cause)

    def _admit(
        self, feed: Feed, staged: StagedFile, instance: Instance, entry: index.Entry
    ) -> None:
        if not feed.had(instance.uid) and staged.keep_if_new(self._folder.root / entry.file):
            self._backlog.add(feed, entry)
        else:
            self._backlog.index_now()
            Resend(
                self._database, self._folder, feed.job_id, staged, instance, entry, self._decoder
            ).admit()


def _blocks(first: bytes, fragments: Iterable[bytes]) -> Iterator[bytes]:
    """Fewer and larger writes. Only the last can be short, and none is empty."""
    held, size_bytes = [first], len(first)
    for fragment in fragments:
        if size_bytes >= _BLOCK_BYTES and fragment:
            yield b"".join(held)
            held, size_bytes = [], 0
        if fragment:
            held.append(fragment)
            size_bytes += len(fragment)
    yield b"".join(held)
