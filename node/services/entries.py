"""What the index keeps of an object, and how to tell it again from the stored file."""

import hashlib
import os

from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.store.folder import DataFolder, first_copy_file, sync_folder
from dcenode.node.store.index import Entry
from dcenode.node.store.schema import Kind

LONGEST_KEY = 256  # characters; DICOM allows 64, and PostgreSQL cannot index thousands
PREAMBLE_BYTES = 128
_META_LENGTH_AT = 140


def as_key(text: str) -> str:
    return text[:LONGEST_KEY].replace("\0", " ")


def entry_for(instance: Instance, file: str, size_bytes: int, sha256: str, sender: str) -> Entry:
    patient_id = as_key(instance.patient_id)
    return Entry(
        uid=instance.uid,
        sop_class=as_key(instance.sop_class),
        series_uid=as_key(instance.series_uid),
        kind=Kind.ROI if instance.is_roi else Kind.IMAGE if instance.is_image else Kind.OTHER,
        file=file,
        size_bytes=size_bytes,
        sha256=sha256,
        sender=sender,
        summary_version=SUMMARY_VERSION,
        summary=instance.to_json(),
        frames_of_reference=tuple((as_key(uid), patient_id) for uid in instance.frame_uids),
    )


def seal(sha256: str) -> bytes:
    """A stored file's preamble. It gives the hash of the data set, and so shows a torn file."""
    return f"dcenode sha256 {sha256}".encode().ljust(PREAMBLE_BYTES, b"\0")


def entry_of_unindexed(folder: DataFolder, file: str, sender: str) -> Entry | None:
    """Makes a first copy safe, as its receiver may not have. None if it is not a whole one."""
    path = folder.root / file
    with path.open("rb") as stored:
        preamble = stored.read(PREAMBLE_BYTES)
        stored.seek(_META_LENGTH_AT)
        stored.seek(int.from_bytes(stored.read(4), "little") + stored.tell())
        sha256 = hashlib.file_digest(stored, "sha256").hexdigest()
        if preamble != seal(sha256):
            return None
        os.fsync(stored.fileno())
        size_bytes = stored.tell()
    sync_folder(path.parent)
    instance = read_instance(path)
    # A later copy is indexed before it is acknowledged.
    is_first = file == first_copy_file(instance.study_uid, instance.uid)
    return entry_for(instance, file, size_bytes, sha256, sender) if is_first else None
