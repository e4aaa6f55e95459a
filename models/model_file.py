"""The model file: one safetensors file with a JSON card. It holds no code and needs no network."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dcenode.models.arrays import group_of, nested, sha256_of
from dcenode.models.card import TrainedOn
from dcenode.models.decision import Decision
from dcenode.models.errors import InputError
from dcenode.models.files import write_whole
from dcenode.models.guard import Guard
from dcenode.models.methods.base import Arrays, Method
from dcenode.models.methods.registry import method_class
from dcenode.models.model import Model

FORMAT = 1
_CARD_KEY = "dcenode"


def save_model(model: Model, path: Path) -> None:
    arrays = nested(assets=model.method.assets(), state=model.state)
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    card = {
        "format": FORMAT,
        "method": model.method.name,
        "method_version": model.method.version,
        "settings": model.method.settings(),
        "decision": asdict(model.decision),
        "guard": asdict(model.guard),
        "trained_on": asdict(model.trained_on),
    }
    card["checksum"] = _checksum(card, arrays)
    write_whole(path, save(arrays, metadata={_CARD_KEY: json.dumps(card)}))


def load_model(path: Path, methods: Iterable[type[Method]] = (), *, ready: bool = True) -> Model:
    """`methods` adds classes of the caller's own to those that are installed.

    Unless `ready` is false its network is built now, so that a node meets unfit weights when it
    starts, not on its first study.
    """
    card, arrays = _read(path)
    own = {kind.name: kind for kind in methods}
    try:
        kind = own.get(card["method"]) or method_class(card["method"])
        if card["method_version"] != kind.version:
            raise InputError(
                f"it was trained with version {card['method_version']} of {kind.name}, and "
                f"version {kind.version} is installed; train it again"
            )
        method = kind.restore(card["settings"], group_of(arrays, "assets"))
        decision = TypeAdapter(Decision).validate_python(card["decision"])
        guard = TypeAdapter(Guard).validate_python(card["guard"])
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        trained_on = TypeAdapter(TrainedOn).validate_python(card["trained_on"])
        model = Model(method, group_of(arrays, "state"), decision, guard, trained_on, sha256)
        if ready:
            _ = model.scorer
        return model
    except (InputError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the model file {path} cannot be used: {cause}") from error


def _read(path: Path) -> tuple[dict[str, Any], Arrays]:
    if not path.is_file():
        raise InputError(f"the model file {path} {'is no file' if path.exists() else 'is missing'}")
    try:
        with safe_open(path, framework="numpy") as file:
            card = _card(path, (file.metadata() or {}).get(_CARD_KEY))
            arrays = {key: file.get_tensor(key) for key in file.offset_keys()}
    except SafetensorError as error:
        raise InputError(f"{path} is cut short, or is no model file ({error})") from error
    if card.pop("checksum", None) != _checksum(card, arrays):
        raise InputError(f"the model file {path} is damaged: its checksum does not match")
    return card, arrays


def _card(path: Path, text: str | None) -> dict[str, Any]:
    if text is None:
        raise InputError(f"{path} holds tensors, but is no model file from `dcenode train`")
    try:
        card: dict[str, Any] = json.loads(text)
        newer = card["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the model file {path} is damaged: its card cannot be read") from error
    if newer:
        raise InputError(
            f"the model file {path} has the newer format {card['format']}, and this dcenode "
            f"reads format {FORMAT}; upgrade dcenode"
        )
    return card


def _checksum(card: dict[str, Any], arrays: Arrays) -> str:
    text = json.dumps(card, sort_keys=True) + sha256_of(arrays)
    return hashlib.sha256(text.encode()).hexdigest()
