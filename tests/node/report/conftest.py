import subprocess

import pytest

from dcenode.models.prediction import ModelIdentity, Prediction, Withheld
from dcenode.training.phantom.kinetics import PERSISTENT
from dcenode.training.phantom.layout import Layout
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL
from dcenode.training.phantom.study import write_study


class OneSidedClassifier:
    """Answers for the left breast only."""

    identity = ModelIdentity("cnn-svm", "alexnet", "biggest", 0.4, "ab" * 32)

    def predict(self, lesion):
        if lesion.side != "left":
            return Withheld("out of range")
        return Prediction("malignant", 0.875, {"Appearance": 2.0, "Shape": -0.5}, {3: 0.9})


@pytest.fixture(scope="session")
def classifier():
    return OneSidedClassifier()


@pytest.fixture(scope="session")
def patient():
    left = LesionSpec((55, -10, 0), (10, 10, 7), shape="ring")
    return make_patient(7, SMALL, lesions=[left, LesionSpec((-55, -10, 0), kinetics=PERSISTENT)])


@pytest.fixture
def write(tmp_path, patient):
    return lambda **options: write_study(patient, tmp_path / "study", Layout(**options))


@pytest.fixture
def validate(tool):
    def run(dataset):
        found = subprocess.run([tool("dciodvfy"), dataset.filename], capture_output=True)
        said = found.stderr.decode(errors="replace")
        assert found.returncode == 0, said
        assert "Error" not in said, said
        if dataset.Modality == "SR":
            subprocess.run([tool("dsrdump"), dataset.filename], check=True, capture_output=True)

    return run
