"""A study as a PACS burns it to a disc."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pydicom.fileset import FileSet
from pydicom.uid import UID

_VIEWER_FILES = {
    "AUTORUN.INF": b"[autorun]\r\nopen=VIEWER\\VIEWER.EXE\r\n",
    "README.TXT": b"Start VIEWER.EXE to see the images.\r\n",
    "INDEX.HTM": b"<html><body>Synthetic images</body></html>\r\n",
    "VIEWER/VIEWER.EXE": b"MZ" + bytes(510),
    "VIEWER/THUMB0": b"\xff\xd8\xff\xe0" + bytes(range(256)),
    "VIEWER/LOCK": b"",
}


def export(folder: Path, paths: Sequence[Path], file_set_uid: str) -> dict[Path, Path]:
    """Replaces the files in `folder` by a DICOMDIR's tree, and says where each one went."""
    originals = list(folder.iterdir())
    file_set = FileSet()
    file_set.UID = UID(file_set_uid)
    uids = {path: file_set.add(path).SOPInstanceUID for path in paths}
    file_set.write(folder)
    for original in originals:
        if original.is_dir():
            shutil.rmtree(original)
        else:
            original.unlink()
    for name, content in _VIEWER_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    exported = {instance.SOPInstanceUID: folder / instance.FileID for instance in file_set}
    return {path: exported[uid] for path, uid in uids.items()}
