"""Conditions, as kstatus reads them."""

from datetime import UTC, datetime
from typing import Literal

from kueuebench.api.base import Model

State = Literal["True", "False", "Unknown"]
MAX_MESSAGE = 2000


class Condition(Model):
    """One aspect of the object's state."""

    type: str
    """The condition's name."""
    status: State
    """True, False or Unknown."""
    reason: str
    """The reason, in CamelCase."""
    message: str = ""
    """The reason, as a human-readable message."""
    last_transition_time: str
    """When status last changed."""
    observed_generation: int | None = None
    """The generation that this condition describes."""


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def clip(text: str, length: int = MAX_MESSAGE) -> str:
    """At most `length` bytes of the text."""
    encoded = text.encode(errors="replace")
    return text if len(encoded) <= length else encoded[: length - 3].decode(errors="ignore") + "..."


def find(conditions: list[Condition], kind: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == kind), None)


def put(conditions: list[Condition], kind: str, status: State, reason: str, message: str = "") -> None:
    old = find(conditions, kind)
    since = old.last_transition_time if old and old.status == status else timestamp()
    new = Condition(type=kind, status=status, reason=reason, message=clip(message), last_transition_time=since)
    if old:
        conditions[conditions.index(old)] = new
    else:
        conditions.append(new)


def _drop(conditions: list[Condition], *kinds: str) -> None:
    conditions[:] = [condition for condition in conditions if condition.type not in kinds]


def mark_working(conditions: list[Condition], reason: str, message: str) -> None:
    put(conditions, "Ready", "Unknown", reason, message)
    put(conditions, "Reconciling", "True", reason, message)
    _drop(conditions, "Stalled")


def mark_ready(conditions: list[Condition], reason: str, message: str) -> None:
    put(conditions, "Ready", "True", reason, message)
    _drop(conditions, "Reconciling", "Stalled")


def mark_stalled(conditions: list[Condition], reason: str, message: str) -> None:
    put(conditions, "Ready", "False", reason, message)
    put(conditions, "Stalled", "True", reason, message)
    _drop(conditions, "Reconciling")
