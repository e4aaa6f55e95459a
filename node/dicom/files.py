"""Opens DICOM files, and turns the many ways in which one can be damaged into one error."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray
from pydicom import FileDataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.utils import iter_pixels

from dcenode.models.errors import InputError

MAX_INFLATED_BYTES = 4_000_000_000
MAX_FRAME_PIXELS = 4096 * 4096
CHUNK_BYTES = 4096  # inflates at most about a thousandfold
_UNDEFINED = 0xFFFFFFFF
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


class UnreadableFileError(InputError):
    """A file that is not DICOM, or is damaged."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.problem = problem


class OverLimitError(Exception):
    """Raised while reading; it is the cause of the UnreadableFileError that callers see."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """pydicom parses lazily, so this must surround the use of a dataset as well."""
    try:
        yield
    except InvalidDicomError as error:
        raise UnreadableFileError(path, "is not a DICOM file") from error
    except OverLimitError as error:
        raise UnreadableFileError(path, str(error)) from error
    except (FileNotFoundError, PermissionError) as error:
        raise UnreadableFileError(path, f"cannot be opened: {error.strerror}") from error
    except _DAMAGE as error:
        # The error's own text can quote a patient's attributes.
        raise UnreadableFileError(path, f"is damaged ({type(error).__name__})") from error


def parse(file: BinaryIO, *, pixels: bool) -> FileDataset:
    # Some archives export bare datasets, which start with the identifying group.
    bare = file.read(2) == b"\x08\x00"
    file.seek(0)
    read_preamble(file, force=bare)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        for _ in inflated(iter(lambda: file.read(CHUNK_BYTES), b""), MAX_INFLATED_BYTES):
            pass  # pydicom would inflate any amount
    file.seek(0)
    dataset = dcmread(file, stop_before_pixels=not pixels, force=bare)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset


def read_file(path: Path, *, pixels: bool) -> FileDataset:
    with reading(path), path.open("rb") as file:
        dataset = parse(file, pixels=pixels)
        last = dataset.get_item(max(dataset.keys()))
        # pydicom takes whatever is left of a value, such as half of the contours.
        if isinstance(last, RawDataElement) and len(last.value or b"") < last.length < _UNDEFINED:
            raise UnreadableFileError(path, "is truncated")
        return dataset


def decode_frames(path: Path, indices: Sequence[int], *, stream: bool) -> Iterator[NDArray[Any]]:
    """The stored values of some frames. Streaming leaves the other frames on disk."""
    with reading(path):
        yield from iter_pixels(path if stream else read_file(path, pixels=True), indices=indices)


def inflated(chunks: Iterable[bytes], limit_bytes: int) -> Iterator[bytes]:
    inflater, size_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for chunk in chunks:
        size_bytes += len(part := inflater.decompress(chunk))
        if size_bytes > limit_bytes:
            raise OverLimitError(f"inflates to over {limit_bytes / 1_000_000:g} MB")
        yield part
        if inflater.eof:
            return
