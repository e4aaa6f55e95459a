import copy
import platform
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from dcenode.models.backbones import architecture
from dcenode.models.frozen import FrozenNetwork
from dcenode.models.methods.appearance import Embedding
from dcenode.models.packing import pack

CPU = torch.device("cpu")


def unevenly_trained(backbone):
    """A new network's batch normalisation does nothing, and its biases are zero."""
    torch.manual_seed(0)
    network = Embedding(backbone.build()[0]).eval()
    for values in network.state_dict().values():
        if values.ndim == 1:
            values.uniform_(0.5, 1.5)
    return network


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_vit", "alexnet", "test_convnext", "eva02_tiny_patch14_224"]
)
def test_a_frozen_network_gives_what_plain_torch_gives_slice_by_slice(name):
    backbone = replace(architecture(name), input_px=112)
    network = unevenly_trained(backbone)
    tiles = np.random.default_rng(0).random((17, 112, 112))  # more than one batch
    with torch.no_grad():
        plain = torch.cat([network(backbone.as_input(tile[None], CPU)) for tile in tiles]).numpy()
    found = backbone.outputs(FrozenNetwork(lambda: copy.deepcopy(network), CPU), tiles)
    np.testing.assert_allclose(found, plain, atol=1e-5 * np.abs(plain).max())


@pytest.mark.parametrize(
    ("name", "slow"),
    [("resnet18", (nn.Conv2d, nn.BatchNorm2d)), ("test_vit", (nn.Linear, nn.GELU))],
)
def test_packing_reaches_every_heavy_layer_on_x86(name, slow):
    network = unevenly_trained(architecture(name))
    pack(network)
    left = [layer for layer in network.modules() if isinstance(layer, slow)]
    assert bool(left) == (platform.machine() not in ("x86_64", "AMD64"))
