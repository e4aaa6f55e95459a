"""Arrays kept under a hash of all that they depend on, so that a stopped run can go on."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from dcenode.models.files import write_whole
from dcenode.models.methods.base import Arrays


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None  # None keeps nothing

    def get(self, key: str) -> Arrays | None:
        if self.folder is None:
            return None
        try:
            return load_file(self.folder / key)
        except (FileNotFoundError, SafetensorError):
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        if self.folder is not None:
            dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
            write_whole(self.folder / key, save(dense))
