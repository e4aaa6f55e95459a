"""The paper's best CNN method: a frozen network's features under an SVM."""

from dataclasses import dataclass
from functools import cached_property

from dcenode.models.frozen import FrozenNetwork
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Flags, FoldFitter, Indices, Rows, Scorer
from dcenode.models.methods.cnn import CnnMethod
from dcenode.models.methods.svm import SharedKernel, fit_svm, kernel, svm_scores


@dataclass(frozen=True)
class CnnSvm(CnnMethod):
    name = "cnn-svm"
    max_rows = 20_000  # a kernel matrix of 3.2 GB
    fits_in_threads = True

    degree: int = 3
    c: float = 1.0

    def __post_init__(self) -> None:
        if not self.backbone.weights:
            raise ValueError("cnn-svm needs a pretrained backbone")

    @cached_property
    def _network(self) -> FrozenNetwork:
        return self.backbone.frozen()

    def describe(self, lesion: Lesion) -> Rows:
        return self.backbone.outputs(self._network, self.tiles(lesion))

    def fit(self, rows: Rows, malignant: Flags, seed: int) -> Arrays:
        support, state = fit_svm(kernel(rows, rows, self.degree), malignant, self.c)
        return {"support": rows[support], **state}

    def scorer(self, state: Arrays) -> Scorer:
        _ = self._network  # so that unfit weights fail now
        return lambda rows: svm_scores(kernel(rows, state["support"], self.degree), state)

    def assets(self) -> Arrays:
        return self.backbone.weights

    def fold_fitter(self, rows: Rows, patients: Indices) -> FoldFitter:
        return SharedKernel(kernel(rows, rows, self.degree), self.c)
