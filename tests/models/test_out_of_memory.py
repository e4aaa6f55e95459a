"""Without a GPU, networks that raise its error stand in for one that is full."""

import weakref
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
from torch import nn

from dcenode.models.backbones import Backbone, architecture
from dcenode.models.batch_size import BatchSize
from dcenode.models.errors import InputError
from dcenode.models.frozen import FrozenNetwork
from dcenode.models.methods.cnn_trained import CnnScratch

CPU = torch.device("cpu")
STAND_IN = torch.device("cpu", 0)  # computes like the CPU, and is not equal to it
TILES = np.random.default_rng(0).random((41, 8, 8)).astype(np.float16)
MALIGNANT = np.arange(len(TILES)) % 3 == 0
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@dataclass(frozen=True, eq=False)
class Cramped(Backbone):
    """`room` says whether a batch fits, from the sizes of all that were tried."""

    room: object = None
    tried: list = field(default_factory=list)

    def build(self):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Conv2d(3, 4, 8), nn.Tanh(), nn.Flatten())
        network.register_forward_pre_hook(self._allocate)
        return network, 4

    def _allocate(self, _, inputs):
        self.tried.append(len(inputs[0]))
        if not self.room(self.tried):
            raise torch.OutOfMemoryError


def cramped(room):
    return Cramped("cramped", 8, (0.5,) * 3, (0.25,) * 3, room=room)


def features(backbone, times=1):
    network = FrozenNetwork(lambda: backbone.build()[0], STAND_IN)
    return [backbone.outputs(network, TILES) for _ in range(times)][-1]


def trained(backbone):
    return CnnScratch(backbone, epochs=3, learning_rate=0.1).fit(TILES, MALIGNANT, seed=0)


def test_features_come_in_halved_batches_and_the_size_is_kept(caplog):
    backbone = cramped(lambda tried: tried[-1] <= 6)
    found = features(backbone, times=2)
    assert [size for size in backbone.tried if size > 6] == [41, 14, 9]
    assert "5 tiles a batch" in caplog.text
    np.testing.assert_allclose(found, features(cramped(lambda _: True)), atol=1e-6)


def test_with_no_room_for_one_tile_the_cpu_takes_over(caplog):
    backbone = cramped(lambda tried: 1 in tried[:-1])
    found = features(backbone, times=2)
    assert backbone.tried == [41, 14, 9, 5, 2, 1, *[14, 14, 13] * 2]
    assert caplog.text.count("going on with the CPU") == 1
    np.testing.assert_allclose(found, features(cramped(lambda _: True)), atol=1e-6)


def test_with_no_room_for_the_weights_the_cpu_takes_over(caplog):
    class Heavy(nn.Flatten):
        def to(self, device, **_):
            if device != CPU:
                raise torch.OutOfMemoryError
            return self

    assert cramped(None).outputs(FrozenNetwork(Heavy, STAND_IN), TILES).shape == (41, 3 * 64)
    assert "going on with the CPU" in caplog.text


def test_a_failed_batch_has_let_go_of_its_tensors_when_the_cache_is_freed(monkeypatch):
    held, freed = [], []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: freed.append(held[0]() is None))

    def work(size):
        activations = torch.zeros(size)
        held.append(weakref.ref(activations))
        if size > 4:
            raise torch.OutOfMemoryError
        return size

    assert BatchSize(64).run(work, waiting=8) == 4
    assert freed == [True]


@pytest.mark.parametrize(
    "room",
    [
        lambda tried: tried[-1] <= 6,
        lambda tried: tried[-1] <= 3,
        lambda tried: len(tried) not in (1, 3),  # the second time, with gradients half summed
    ],
)
def test_training_in_parts_takes_the_same_steps(room):
    backbone = cramped(room)
    whole, in_parts = trained(cramped(lambda _: True)), trained(backbone)
    assert max(backbone.tried[3:]) <= 6
    assert min(backbone.tried) >= 2  # batch normalisation needs as many
    assert np.abs(whole["1.weight"]).max() > 0.01
    for name, values in whole.items():
        np.testing.assert_allclose(in_parts[name], values, atol=1e-5)


def test_training_with_no_room_says_what_to_do():
    with pytest.raises(InputError, match=r"too little memory to train cramped.*--input-px"):
        trained(cramped(lambda _: False))


@pytest.fixture
def small_gpu():
    """Room for ResNet-18 and a few tiles of 512 px, whose first layer alone gives 17 MB each."""
    torch.cuda.empty_cache()
    room_bytes = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(room_bytes / torch.cuda.mem_get_info()[1])
    yield replace(architecture("resnet18"), input_px=512)
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.gpu
@needs_gpu
def test_a_really_full_gpu_gives_the_cpus_features(small_gpu, caplog):
    def build():
        torch.manual_seed(0)
        return small_gpu.build()[0]

    tiles = np.random.default_rng(0).random((64, 512, 512), dtype=np.float32)
    found = small_gpu.outputs(FrozenNetwork(build, torch.device("cuda")), tiles)
    assert "tiles a batch" in caplog.text and "CPU" not in caplog.text
    expected = small_gpu.outputs(FrozenNetwork(build, CPU), tiles[:4])
    np.testing.assert_allclose(found[:4], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.gpu
@needs_gpu
def test_a_really_full_gpu_still_trains(small_gpu, caplog):
    tiles = np.random.default_rng(0).random((32, 512, 512)).astype(np.float16)
    _, losses = CnnScratch(small_gpu, epochs=2).train_network(tiles, MALIGNANT[:32], seed=0)
    assert "tiles a batch" in caplog.text
    assert len(losses) == 2 and np.isfinite(losses).all()
