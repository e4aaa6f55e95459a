"""Networks by name, from torchvision and timm, which take seconds to import."""

from pathlib import Path
from typing import Any

import timm
import torchvision
from torch import nn

from dcenode.models.errors import InputError

_ALEXNET = "alexnet"
_ALEXNET_INPUT_PX = 224
_ALEXNET_WIDTH = 4096


def published_input(name: str) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The size in pixels, and each channel's mean and spread."""
    if name == _ALEXNET:
        config = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.transforms()
        return _ALEXNET_INPUT_PX, tuple(config.mean), tuple(config.std)
    config = _timm_config(name)
    return config.input_size[-1], tuple(config.mean), tuple(config.std)


def untrained_network(name: str, input_px: int) -> tuple[nn.Module, int]:
    """The network, and how many features it gives."""
    if name == _ALEXNET:
        return _without_last_layer(torchvision.models.alexnet()), _ALEXNET_WIDTH
    network = _timm_network(name, input_px)
    return network, getattr(network, "head_hidden_size", None) or network.num_features


def pretrained_network(name: str, input_px: int, file: Path | None) -> nn.Module:
    return _pretrained_alexnet(file) if name == _ALEXNET else _pretrained_timm(name, input_px, file)


def _pretrained_alexnet(file: Path | None) -> nn.Module:
    if file is None:
        network = torchvision.models.alexnet(weights="IMAGENET1K_V1")
    else:
        network = torchvision.models.alexnet()
        network.load_state_dict(timm.models.load_state_dict(str(file)))
    return _without_last_layer(network)


def _pretrained_timm(name: str, input_px: int, file: Path | None) -> nn.Module:
    overlay = {"file": str(file), "custom_load": False} if file else None
    network: nn.Module = _timm_network(
        name, input_px, pretrained=True, pretrained_cfg_overlay=overlay
    )
    if file:
        # timm leaves whatever the file lacks at its random start, and says nothing.
        given = timm.models.load_state_dict(str(file))
        if missing := [key for key, _ in network.named_parameters() if key not in given]:
            raise ValueError(f"it lacks {missing[0]}")
    return network


def _without_last_layer(alexnet: Any) -> nn.Module:
    """Ends at fc7, after its ReLU."""
    alexnet.classifier = alexnet.classifier[:-1]
    network: nn.Module = alexnet
    return network


def _timm_config(name: str) -> Any:
    # Only names in timm's registry: `hf-hub:` names would make a loaded model reach the network.
    problem = f"{name!r} is no backbone: use alexnet or a timm name such as resnet18.a1_in1k"
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError as error:
        raise InputError(problem) from error
    if config is None:
        raise InputError(problem)
    return config


def _timm_network(name: str, input_px: int, **options: Any) -> Any:
    if _timm_config(name).fixed_input_size:
        options["img_size"] = input_px
    return timm.create_model(name, num_classes=0, **options)
