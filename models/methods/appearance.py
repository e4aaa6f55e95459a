"""What a frozen network sees in tiles that have time in their colour channels."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from dcenode.models.crop import bounding_box
from dcenode.models.kinetics import Phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Rows, UnscorableError
from dcenode.models.slices import lesion_slices

_MARGIN_SHARE = 0.1


def colour_tiles(lesion: Lesion, phases: Phases, size_px: int) -> NDArray[np.float32]:
    """Each slice's first post-contrast, early and late phase, on one scale from 0 to 1.

    The box around the lesion is stretched to fill the tile, so that no padding is in view.
    """
    indices, body = lesion_slices(lesion)
    box = []
    for axis in bounding_box(body)[1:]:
        margin = int(np.ceil(_MARGIN_SHARE * (axis.stop - axis.start)))
        box.append(slice(max(0, axis.start - margin), axis.stop + margin))
    images = lesion.signal[:, :, *box][[1, phases.early, phases.late]][:, indices]
    low, high = images.min(), images.max()
    if np.isclose(low, high, rtol=1e-4, atol=0):
        raise UnscorableError("the images are blank around the lesion")
    scaled = torch.tensor((images - low) / (high - low), dtype=torch.float32).swapaxes(0, 1)
    return functional.interpolate(scaled, size_px, mode="bilinear", antialias=True).numpy()


def pooled(slices: Rows) -> Rows:
    """The mean of each feature over the slices, then its maximum."""
    return np.concatenate([slices.mean(axis=0), slices.max(axis=0)])


class Embedding(nn.Module):
    """A transformer's class token and mean patch token; any other network's usual features."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> Any:
        if not (prefix := getattr(self.network, "num_prefix_tokens", 0)):
            return self.network(images)
        tokens = self.network.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, prefix:].mean(dim=1)], dim=1)
