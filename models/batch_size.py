"""How many tiles go to a device at once. It shrinks when a GPU runs out of memory."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class NoRoomError(Exception):
    """Even the smallest batch does not fit."""


@dataclass
class BatchSize:
    tiles: int
    least: int = 1

    def run(self, work: Callable[[int], _Result], waiting: int) -> _Result:
        """Calls `work` with ever smaller sizes until one fits, and keeps that size for later."""
        while True:
            size = min(self.tiles, waiting)
            try:
                return work(size)
            except torch.OutOfMemoryError:
                pass  # until the handler ends, the error's traceback holds on to the tensors
            torch.cuda.empty_cache()
            if size <= self.least:
                raise NoRoomError
            self.tiles = max(size // 2, self.least)
            _log.warning("The GPU ran out of memory; going on with %d tiles a batch.", self.tiles)
