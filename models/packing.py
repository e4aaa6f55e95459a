"""Speeds a frozen network up on the CPU, with the same float32 arithmetic.

Each layer goes to oneDNN as one call, with its batch normalisation and activation, and with its
weights laid out once. These are the operators that `torch.compile` would choose; it needs a C++
compiler wherever it runs.
"""

from collections.abc import Iterator
from typing import Any

import torch
from timm.layers.mlp import Mlp
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from timm.models.vision_transformer import Attention, VisionTransformer
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models import AlexNet

# Other families reach into their layers for the weights, which a packed layer does not offer.
_FAMILIES = (AlexNet, ResNet, VisionTransformer)
# oneDNN picks a layout by the shape of the input, and every batch size does well with these.
_USUAL_ROWS = 512
_USUAL_TILES = 8

_onednn: Any = torch.ops.mkldnn


def pack(network: nn.Module) -> None:
    """Changes a network in evaluation mode for good: it cannot be trained, moved or saved."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return  # torch has both on x86 alone
    for family in [module for module in network.modules() if type(module) in _FAMILIES]:
        for parent in list(family.modules()):
            for names in list(_chains(parent)):
                _pack_chain(parent, names)


def _chains(parent: nn.Module) -> Iterator[list[str]]:
    """The names of children that feed only each other, in order."""
    kind = type(parent)
    if kind is nn.Sequential:
        names = list(parent._modules)  # `named_children` leaves out a child that comes twice
        yield from (names[start : start + 3] for start in range(len(names)))
    elif kind is Mlp:
        yield from (["fc1", "act"], ["fc2"])
    elif kind is ResNet:
        yield ["conv1", "bn1", "act1"]
    elif kind is BasicBlock:
        yield from (["conv1", "bn1", "act1"], ["conv2", "bn2"])
    elif kind is Bottleneck:
        yield from (["conv1", "bn1", "act1"], ["conv2", "bn2", "act2"], ["conv3", "bn3"])
    elif kind is Attention:
        yield from (["qkv"], ["proj"])


def _pack_chain(parent: nn.Module, names: list[str]) -> None:
    layer, *followers = (getattr(parent, name) for name in names)
    if type(layer) not in (nn.Conv2d, nn.Linear):
        return
    taken = 0
    if followers and type(followers[0]) is nn.BatchNorm2d:
        layer, taken = fuse_conv_bn_eval(layer, followers[0]), 1
    activation = _activation(followers[taken] if taken < len(followers) else None)
    taken += activation[0] != "none"
    packed = _PackedConv if isinstance(layer, nn.Conv2d) else _PackedLinear
    setattr(parent, names[0], packed(layer, activation))
    for name in names[1 : 1 + taken]:
        setattr(parent, name, nn.Identity())


def _activation(module: nn.Module | None) -> tuple[str, list[float], str]:
    """As oneDNN names it: the function, its parameters and its variant."""
    if type(module) is nn.GELU:
        return "gelu", [], module.approximate
    return "relu" if type(module) is nn.ReLU else "none", [], ""


class _PackedLinear(nn.Module):
    def __init__(self, layer: Any, activation: tuple[Any, ...]) -> None:
        super().__init__()
        self._weight = _onednn._reorder_linear_weight(layer.weight.detach(), _USUAL_ROWS)
        self._bias, self._activation = layer.bias, activation

    def forward(self, values: torch.Tensor) -> Any:
        return _onednn._linear_pointwise(values, self._weight, self._bias, *self._activation)


class _PackedConv(nn.Module):
    def __init__(self, layer: Any, activation: tuple[Any, ...]) -> None:
        super().__init__()
        self._weight, self._bias, self._activation = layer.weight.detach(), layer.bias, activation
        self._geometry = layer.padding, layer.stride, layer.dilation, layer.groups

    def forward(self, images: torch.Tensor) -> Any:
        if not self._weight.is_mkldnn:
            shape = [_USUAL_TILES, *images.shape[1:]]
            self._weight = _onednn._reorder_convolution_weight(self._weight, *self._geometry, shape)
        return _onednn._convolution_pointwise(
            images, self._weight, self._bias, *self._geometry, *self._activation
        )
