"""Lets the node, a method and the guard each ask for a measurement that is made only once."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from dcenode.models.lesion import Lesion

_Answer = TypeVar("_Answer")


def once_per_lesion(measure: Callable[[Lesion], _Answer]) -> Callable[[Lesion], _Answer]:
    """Keeps the answer for as long as the lesion lives, so it must not refer to the lesion."""
    known: WeakKeyDictionary[Lesion, _Answer] = WeakKeyDictionary()

    @wraps(measure)
    def answer(lesion: Lesion) -> _Answer:
        if lesion not in known:
            known[lesion] = measure(lesion)
        return known[lesion]

    return answer
