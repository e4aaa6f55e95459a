"""The software behind a result."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = ("dcenode", "numpy", "scipy", "scikit-learn", "scikit-image", "torch", "timm")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
