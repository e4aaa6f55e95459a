"""What the rows on networks share: the three backbones, run plainly and as the product does."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import cycle

import numpy as np
import torch

from dcenode.models.backbones import architecture, arrays_of
from dcenode.models.combiners import SliceLayout
from dcenode.models.frozen import FrozenNetwork
from dcenode.models.guard import measure_traits
from dcenode.models.methods.appearance import Embedding, colour_tiles, pooled
from dcenode.models.methods.baselines import CurveFeatures
from dcenode.models.methods.branches import shape_features, texture_features
from dcenode.models.methods.cnn_svm import CnnSvm
from dcenode.models.methods.curves import usable_phases
from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.models.model import row_areas
from dcenode.models.motion import correct_motion
from dcenode.training.cohort import Cohort
from dcenode.training.cohort_loading import cohort_from_sheet
from dcenode.training.features import FeatureTable
from dcenode.training.fitting import train_model
from tests.benchmarks import inputs

ALEXNET, RESNET, DINO = "AlexNet with random weights", "ResNet-18", "DINOv2"
CPU = torch.device("cpu")
TURNS = 3


@cache
def real_cohort() -> Cohort:
    return cohort_from_sheet(inputs.breastdm())


def method_of(name):
    if name != ALEXNET:
        return build_method("fusion" if name == DINO else "cnn-svm", NetworkOptions())
    torch.manual_seed(0)
    empty = architecture("alexnet")
    return CnnSvm(type(empty).restore(empty.settings(), arrays_of(empty.build()[0])))


@dataclass
class Subject:
    """A backbone under the method that uses it, on a cohort."""

    name: str
    cohort: Cohort

    @cached_property
    def method(self):
        return method_of(self.name)

    @cached_property
    def lesions(self):
        lesions = [case.lesion for case in self.cohort.cases]
        return [correct_motion(one).lesion for one in lesions] if self.name == DINO else lesions

    def tiles(self, lesion):
        if self.name == DINO:
            return colour_tiles(lesion, usable_phases(lesion), self.method.backbone.input_px)
        return self.method.tiles(lesion)

    def build(self):
        network = self.method.backbone.build()[0]
        return (Embedding(network) if self.name == DINO else network).eval()

    def slice_by_slice(self, device) -> "Way":
        network, as_input = self.build().to(device), self.method.backbone.as_input

        @torch.inference_mode()
        def run(tiles):
            rows = [network(as_input(tile[None], device).contiguous()).cpu() for tile in tiles]
            return torch.cat(rows).numpy()

        return Way(self, run)

    def product(self, device) -> "Way":
        network = FrozenNetwork(self.build, device)
        return Way(self, lambda tiles: self.method.backbone.outputs(network, tiles))

    def in_bfloat16(self) -> "Way":
        network = self.build().to(memory_format=torch.channels_last)

        @torch.inference_mode()
        @torch.autocast("cpu", torch.bfloat16)
        def run(tiles):
            return network(self.method.backbone.as_input(tiles, CPU)).float().numpy()

        return Way(self, run)

    def largest_difference(self, reference: "Way", other: "Way") -> float:
        """In probability, under a model that is fitted to the reference's features."""
        layout = SliceLayout.of([row_areas(self.method, lesion) for lesion in self.lesions])
        traits = np.array([measure_traits(lesion) for lesion in self.lesions])
        rows, others, scored = self._rows(reference), self._rows(other), np.arange(len(traits))
        table = FeatureTable(self.method, self.cohort, scored, rows, layout, traits, (), 0)
        model = train_model(table)
        first, second = (
            model.decision.probabilities(model.decision.margins(model.scorer(some), layout))
            for some in (rows, others)
        )
        return np.abs(first - second).max()

    def _rows(self, way):
        features = [way.features(lesion) for lesion in self.lesions]
        if self.name != DINO:
            return np.concatenate(features)
        return np.hstack([self._hand_made, list(map(pooled, features))])

    @cached_property
    def _hand_made(self):
        return [
            [
                *CurveFeatures().describe(lesion)[0],
                *shape_features(lesion),
                *texture_features(lesion, usable_phases(lesion)),
            ]
            for lesion in self.lesions
        ]


class Way:
    """A side that gives the seconds a lesion, tiles included, on each third of the cohort in turn.

    It keeps the features, so that comparing probabilities costs no second pass.
    """

    def __init__(self, subject: Subject, run: Callable):
        self._subject, self._run, self._found = subject, run, {}
        self._turns = cycle(range(TURNS))
        run(subject.tiles(subject.lesions[0]))  # warms up

    def __call__(self):
        lesions = self._subject.lesions[next(self._turns) :: TURNS]
        start = time.perf_counter()
        for lesion in lesions:
            self._found[lesion] = self._run(self._subject.tiles(lesion))
        return (time.perf_counter() - start) / len(lesions)

    def features(self, lesion):
        while lesion not in self._found:
            self()
        return self._found[lesion]
