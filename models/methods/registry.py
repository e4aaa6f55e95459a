"""Finds methods by name, and builds them from the commands' options. It imports none of them."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from dcenode.models.errors import InputError

if TYPE_CHECKING:
    from dcenode.models.methods.base import Method

DEFAULT_METHOD = "fusion"
DEFAULT_BACKBONE = "resnet18.a1_in1k"  # of the paper's networks
FUSION_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_SENSITIVITY = 0.95
COMBINERS = ("majority", "weighted", "area", "naive-bayes", "max-prob", "biggest")
DEFAULT_COMBINER = "biggest"
TRAINED_NETWORKS = ("cnn-finetune", "cnn-scratch")

_FUSION_INPUT_PX = 112
_ENTRY_POINT_GROUP = "dcenode.methods"
_OWN_METHODS = {
    "fusion": "fusion:Fusion",
    "cnn-svm": "cnn_svm:CnnSvm",
    "cnn-finetune": "cnn_trained:CnnFinetune",
    "cnn-scratch": "cnn_trained:CnnScratch",
    "lbp-top": "lbp_top:LbpTop",
    "fusco": "fusco:Fusco",
    "glasser": "glasser:Glasser",
    "size": "baselines:Size",
    "kinetics": "baselines:CurveFeatures",
}
METHODS = tuple(_OWN_METHODS)


@dataclass(frozen=True)
class NetworkOptions:
    """What the user may set for the methods with a network. None keeps the method's own."""

    backbone: str | None = None
    weights: Path | None = None
    input_px: int | None = None
    network_input_px: int | None = None  # for the trained networks alone
    epochs: int | None = None
    learning_rate: float | None = None


def find_method(name: str) -> EntryPoint:
    """One of ours, or one that an installed package declares under `dcenode.methods`."""
    known = {entry.name: entry for entry in entry_points(group=_ENTRY_POINT_GROUP)} | {
        own: EntryPoint(own, f"dcenode.models.methods.{target}", _ENTRY_POINT_GROUP)
        for own, target in _OWN_METHODS.items()
    }
    if name not in known:
        raise InputError(f"there is no method {name!r}; the methods are {', '.join(known)}")
    return known[name]


def method_class(name: str) -> "type[Method]":
    found: type[Method] = find_method(name).load()
    return found


def build_method(name: str, options: NetworkOptions) -> "Method":
    kind = method_class(name)
    if name not in ("fusion", "cnn-svm", *TRAINED_NETWORKS):
        return kind()

    from dcenode.models.backbones import architecture, pretrained

    backbone = options.backbone or (FUSION_BACKBONE if name == "fusion" else DEFAULT_BACKBONE)
    input_px = options.input_px or (_FUSION_INPUT_PX if name == "fusion" else None)
    settings: dict[str, object] = {}
    if name in TRAINED_NETWORKS:
        input_px = options.network_input_px or input_px
        given = {"epochs": options.epochs, "learning_rate": options.learning_rate}
        settings = {key: value for key, value in given.items() if value is not None}
    if name == "cnn-scratch":
        settings["backbone"] = architecture(backbone, input_px)
    else:
        settings["backbone"] = pretrained(backbone, input_px, options.weights)
    return kind(**settings)
