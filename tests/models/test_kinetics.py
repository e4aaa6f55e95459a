import numpy as np
import pytest

from dcenode.models.errors import InputError
from dcenode.models.kinetics import choose_phases, measure_kinetics
from dcenode.models.lesion import Lesion
from dcenode.models.shape import axes_mm, main_body


def uniform(curve, times_s=None, shape=(3, 8, 20)):
    signal = np.ones((len(curve), *shape), np.float32) * np.float32(curve)[:, None, None, None]
    return Lesion(signal, np.ones(shape, bool), (2, 1, 1), times_s)


@pytest.mark.parametrize(
    ("times_s", "early", "late"),
    [
        (tuple(range(0, 560, 56)), 2, 9),
        ((0, 423, 768), 1, 2),
        ((0, 1380, 1440, 1500, 1700), 2, 4),
        ((0, 90, 180, 600, 900), 2, 3),
    ],
)
def test_phases_count_from_the_first_after_contrast(times_s, early, late):
    phases = choose_phases(uniform([1] * len(times_s), times_s))

    assert (phases.early, phases.late, phases.too_short) == (early, late, None)


@pytest.mark.parametrize(("count", "early"), [(3, 1), (6, 1), (7, 2)])
def test_phases_with_unknown_times(count, early):
    phases = choose_phases(uniform([1] * count))

    assert (phases.early, phases.late) == (early, count - 1)


@pytest.mark.parametrize(
    ("late", "curve_type"),
    [(221, "persistent"), (219, "plateau"), (181, "plateau"), (179, "washout")],
)
def test_curve_types_part_at_ten_percent(late, curve_type):
    kinetics = measure_kinetics(uniform([100, 200, late]))

    assert kinetics.curve_type == curve_type
    assert kinetics.initial_enhancement_percent == pytest.approx(100)
    assert kinetics.delayed_change_percent == pytest.approx(late / 2 - 100)
    assert kinetics.shares[curve_type] == 1


@pytest.mark.parametrize(
    ("curve", "times_s", "cause"),
    [
        ([100, 200], None, "only one"),
        ([100, 200, 260], (0, 60, 180), "120 s apart"),
        ([100, 200, 260], (0, 60, 900), "10 minutes"),
        ([100, 101, 130], None, "not enhanced"),
        ([0, 200, 260], None, "no signal"),
    ],
)
def test_no_curve_type_where_it_would_mislead(curve, times_s, cause):
    kinetics = measure_kinetics(uniform(curve, times_s))

    assert (kinetics.curve_type, kinetics.shares) == (None, None)
    assert cause in kinetics.no_curve_type_reason


def test_a_region_decides_the_curve_type_and_a_single_voxel_does_not():
    lesion = uniform([100, 200, 260])
    lesion.signal[2, 1, 4, 15] = 50
    assert measure_kinetics(lesion).curve_type == "persistent"

    lesion.signal[2, :, :, :5] = 150
    kinetics = measure_kinetics(lesion)
    assert kinetics.curve_type == "washout"
    assert kinetics.mean_signal[2] > kinetics.mean_signal[1]
    assert kinetics.shares["washout"] == pytest.approx(0.25, abs=0.01)


def test_noise_in_air_gives_no_curve():
    lesion = uniform([100, 200, 260], shape=(3, 20, 40))
    lesion.signal[..., 20:] = np.random.default_rng(0).rayleigh(3, (3, 3, 20, 20))
    lesion.signal[1, :, :8, 30:] *= 2
    kinetics = measure_kinetics(lesion)

    assert (kinetics.curve_type, kinetics.shares["persistent"]) == ("persistent", 1)


def masked(mask, spacing_mm):
    return Lesion(np.ones((2, *mask.shape), np.float32), mask, spacing_mm)


def test_axes_of_an_ellipsoid_ignore_a_stray_voxel():
    z, y, x = np.mgrid[-30:30:2, -30:30:0.5, -30:30:1]
    mask = (z / 20) ** 2 + (y / 12) ** 2 + (x / 6) ** 2 <= 1
    mask[0, 0, 0] = True
    lesion = masked(mask, (2, 0.5, 1))

    assert main_body(lesion).sum() == lesion.voxels - 1
    assert axes_mm(lesion) == pytest.approx((40, 24), abs=0.5)


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 1, 1), (1, 1)), ((1, 1, 9), (8, 1)), ((1, 4, 4), (18**0.5, 18**0.5))]
)
def test_axes_of_a_point_a_line_and_a_plane(shape, axes):
    assert axes_mm(masked(np.ones(shape, bool), (3, 1, 1))) == pytest.approx(axes)


def test_times_must_rise():
    with pytest.raises(InputError, match="rising"):
        uniform([1, 2, 3], (0, 60, 60))
