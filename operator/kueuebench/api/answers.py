"""What a check, or a scenario type's proof, has to say."""

from dataclasses import dataclass

from kueuebench.api.log import Event
from kueuebench.api.results import Outcome

MAX_EVIDENCE = 6


@dataclass(frozen=True)
class Answer:
    """An outcome with its reason, and the events that show it."""

    outcome: Outcome
    message: str
    evidence: tuple[Event, ...] = ()
    required: bool = False
    """Whether NotCheckable keeps the run from passing."""
    needs_validity: bool = False
    """Whether it means nothing in a scenario that is not valid."""
    metric: str | None = None
    """The figure that a threshold bounds."""


def passed(message: str) -> Answer:
    return Answer("Passed", message)


def failed(message: str, *evidence: Event) -> Answer:
    return Answer("Failed", message, evidence)


def not_checkable(message: str, *, required: bool = False) -> Answer:
    return Answer("NotCheckable", message, required=required)
