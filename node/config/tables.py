"""What the tables of the config file have in common."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):  # `days = true` would be one day
        raise ValueError("write a number, or leave it out")
    return value


_Number = Annotated[float, BeforeValidator(_no_boolean)]
# The upper bounds keep out `inf`, and values that overflow a timer or a date.
Seconds = Annotated[_Number, Field(gt=0, le=1_000_000)]
Days = Annotated[_Number, Field(gt=0, le=36_500)]
Megabytes = Annotated[_Number, Field(gt=0, le=1_000_000)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
