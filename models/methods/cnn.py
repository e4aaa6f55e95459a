"""What the paper's three CNN methods share: a backbone that reads tiles."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from dcenode.models.backbones import Backbone
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import Arrays, Method, Rows
from dcenode.models.tiles import paper_tiles


@dataclass(frozen=True)
class CnnMethod(Method):
    per_slice = True

    backbone: Backbone
    tile_scale: float = 1.1

    @property
    def backbone_name(self) -> str:
        return self.backbone.name

    def tiles(self, lesion: Lesion) -> Rows:
        return paper_tiles(lesion, self.tile_scale, self.backbone.input_px)

    def settings(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"backbone": self.backbone.settings()}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], assets: Arrays) -> Self:
        return cls(**{**settings, "backbone": Backbone.restore(settings["backbone"], assets)})
