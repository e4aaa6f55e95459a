"""The paper's two trained networks: fine-tuned, and from scratch."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from dcenode.models.backbones import arrays_of, best_device, load_arrays
from dcenode.models.batch_size import NoRoomError
from dcenode.models.errors import InputError
from dcenode.models.frozen import FrozenNetwork, on_device
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, Rows, Scorer
from dcenode.models.methods.cnn import CnnMethod
from dcenode.models.methods.steps import Steps

_log = logging.getLogger(__name__)
# A Dask worker runs folds in threads, and they would all draw on torch's one generator.
_generator_lock = threading.RLock()


@dataclass(frozen=True)
class TrainedCnn(CnnMethod):
    # Each inner fold trains another network; two of half the size only double the work.
    inner_folds = 2

    epochs: int = 1
    learning_rate: float = 1e-2
    last_layer_rate_factor: float = 1.0
    batch_tiles: int = 32
    momentum: float = 0.9
    weight_decay: float = 1e-4

    def describe(self, lesion: Lesion) -> Rows:
        return self.tiles(lesion).astype(np.float16)

    def description_key(self) -> Any:
        return ["tiles", self.version, self.tile_scale, self.backbone.input_px]

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        network, losses = self.train_network(rows, malignant, seed)
        if not math.isfinite(losses[-1]):
            raise InputError(
                f"{self.name} diverged in epoch {len(losses)} at learning rate "
                f"{self.learning_rate:g}; give a lower --learning-rate"
            )
        return arrays_of(network)

    def scorer(self, state: Arrays) -> Scorer:
        def trained() -> nn.Module:
            with _generator_lock:
                network = self._new_network()
            load_arrays(network, state)
            return network

        network = FrozenNetwork(trained, best_device())
        return lambda rows: expit(self.backbone.outputs(network, rows)[:, 0].astype(np.float64))

    def train_network(
        self, rows: Rows, malignant: Flags, seed: int
    ) -> tuple[nn.Module, list[float]]:
        """The network, and each epoch's mean loss up to the first that is not finite."""
        losses: list[float] = []
        with _seeded(seed):
            network = self._new_network()
            for loss in self._epochs(network, rows, malignant, np.random.default_rng(seed)):
                losses.append(loss)
                _log.info(
                    "%s: epoch %d of %d, loss %.3f", self.name, len(losses), self.epochs, loss
                )
                if not math.isfinite(loss):
                    break
        return network, losses

    @property
    def fits_on_gpu(self) -> bool:
        return best_device().type == "cuda"

    def fit_seconds_per_row(self, rows: Rows) -> float:
        """Times a short trial, and scales it to all the epochs."""
        sample = rows[: self.batch_tiles]
        labels = np.arange(len(sample)) % 2 == 0
        trial = replace(self, epochs=3)._epochs(
            self._new_network(), sample, labels, np.random.default_rng(0)
        )
        # The first epoch is slowed by warming up.
        ends = [time.perf_counter() for _ in trial]
        return self.epochs * (ends[-1] - ends[0]) / (2 * len(sample))

    def _new_network(self) -> nn.Module:
        body, width = self.backbone.build()
        last_layer = nn.Linear(width, 1)
        # At the paper's low rate, a random last layer would outweigh all that it learns.
        nn.init.zeros_(last_layer.weight)
        nn.init.zeros_(last_layer.bias)
        return nn.Sequential(body, last_layer)

    def _epochs(
        self, network: nn.Module, rows: Rows, malignant: Flags, order: np.random.Generator
    ) -> Iterator[float]:
        device = best_device()
        body, last_layer = network.children()
        last_rate = self.learning_rate * self.last_layer_rate_factor
        groups: list[dict[str, Any]] = [
            {"params": body.parameters()},
            {"params": last_layer.parameters(), "lr": last_rate},
        ]
        # Even batches: batch normalisation fails on a last batch of one tile.
        batches = math.ceil(len(rows) / self.batch_tiles)
        try:
            on_device(network, device).train()
            optimiser = torch.optim.SGD(
                groups,
                lr=self.learning_rate,
                momentum=self.momentum,
                weight_decay=self.weight_decay,
            )
            steps = Steps(network, optimiser, self.backbone.as_input, rows, malignant, device)
            for _ in range(self.epochs):
                total = torch.zeros((), device=device)
                for batch in np.array_split(order.permutation(len(rows)), batches):
                    total += steps.take(batch) * len(batch)
                yield total.item() / len(rows)
        except (NoRoomError, torch.OutOfMemoryError) as error:
            raise InputError(
                f"the GPU has too little memory to train {self.backbone.name} at "
                f"{self.backbone.input_px} px, even on the smallest batch; free some, give a lower "
                "--input-px, or set CUDA_VISIBLE_DEVICES to nothing to train on the CPU"
            ) from error


@dataclass(frozen=True)
class CnnFinetune(TrainedCnn):
    name = "cnn-finetune"

    epochs: int = 75
    learning_rate: float = 1e-5
    last_layer_rate_factor: float = 100.0

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        if not self.backbone.weights:
            raise ValueError("cnn-finetune needs a pretrained backbone")
        return super().fit(rows, malignant, seed)


@dataclass(frozen=True)
class CnnScratch(TrainedCnn):
    name = "cnn-scratch"

    epochs: int = 100

    def __post_init__(self) -> None:
        if self.backbone.weights:
            raise ValueError("cnn-scratch needs a backbone without weights")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds torch's generators, which weights and dropout draw on, and puts them back after."""
    with _generator_lock, torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
