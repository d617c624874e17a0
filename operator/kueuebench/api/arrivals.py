"""The pace at which Jobs are sent, as a spec states it and a plan stores it."""

from typing import Annotated, Literal

from pydantic import Field

from kueuebench.api import ranges
from kueuebench.api.base import Input

MIN_RATE = 0.000001
MAX_RATE = 100_000


def _check_least(rate: float) -> None:
    if rate < MIN_RATE:
        raise ValueError(f"{rate} is under the limit of {MIN_RATE:f}; raise it")


Rate = Annotated[float, Field(gt=0, le=MAX_RATE), ranges.on_user_input(_check_least)]


class Arrivals(Input):
    """The pace at which Jobs are sent. A slow apiserver does not lower it, except with ClosedLoop."""

    per_second: Rate
    """Jobs per second."""
    pattern: Literal["Constant", "Poisson", "ClosedLoop"] | None = None
    """Constant (the default), Poisson or ClosedLoop. ClosedLoop sends each Job 1/perSecond seconds after the apiserver
    has answered for the previous one."""
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Seeds Poisson arrivals; 0 by default. The same seed gives the same times in every run."""
