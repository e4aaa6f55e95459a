"""A 4-D NIfTI image and its mask, as a lesion. The phases are taken as given."""

import gzip
import itertools
import math
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import NDArray

from dcenode.models.crop import Affine, crop_lesion
from dcenode.models.errors import InputError
from dcenode.models.lesion import Lesion

MAX_VOXELS = 2**31
_TIME_UNITS = {8, 16, 24}  # s, ms and us in the header's xyzt_units; ITK turns each into s


def load_nifti(
    image: Path,
    mask: Path,
    *,
    times_s: tuple[float, ...] | None = None,
    age_years: float | None = None,
) -> Lesion:
    signal, affine, step_s = _read(image)
    labels, mask_affine, _ = _read(mask)
    if signal.ndim != 4:
        raise InputError(f"{image} has {signal.ndim} dimensions; a dynamic needs 4, time last")
    if labels.ndim == 4 and len(labels) == 1:
        labels = labels[0]
    if labels.ndim != 3:
        raise InputError(f"{mask} has {labels.ndim} dimensions; a mask needs 3")
    values = np.unique(labels[labels != 0])
    if len(values) > 1 or not np.isfinite(values).all():
        raise InputError(
            f"{mask} holds {len(values)} values besides 0, from {values[0]} to {values[-1]}; "
            "save each lesion as a mask of 0 and 1"
        )
    aligned = _align(labels != 0, mask_affine, affine, signal.shape[1:])
    if aligned is None:
        raise InputError(f"{mask} is not on the grid of {image}; resample the mask to the image")
    if times_s is None and step_s is not None:
        times_s = tuple(step_s * phase for phase in range(len(signal)))
    try:
        return crop_lesion(
            signal,
            aligned,
            affine,
            times_s=None if times_s is None else tuple(time - times_s[0] for time in times_s),
            age_years=age_years,
        )
    except InputError as error:
        raise InputError(f"{image} with {mask}: {error}") from error


def _read(path: Path) -> tuple[NDArray[np.float32], Affine, float | None]:
    """The voxels, their affine, and the time step if the header gives its unit."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NiftiImageIO")
    try:
        reader.ReadImageInformation()
        if math.prod(reader.GetSize()) > MAX_VOXELS:
            raise InputError(f"{path} has more than {MAX_VOXELS:,} voxels")
        _check_length(path, reader)
        image = reader.Execute()
    except (EOFError, OSError, RuntimeError, zlib.error) as error:
        raise InputError(f"{path} is not a readable NIfTI file") from error
    rank = image.GetDimension()
    if rank < 3 or image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(f"{path} is not a volume with one value a voxel")
    steps = np.reshape(image.GetDirection(), (rank, rank))[:3, :3] * image.GetSpacing()[:3]
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps[:, ::-1], image.GetOrigin()[:3]])
    timed = rank == 4 and (int(reader.GetMetaData("xyzt_units")) & 0x38) in _TIME_UNITS
    return sitk.GetArrayFromImage(image), affine, image.GetSpacing()[3] if timed else None


def _check_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills in the missing end of a file with zeros, and says nothing."""
    voxel_bytes = int(reader.GetMetaData("bitpix")) // 8
    size = int(float(reader.GetMetaData("vox_offset"))) + math.prod(reader.GetSize()) * voxel_bytes
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(size - 1)
        if not file.read(1):
            raise InputError(f"{path} is truncated")


def _align(
    mask: NDArray[np.bool_], mask_affine: Affine, affine: Affine, shape: tuple[int, ...]
) -> NDArray[np.bool_] | None:
    """The mask in the image's voxel order, if it is the same grid with axes swapped or flipped."""
    to_image = (np.linalg.inv(affine) @ mask_affine)[:3]
    steps = to_image[:, :3].round()
    if not np.array_equal(steps @ steps.T, np.eye(3)):
        return None
    turned = np.flip(
        mask.transpose(np.abs(steps).argmax(axis=1)), tuple(np.flatnonzero(steps.sum(axis=1) < 0))
    )
    corners = np.array(list(itertools.product(*((0, size - 1) for size in mask.shape), (1,))))
    placed = corners @ to_image.T
    fits = np.allclose([placed.min(0), placed.max(0) + 1], [(0, 0, 0), shape], atol=0.1)
    return turned if fits and turned.shape == shape else None
