"""Which slices of a lesion the slice-level methods read."""

import numpy as np

from dcenode.models.lesion import Lesion, Mask
from dcenode.models.methods.base import Indices
from dcenode.models.shape import main_body


def lesion_slices(lesion: Lesion) -> tuple[Indices, Mask]:
    """The slices that hold the main body of the mask, and that body on each of them."""
    body = main_body(lesion)
    indices = np.flatnonzero(body.any(axis=(1, 2)))
    return indices, body[indices]
