"""What the methods with a network share: a backbone that reads tiles."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from dcenode.models.backbones import Backbone
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Method, Rows
from dcenode.models.tiles import paper_tiles


@dataclass(frozen=True)
class BackboneMethod(Method):
    backbone: Backbone

    @property
    def backbone_name(self) -> str:
        return self.backbone.name

    def settings(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"backbone": self.backbone.settings()}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], assets: Arrays) -> Self:
        return cls(**{**settings, "backbone": Backbone.restore(settings["backbone"], assets)})


@dataclass(frozen=True)
class CnnMethod(BackboneMethod):
    """The paper's three, which score each slice of one phase."""

    per_slice = True

    tile_scale: float = 1.1

    def tiles(self, lesion: Lesion) -> Rows:
        return paper_tiles(lesion, self.tile_scale, self.backbone.input_px)
