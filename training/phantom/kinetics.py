"""How a tissue's signal follows the injection."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARLY_S = 120
LATE_S = 480


@dataclass(frozen=True)
class Kinetics:
    initial_percent: float  # the rise from pre-contrast to 2 minutes after the injection
    delayed_percent: float  # the change from then to 8 minutes
    wash_in_s: float = 45  # time constant of the rise

    def gain(self, since_injection_s: ArrayLike) -> NDArray[np.float64]:
        """The signal as a multiple of the pre-contrast signal."""
        times_s = np.asarray(since_injection_s, float)
        risen = np.expm1(-np.minimum(times_s, EARLY_S) / self.wash_in_s)
        early = 1 + self.initial_percent / 100 * risen / np.expm1(-EARLY_S / self.wash_in_s)
        # The square root lets the curve level off, however long the scan goes on.
        delayed = np.sqrt(np.maximum(times_s - EARLY_S, 0) / (LATE_S - EARLY_S))
        return np.asarray(early * (1 + self.delayed_percent / 100 * delayed))


PERSISTENT = Kinetics(70, 30, wash_in_s=90)
PLATEAU = Kinetics(110, 0)
WASHOUT = Kinetics(140, -25, wash_in_s=30)
NO_ENHANCEMENT = Kinetics(0, 0)
