"""What the index keeps of an object."""

import hashlib

from dcenode.node.dicom.files import reading
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance
from dcenode.node.store.index import Entry
from dcenode.node.store.schema import Kind

LONGEST_KEY = 256  # characters; DICOM allows 64, and PostgreSQL cannot index thousands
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


def entry_of_stored(instance: Instance, file: str, sender: str) -> Entry:
    """As for a received object, the hash is of the data set alone."""
    with reading(instance.path), instance.path.open("rb") as stored:
        stored.seek(_META_LENGTH_AT)
        stored.seek(int.from_bytes(stored.read(4), "little") + stored.tell())
        sha256 = hashlib.file_digest(stored, "sha256").hexdigest()
        return entry_for(instance, file, stored.tell(), sha256, sender)
