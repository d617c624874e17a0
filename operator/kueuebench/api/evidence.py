"""evidence.json: the state of a failed step's objects just before teardown."""

from typing import Literal

import orjson
from pydantic import Field

from kueuebench.api.base import Model

EVIDENCE = "evidence.json"


class Observation(Model):
    """Objects in the same state are one observation."""

    step: int
    kind: str
    """A kind of object, or Ending, Progress, Queueing, Neighbours, Webhook, Kueue, KueueLog or Gap."""
    state: str | None = None
    reason: str | None = None
    count: int = 1
    message: str | None = None
    names: list[str] | None = None
    """A few of the objects."""
    nodes: list[str] | None = None
    conditions: list[str] | None = None
    """Those of the first of them."""
    at: str | None = None


class Evidence(Model):
    format_version: Literal[1] = 1
    observations: list[Observation] = Field(default_factory=list)

    def dump(self) -> bytes:
        """One observation to a line, so that a diagnosis can cite it."""
        rows = b",\n".join(orjson.dumps(observation.wire()) for observation in self.observations)
        return b'{"formatVersion":%d,"observations":[\n%s\n]}\n' % (self.format_version, rows)
