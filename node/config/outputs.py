"""The kinds of DICOM object that a result is made of."""

from typing import Literal, get_args

ObjectKind = Literal["report", "key-image", "kinetic-map", "pdf"]
OBJECT_KINDS: tuple[ObjectKind, ...] = get_args(ObjectKind)
DEFAULT_OBJECTS: tuple[ObjectKind, ...] = ("report", "key-image")
