import math
from dataclasses import replace

import numpy as np
import pytest

from dcenode.models.errors import InputError
from dcenode.training.phantom.anatomy import Tissue, breast_centre_mm
from dcenode.training.phantom.kinetics import NO_ENHANCEMENT, Kinetics
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import (
    AXIAL,
    CORONAL,
    PRONE,
    SAGITTAL,
    TINY,
    Protocol,
    tilted,
)

ORIENTATIONS = {
    "axial": AXIAL,
    "coronal": CORONAL,
    "sagittal": SAGITTAL,
    "oblique prone": tilted(PRONE, (12, -8, 15)),
}
LEFT = breast_centre_mm(TINY, "left")


def centre_mm(patient, mask):
    return (patient.affine @ [*np.argwhere(mask).mean(axis=0), 1])[:3]


def test_a_seed_gives_one_patient():
    first, again, other = make_patient(1), make_patient(1), make_patient(2)
    assert np.array_equal(first.signal, again.signal)
    assert np.array_equal(first.lesions[0].mask, again.lesions[0].mask)
    assert not np.array_equal(first.signal, other.signal)
    assert len({first.patient_id, other.patient_id, make_patient(1, number=2).patient_id}) == 3


@pytest.mark.parametrize("orientation", ORIENTATIONS.values(), ids=ORIENTATIONS)
@pytest.mark.parametrize(("shape", "share"), [("ellipsoid", 1), ("ring", 7 / 8)])
def test_a_given_lesion_has_its_analytic_volume_and_place(orientation, shape, share):
    protocol = Protocol((120, 90), 48, (1.5, 1.2, 1.4), (0, 120), orientation)
    spec = LesionSpec(breast_centre_mm(protocol, "left"), (12, 9, 7), shape=shape)
    patient = make_patient(0, protocol, lesions=[spec])
    expected_mm3 = share * 4 / 3 * math.pi * 12 * 9 * 7
    assert patient.crops()[0].volume_mm3 == pytest.approx(expected_mm3, rel=0.04)
    assert centre_mm(patient, patient.lesions[0].mask) == pytest.approx(spec.centre_mm, abs=0.3)


@pytest.mark.parametrize(
    ("kinetics", "pre_early_late"),
    [(Kinetics(150, -20), [400, 1000, 800]), (NO_ENHANCEMENT, [400, 400, 400])],
)
def test_a_given_lesion_follows_its_curve_in_every_voxel(kinetics, pre_early_late):
    (lesion,) = make_patient(0, lesions=[LesionSpec(LEFT, kinetics=kinetics)], noise=0).crops()
    assert (pre_early_late == lesion.signal[[0, 1, -1]][:, lesion.mask].T).all()
    assert (lesion.side, lesion.times_s, lesion.phantom) == ("left", TINY.times_s, True)


@pytest.mark.parametrize("orientation", ORIENTATIONS.values(), ids=ORIENTATIONS)
def test_random_lesions_lie_apart_in_the_breast_of_their_side(orientation):
    for seed in range(15):
        protocol = replace(TINY, orientation=orientation)
        patient = make_patient(seed, protocol, labels=["malignant", "benign"])
        first, second = patient.lesions
        assert not (first.mask & second.mask).any()
        for lesion in patient.lesions:
            assert (centre_mm(patient, lesion.mask)[0] > 0) == (lesion.side == "left")
            assert np.isin(patient.tissues[lesion.mask], [Tissue.FAT, Tissue.GLAND]).mean() > 0.9


def test_the_heart_enhances_most_and_fat_hardly():
    patient = make_patient(0, labels=[])

    def gain(tissue):
        pre, early = patient.signal[:2, patient.tissues == tissue].mean(axis=1)
        return early / pre

    assert gain(Tissue.FAT) < 1.05 < gain(Tissue.GLAND) < 1.35 < 3 < gain(Tissue.HEART)


def test_nothing_enhances_without_an_injection():
    signal = make_patient(0, injected=False, noise=0).signal
    assert signal.max() > 0
    assert (signal == signal[0]).all()


def test_motion_shifts_only_the_phases_asked_for():
    still = make_patient(0)
    moved = still.moved([(0, 0, 0), (0, 0, 0), (0, 3, 0), (0, 0, 0)])
    assert np.array_equal(moved.signal[1], still.signal[1])
    assert np.array_equal(moved.signal[2, :, 3:], still.signal[2, :, :-3])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_patient(0, lesions=[LesionSpec((900, 0, 0))]), "holds no voxel"),
        (lambda: make_patient(0, replace(TINY, slices=2)), "no room"),
        (lambda: replace(TINY, times_s=(0, 60, 60)), "rising"),
        (lambda: replace(TINY, orientation=(1, 0, 0, 1, 0, 0)), "unit vectors"),
    ],
)
def test_what_cannot_be_made_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
