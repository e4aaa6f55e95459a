"""Runs a network that no longer learns, in float32 on every device.

Half precision is not used: bfloat16 moves probabilities by over 0.01, and by other amounts on other
processors, so a model would not be served as it was trained.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from dcenode.models.batch_size import BatchSize, NoRoomError

AsInput = Callable[[NDArray[Any], torch.device], torch.Tensor]

_CPU = torch.device("cpu")
_CPU_BATCH_TILES = 16  # more would outgrow the processor's cache
_GPU_BATCH_TILES = 64

_log = logging.getLogger(__name__)


class FrozenNetwork:
    """It moves to the CPU for good if the GPU has no room for it and one tile."""

    _network: nn.Module
    _device: torch.device
    _needs_packing: bool
    _gpu_batch: BatchSize

    def __init__(self, build: Callable[[], nn.Module], device: torch.device) -> None:
        self._build = build
        with suppress(torch.OutOfMemoryError):
            self._place(device)
            return
        self._leave_gpu()

    def __call__(self, images: torch.Tensor) -> Any:
        return self._network(images)

    def in_batches(self, tiles: NDArray[Any], as_input: AsInput) -> NDArray[np.float32]:
        def run(size: int) -> NDArray[np.float32]:
            batches = np.array_split(tiles, -(-len(tiles) // size))
            outputs = [self(as_input(batch, self._device)) for batch in batches]
            return torch.cat(outputs).cpu().numpy()

        if self._needs_packing:
            from dcenode.models.packing import pack  # late, as `architectures` is

            pack(self._network)
            self._needs_packing = False
        # TF32 would make a GPU's scores differ from those of the CPU that serves the model.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            if self._device == _CPU:
                return run(_CPU_BATCH_TILES)
            with suppress(NoRoomError):
                return self._gpu_batch.run(run, len(tiles))
        self._leave_gpu()
        return self.in_batches(tiles, as_input)

    def _place(self, device: torch.device) -> None:
        self._network = on_device(self._build(), device).eval()
        self._device, self._needs_packing = device, device == _CPU
        self._gpu_batch = BatchSize(_GPU_BATCH_TILES)

    def _leave_gpu(self) -> None:
        _log.warning("The GPU has no memory left for the network; going on with the CPU.")
        self._place(_CPU)
        torch.cuda.empty_cache()


def on_device(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]
