"""Image networks without their last layer: AlexNet, or any timm model.

`architectures` is imported late, so that reading a model's card need not wait for it.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import nn

from dcenode.models.arrays import sha256_of
from dcenode.models.errors import InputError
from dcenode.models.frozen import FrozenNetwork
from dcenode.models.methods.base import Arrays

_USUAL_INPUT_PX = 224
_LOAD_ERRORS = (
    AttributeError,
    OSError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
    pickle.UnpicklingError,
    SafetensorError,
)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True, eq=False)
class Backbone:
    """An architecture, the input that it expects, and its weights if it has any."""

    name: str
    input_px: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    weights: Arrays = field(default_factory=dict, repr=False)

    @cached_property
    def _weights_sha256(self) -> str | None:
        return sha256_of(self.weights) if self.weights else None

    def settings(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "input_px": self.input_px,
            "mean": list(self.mean),
            "std": list(self.std),
            "weights_sha256": self._weights_sha256,
        }

    @classmethod
    def restore(cls, settings: Mapping[str, Any], weights: Arrays) -> Self:
        mean, std = tuple(settings["mean"]), tuple(settings["std"])
        return cls(settings["name"], settings["input_px"], mean, std, weights)

    def build(self) -> tuple[nn.Module, int]:
        """The network, with no download, and how many features it gives."""
        from dcenode.models.architectures import untrained_network

        network, width = untrained_network(self.name, self.input_px)
        if self.weights:
            load_arrays(network, self.weights)
        return network, width

    def as_input(self, tiles: NDArray[Any], device: torch.device) -> torch.Tensor:
        """Grey or colour tiles from 0 to 1, as the images that the network was trained on."""
        values = torch.tensor(tiles if tiles.ndim == 4 else tiles[:, None], device=device).float()
        mean, std = torch.tensor([self.mean, self.std], device=device)[:, :, None, None]
        images: torch.Tensor = (values - mean) / std
        return images.contiguous(memory_format=torch.channels_last)

    def frozen(self) -> FrozenNetwork:
        return FrozenNetwork(lambda: self.build()[0], best_device())

    def outputs(self, network: FrozenNetwork, tiles: NDArray[Any]) -> NDArray[np.float32]:
        return network.in_batches(tiles, self.as_input)


def architecture(name: str, input_px: int | None = None) -> Backbone:
    """A backbone with no weights, for training from scratch."""
    from dcenode.models.architectures import published_input

    own_px, mean, std = published_input(name)
    size_px = input_px or min(own_px, _USUAL_INPUT_PX)
    backbone = Backbone(name, size_px, mean, std)
    if size_px != own_px:
        try:
            with torch.no_grad():
                backbone.build()[0].eval()(torch.zeros(1, 3, size_px, size_px))
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{name} cannot take an input of {size_px} px; try --input-px {own_px}"
            ) from error
    return backbone


def pretrained(name: str, input_px: int | None = None, file: Path | None = None) -> Backbone:
    """A backbone with its published weights, downloaded unless `file` holds them."""
    from dcenode.models.architectures import pretrained_network

    backbone = architecture(name, input_px)
    try:
        network = pretrained_network(name, backbone.input_px, file)
    except _LOAD_ERRORS as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        if file:
            raise InputError(f"{file} does not hold weights for {name}: {cause}") from error
        raise InputError(
            f"the weights of {name} could not be downloaded ({cause}); "
            "give them with --weights FILE, or choose another --backbone"
        ) from error
    return replace(backbone, weights=arrays_of(network))


def arrays_of(network: nn.Module) -> Arrays:
    return {key: value.cpu().contiguous().numpy() for key, value in network.state_dict().items()}


def load_arrays(network: nn.Module, arrays: Arrays) -> None:
    network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
