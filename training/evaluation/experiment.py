"""What an evaluation is to run."""

from collections.abc import Iterable
from dataclasses import dataclass

from dcenode.models.methods.base import Method
from dcenode.models.methods.registry import (
    TRAINED_NETWORKS,
    NetworkOptions,
    build_method,
)
from dcenode.training.evaluation.cross_validation import (
    LOPO,
    OTHER_PATIENTS,
    PATIENT_KFOLD,
    SLICE_KFOLD,
)

BASELINES = ("size", "kinetics")
PAPER_CNNS = ("cnn-svm", *TRAINED_NETWORKS)
PAPER_OTHERS = ("lbp-top", "fusco", "glasser")
PAPER_FOLDS = 10
_PAPER_INPUT_PX = 224


@dataclass(frozen=True, eq=False)
class Experiment:
    """One method under one cross-validation."""

    method: Method
    cv: str = LOPO
    folds: int = PAPER_FOLDS  # not for leave-one-patient-out

    @property
    def leaky(self) -> bool:
        return self.cv == SLICE_KFOLD

    @property
    def validation(self) -> str:
        return {
            LOPO: "LOPO",
            OTHER_PATIENTS: "trained model",
            PATIENT_KFOLD: f"patient {self.folds}-fold",
            SLICE_KFOLD: f"slice {self.folds}-fold, LEAKY",
        }[self.cv]

    @property
    def title(self) -> str:
        return f"{self.method.name} ({self.validation})"

    @property
    def departures(self) -> str:
        """How a network's training falls short of the paper's, for every row that shows it."""
        if self.method.name not in PAPER_CNNS:
            return ""
        settings, notes = self.method.settings(), []
        for key, wording in (("epochs", "{} of {} epochs"), ("learning_rate", "rate {:g}")):
            if key in settings and settings[key] != (paper := getattr(type(self.method), key)):
                notes.append(wording.format(settings[key], paper))
        if (input_px := settings["backbone"]["input_px"]) != _PAPER_INPUT_PX:
            notes.append(f"{input_px} px")
        return ", ".join(notes)


def plan(
    names: Iterable[str], options: NetworkOptions, cv: str, network_cv: str, folds: int
) -> list[Experiment]:
    """The named methods, then the baselines.

    Beside one of the paper's networks, the options are that network's and `fusion` keeps its own.
    """
    names = list(dict.fromkeys([*names, *BASELINES]))
    own = {"fusion": NetworkOptions()} if set(names) & set(PAPER_CNNS) else {}
    return [
        Experiment(
            build_method(name, own.get(name, options)),
            network_cv if name in TRAINED_NETWORKS else cv,
            folds,
        )
        for name in names
    ]


def paper_plan(options: NetworkOptions, cv: str, network_cv: str, folds: int) -> list[Experiment]:
    """Every method, then the frozen network under 10 folds of patients and of slices."""
    experiments = plan([*PAPER_CNNS, *PAPER_OTHERS], options, cv, network_cv, folds)
    frozen = experiments[0]
    for kind in (PATIENT_KFOLD, SLICE_KFOLD):
        if (frozen.cv, frozen.folds) != (kind, PAPER_FOLDS):
            experiments.append(Experiment(frozen.method, kind))
    return experiments
