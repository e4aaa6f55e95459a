"""Flat mappings of named arrays, the one form in which learned values are kept."""

import hashlib

import numpy as np

from dcenode.models.methods.base import Arrays


def nested(**groups: Arrays) -> Arrays:
    return {
        f"{group}.{key}": array for group, arrays in groups.items() for key, array in arrays.items()
    }


def group_of(arrays: Arrays, group: str) -> Arrays:
    """Undoes `nested` for one group."""
    prefix = f"{group}."
    return {
        key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)
    }


def sha256_of(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for key, array in sorted(arrays.items()):
        digest.update(repr((key, array.dtype.str, array.shape)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
