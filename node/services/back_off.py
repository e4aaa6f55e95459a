"""The pause before another try at a peer."""

from datetime import timedelta
from typing import Protocol

_MOST_DOUBLINGS = 40


class Retries(Protocol):
    @property
    def first_retry_s(self) -> float: ...

    @property
    def longest_retry_s(self) -> float: ...


def back_off(earlier_failures: int, retries: Retries) -> timedelta:
    delay_s = retries.first_retry_s * 2 ** min(earlier_failures, _MOST_DOUBLINGS)
    return timedelta(seconds=min(delay_s, retries.longest_retry_s))
