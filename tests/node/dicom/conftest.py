import itertools

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.study import write_study


@pytest.fixture(scope="session")
def one_lesion():
    return make_patient(1)


@pytest.fixture
def write(tmp_path, one_lesion):
    """Writes a patient into a new folder, in the layout that the keywords describe."""
    numbers = itertools.count()

    def run(patient=one_lesion, **options):
        return write_study(patient, tmp_path / f"study-{next(numbers)}", Layout(**options))

    return run


@pytest.fixture(scope="session")
def same_voxels():
    """Whether a placed mask is one label of a NIfTI or NRRD file, compared in patient space."""

    def compare(stack, mask, path, label=None):
        image = sitk.ReadImage(path)
        values = sitk.GetArrayFromImage(image)
        filled = np.argwhere(values == label if label else values > 0)[:, ::-1]
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        expected = stack.grid.indices(filled @ steps.T + image.GetOrigin())
        assert np.abs(expected - expected.round()).max() < 0.05
        placed = np.argwhere(mask.filled) + [a.start for a in mask.box]
        return set(map(tuple, placed)) == set(map(tuple, expected.round()))

    return compare
