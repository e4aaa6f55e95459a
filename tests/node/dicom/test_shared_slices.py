"""Lesions on the same slices share their decoding."""

from collections import Counter

import numpy as np
import pytest

from dcenode.node.dicom import pixels, scene
from dcenode.node.dicom.loading import load_lesions
from dcenode.training.phantom.layout import LAYOUTS
from dcenode.training.phantom.lesion_spec import LesionSpec
from dcenode.training.phantom.patient import make_patient
from dcenode.training.phantom.protocol import SMALL

CENTRES_MM = [(55, -10, 0), (-55, -10, 0), (55, -25, 20)]


@pytest.mark.parametrize("layout", ["per-phase", "rescaled", "enhanced"])
@pytest.mark.parametrize("syntax", ["explicit", "rle"])
def test_each_frame_is_decoded_once_and_the_lesions_are_the_same(
    write, survey, monkeypatch, layout, syntax
):
    patient = make_patient(2, SMALL, lesions=list(map(LesionSpec, CENTRES_MM)))
    options = vars(LAYOUTS[layout]) | {"transfer_syntax": syntax}
    surveyed, decode = survey(write(patient, **options).folder), pixels.decode

    def load(room_bytes):
        decoded = Counter()

        def counting(instance, indices):
            decoded.update((instance.uid, index) for index in indices)
            return decode(instance, indices)

        monkeypatch.setattr(pixels, "decode", counting)
        monkeypatch.setattr(scene, "MOST_SHARED_BYTES", room_bytes)
        return [entry.lesion.signal for entry in load_lesions(surveyed)], decoded

    (alone, most), (cramped, fewer), (shared, fewest) = map(load, (0, 300_000, 10**9))

    assert most.total() > fewer.total() > fewest.total() == len(most)
    assert len(alone) == len(CENTRES_MM)
    assert all(map(np.array_equal, alone, cramped)) and all(map(np.array_equal, alone, shared))
