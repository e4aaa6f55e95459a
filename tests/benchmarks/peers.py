"""What the rows that talk DICOM share."""

import os
import re
import shutil
import sys
from functools import cache
from itertools import count
from pathlib import Path

import pydicom

SCRIPTS = Path(sys.executable).parent
DCMTK = os.environ | {
    "TCP_NODELAY": "1",
    # pynetdicom's scripts of the same names would hide DCMTK's.
    "PATH": os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != SCRIPTS),
}
STOCK_DCMTK = {name: value for name, value in DCMTK.items() if name != "TCP_NODELAY"}
PIXEL_DATA = b"\xe0\x7f\x10\x00"
OWN_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
COPY_NUMBERS = count(1)


def lacking(*programs):
    return [name for name in programs if not shutil.which(name, path=DCMTK["PATH"])]


def peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


@cache
def own_uids(paths, keywords):
    headers = (pydicom.dcmread(path, specific_tags=keywords) for path in paths)
    return sorted({header[k].value.encode() for header in headers for k in keywords if k in header})


def with_new_uids(paths, folder, keep=()):
    """Each UID keeps its length, so the files need no new encoding."""
    copy, keywords = next(COPY_NUMBERS), tuple(one for one in OWN_UIDS if one not in keep)
    new = {
        uid: (b"2.25.%d.%d" % (copy, 10**5 + number)).ljust(len(uid), b"0")
        for number, uid in enumerate(own_uids(tuple(paths), keywords))
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    copies = [folder / f"{number}.dcm" for number in range(len(paths))]
    for path, target in zip(paths, copies, strict=True):
        header, tag, pixels = path.read_bytes().partition(PIXEL_DATA)
        header = re.sub(rb"[12]\.[\d.]{20,62}", lambda found: new.get(found[0], found[0]), header)
        target.write_bytes(header + tag + pixels)
    os.sync()  # or writing them back would slow whichever side comes next
    return copies
