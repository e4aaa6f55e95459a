"""A network's training steps: with mixed precision on a GPU, and in parts if a batch is too big."""

import math
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from dcenode.models.batch_size import BatchSize
from dcenode.models.frozen import AsInput
from dcenode.models.methods.base import Flags, Indices, Rows, balanced_weights

_LEAST_TILES = 2  # for batch normalisation


class Steps:
    def __init__(
        self,
        network: nn.Module,
        optimiser: torch.optim.Optimizer,
        as_input: AsInput,
        tiles: Rows,
        malignant: Flags,
        device: torch.device,
    ) -> None:
        self._network, self._optimiser, self._device = network, optimiser, device
        self._as_input, self._tiles = as_input, tiles
        self._targets = torch.tensor(malignant, dtype=torch.float32, device=device)
        self._weights = torch.tensor(balanced_weights(malignant), device=device).float()
        self._mixed = device.type == "cuda"
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._mixed)
        self._part = BatchSize(len(tiles), _LEAST_TILES)

    def take(self, batch: Indices) -> torch.Tensor:
        """One step on these tiles, however many parts it takes. Gives their mean loss."""
        loss = self._part.run(partial(self._find_gradients, batch), len(batch))
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss

    def _find_gradients(self, batch: Indices, size: int) -> torch.Tensor:
        self._optimiser.zero_grad()  # also of a try that ran out of memory halfway
        parts = min(math.ceil(len(batch) / size), max(len(batch) // _LEAST_TILES, 1))
        total = torch.zeros((), device=self._device)
        for part in np.array_split(batch, parts):
            with torch.autocast(self._device.type, enabled=self._mixed):
                logits = self._network(self._as_input(self._tiles[part], self._device))[:, 0]
            loss = functional.binary_cross_entropy_with_logits(
                logits.float(), self._targets[part], self._weights[part]
            ) * (len(part) / len(batch))
            torch.autograd.backward(self._scaler.scale(loss))
            total += loss.detach()
        return total
