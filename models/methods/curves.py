"""What the methods that read signal curves share."""

import numpy as np

from dcenode.models.kinetics import Curves, Phases, choose_phases
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import UnscorableError


def usable_phases(lesion: Lesion) -> Phases:
    phases = choose_phases(lesion)
    if phases.early == phases.late:
        raise UnscorableError(f"the method reads the signal curve, and {phases.too_short}")
    if lesion.signal[[0, phases.early]][:, lesion.mask].mean(axis=1).min() <= 0:
        raise UnscorableError("the lesion has no signal before contrast or in the early phase")
    return phases


def post_contrast_clock(lesion: Lesion, phases: Phases) -> Curves:
    """When each phase from the first post-contrast to the late one was taken, from 0 to 1.

    A share, and not seconds, so that lesions with and without known times can be compared.
    """
    times = np.array(lesion.times_s or range(lesion.phases), dtype=np.float64)[1 : phases.late + 1]
    return np.asarray((times - times[0]) / (times[-1] - times[0]))


def relative_enhancement(curves: Curves, phases: Phases) -> Curves:
    """(S - S0) / S0 at each moment of `post_contrast_clock`."""
    return np.asarray(curves[1 : phases.late + 1] / curves[0] - 1)
