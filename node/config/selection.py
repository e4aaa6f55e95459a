"""How a site steers the choice of series and ROIs."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}") from error
    return pattern


Patterns = tuple[Annotated[str, AfterValidator(_compiles)], ...]


class Selection(BaseModel):
    """The `[selection]` table. Patterns are regular expressions, searched in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    lesion_rois: Patterns = ()
    ignore_rois: Patterns = ()
    prefer_series: Patterns = ()
    ignore_series: Patterns = ()
    breast_signs: Patterns = ()
    max_lesion_cm3: float = Field(default=500, gt=0)


def matches(patterns: Patterns, text: str) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)
