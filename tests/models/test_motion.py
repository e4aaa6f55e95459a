"""Phantoms here prove plumbing, never accuracy."""

import gc
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest

from dcenode.models.kinetics import measure_kinetics
from dcenode.models.lesion import Lesion
from dcenode.models.motion import correct_motion
from dcenode.training.phantom.cohort import make_cohort
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL, TINY, Protocol

THIN_SLICES = Protocol((96, 48), 32, (2, 2, 2), (0, 120, 300, 480))


def moved(patient, shift, phases):
    shifts = np.zeros((patient.protocol.phases, 3))
    shifts[phases] = shift
    return patient.moved(shifts).crops()[0], shifts * patient.protocol.spacing_mm


@pytest.mark.parametrize("protocol", [TINY, SMALL])
def test_enhancement_alone_moves_nothing(protocol):
    for patient in make_cohort(12, seed=3, protocol=protocol):
        for lesion in patient.crops():
            motion = correct_motion(lesion)
            assert motion.lesion is lesion
            assert (motion.largest_shift_mm, motion.untrusted) == (0, None)


@pytest.mark.parametrize("shift", [(3, 0, 0), (0, -3, 0), (0, 0, 3), (-1, 2, 2)])
@pytest.mark.parametrize("phases", [[3], [2, 3], [0], [1], [1, 2, 3]])
def test_a_shift_is_found_whichever_phases_left_the_mask(shift, phases):
    patient = make_patient(len(phases) + sum(shift) + 3, THIN_SLICES)
    (still,), (lesion, expected_mm) = patient.crops(), moved(patient, shift, phases)
    motion = correct_motion(lesion)
    np.testing.assert_array_equal(motion.shifts_mm, expected_mm)
    assert motion.untrusted is None
    assert measure_kinetics(motion.lesion) == measure_kinetics(still)
    assert measure_kinetics(lesion) != measure_kinetics(still)


def test_a_shift_is_found_to_a_fraction_of_a_voxel():
    lesion, expected_mm = moved(make_patient(1, THIN_SLICES), (0, 1.5, -2.5), [3])
    np.testing.assert_allclose(correct_motion(lesion).shifts_mm, expected_mm, atol=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_shift_beyond_the_crop_is_not_trusted(seed):
    lesion, _ = moved(make_patient(seed, THIN_SLICES), (0, 0, 14), [3])
    assert correct_motion(lesion).untrusted


def test_a_late_phase_of_noise_is_not_trusted():
    (lesion,) = make_patient(0).crops()
    signal = lesion.signal.copy()
    signal[-1] = np.random.default_rng(0).normal(500, 50, lesion.mask.shape)
    motion = correct_motion(replace(lesion, signal=signal))
    assert "does not match" in motion.untrusted
    assert not motion.aligned


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 9), (2, 3, 40), (1, 400, 400)])
def test_flat_and_thin_lesions_are_taken(shape):
    pattern = np.random.default_rng(0).uniform(1, 2, shape)
    signal = np.array([pattern * gain for gain in (1, 3, 2)], np.float32)
    lesion = Lesion(signal, np.ones(shape, bool), (2, 1, 1))
    assert correct_motion(lesion).lesion is lesion


def test_the_answer_is_kept_only_while_the_lesion_lives():
    patient = make_patient(0)
    lesions = [patient.crops()[0], moved(patient, (0, 3, 0), [3])[0]]
    assert correct_motion(lesions[1]).lesion is correct_motion(lesions[1]).lesion
    references = [weakref.ref(correct_motion(lesion).lesion) for lesion in lesions]
    del lesions
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_the_real_tumour_stays_where_it_is_and_is_found_when_moved(real_data, load):
    (loaded,) = load(real_data("ispy1-1002"))
    lesion = loaded.lesion
    assert correct_motion(lesion).largest_shift_mm <= min(lesion.spacing_mm)
    for phase in range(3):
        signal = lesion.signal.copy()
        signal[phase] = np.roll(signal[phase], 3, axis=2)
        expected = np.zeros((3, 3))
        expected[phase, 2] = 3
        found = np.array(correct_motion(replace(lesion, signal=signal)).shifts_mm)
        np.testing.assert_allclose(found / lesion.spacing_mm, expected, atol=0.5)


def test_it_needs_no_torch():
    code = "import sys, dcenode.models.motion; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
