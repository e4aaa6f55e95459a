"""What the tables of the config file have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The upper bounds keep out `inf`, and values that overflow a timer or a date.
Seconds = Annotated[float, Field(gt=0, le=1_000_000)]
Days = Annotated[float, Field(gt=0, le=36_500)]
Megabytes = Annotated[float, Field(gt=0, le=1_000_000)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
