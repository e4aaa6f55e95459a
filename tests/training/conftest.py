from functools import cache

import pytest

from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.training.cohort import Case, Cohort
from dcenode.training.phantom.cohort import make_cohort
from dcenode.training.phantom.lesion_spec import TRAITS
from dcenode.training.phantom.protocol import TINY


@pytest.fixture(scope="session")
def phantom_cohort():
    """Gives a cohort of that many phantoms, in memory."""

    @cache
    def make(patients, differ_in=TRAITS):
        return Cohort(
            tuple(
                Case(patient.patient_id, truth.name, crop, truth.label == "malignant")
                for patient in make_cohort(patients, seed=0, protocol=TINY, differ_in=differ_in)
                for truth, crop in zip(patient.lesions, patient.crops(), strict=True)
            )
        )

    return make


@pytest.fixture(scope="session")
def quick_method():
    """Gives a method by name. The networks are tiny, and train for one epoch."""
    options = NetworkOptions("test_resnet.r160_in1k", input_px=32, epochs=1)
    return cache(lambda name: build_method(name, options))
