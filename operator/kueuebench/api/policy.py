"""What a run must achieve to pass."""

import difflib
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from kueuebench.api import ranges, units
from kueuebench.api.base import (
    Duration,
    Input,
    ObjectName,
    Percent,
    PositiveDuration,
    Quantity,
    Rule,
    ShortName,
    number_or_text,
    number_or_text_schema,
    text,
    text_schema,
)
from kueuebench.api.captions import DIRECT
from kueuebench.api.figures import BOUND, CLASS_FIGURES, FIGURES, RESULT_FIGURES, TIMES

if TYPE_CHECKING:
    from kueuebench.api.plan import Step


def _known_metric(name: Any) -> str:
    if not isinstance(name, str) or name not in FIGURES:
        close = difflib.get_close_matches(str(name), FIGURES, n=1)
        hint = f"did you mean {close[0]}?" if close else "use a name such as admissionLatency.p95 (see docs/metrics.md)"
        raise ValueError(f"{str(name)[:80]!r} is not a result figure; {hint}")
    return name


def _check_bound_range(bound: int | str) -> None:
    """1m is both a duration and a quantity, and gets the wider range of the two."""
    size = str(bound).removeprefix("-")
    if size.endswith("%"):
        ranges.PERCENTAGES.check(size)
    elif re.fullmatch(units.QUANTITY, size):
        ranges.QUANTITIES.check(size)
    else:
        ranges.DURATIONS.check(size)


Metric = Annotated[str, PlainValidator(_known_metric), WithJsonSchema({"type": "string", "enum": list(FIGURES)})]
Bound = Annotated[
    int | str,
    number_or_text(BOUND, "a bound; write it like 2s, 2Gi, 99% or 100"),
    ranges.on_user_input(_check_bound_range),
    number_or_text_schema(BOUND),
]
_PartOfAll = Annotated[Percent, ranges.on_user_input(replace(ranges.PERCENTAGES, most="100%").check)]
_CLASS = r"[a-z0-9]([-a-z0-9./:]*[a-z0-9])?"
_ClassName = Annotated[
    str,
    text(_CLASS, "the name of a class, such as small or, if observed, vision/main:high", 253),
    text_schema(_CLASS, 253),
]
_NEEDS_TIME = [name for name, figure in FIGURES.items() if figure.needs_unit and figure.unit in TIMES]
_NEEDS_PERCENT = [name for name, figure in FIGURES.items() if figure.needs_unit and figure.unit not in TIMES]
_PER_CLASS_ONLY = [name for name in CLASS_FIGURES if name not in RESULT_FIGURES]


def _unit_rule(side: str) -> Rule:
    """CEL's cost limit allows only a look at the last letter. `Threshold._units` does the rest."""

    def ends(*suffixes: str) -> str:
        return f"(type(self.{side}) == string && ({' || '.join(f'self.{side}.endsWith({s!r})' for s in suffixes)}))"

    return Rule(
        f"!has(self.{side}) || (self.metric in {_NEEDS_TIME} ? {ends('s', 'm', 'h')} : "
        f"self.metric in {_NEEDS_PERCENT} ? {ends('%')} : "
        f"(self.metric.endsWith('seconds') || !{ends('s', 'h')}) && (self.metric.endsWith('Points') || !{ends('%')}))",
        lambda _: True,
        f"{side} is not in the metric's unit; write a time like 2s, a ratio like 99%, bytes like 2Gi, a count like 100",
    )


class Threshold(Input):
    """A bound on a result figure. It must hold in every result that it selects."""

    rules = (
        Rule("has(self.min) || has(self.max)", lambda t: (t.min, t.max) != (None, None), "set min, max or both"),
        Rule(
            f"has(self.className) ? self.metric in {list(CLASS_FIGURES)} : !(self.metric in {_PER_CLASS_ONLY})",
            lambda t: t.metric in (RESULT_FIGURES if t.class_name is None else CLASS_FIGURES),
            "className goes with a figure of results[].classes, and those that exist only there need it",
        ),
        _unit_rule("min"),
        _unit_rule("max"),
    )

    metric: Metric
    """A figure of status.results, with or without its unit suffix, such as admissionLatency.p95."""
    scenario: ShortName | None = None
    """Only this scenario's results."""
    variant: Annotated[str, Field(min_length=1, max_length=40)] | None = None
    """Only this variant's. By default every variant but direct."""
    count: Annotated[int, Field(ge=1)] | None = None
    """Only the results at this count."""
    class_name: _ClassName | None = None
    """The figure of this class, in a scenario that has classes."""
    min: Bound | None = None
    """The lowest value that passes, such as 99%."""
    max: Bound | None = None
    """The highest value that passes, such as 2s or 2Gi."""

    @model_validator(mode="after")
    def _units(self) -> Self:
        for bound in (self.min, self.max):
            if bound is not None:
                FIGURES[self.metric].bound(bound)
        return self

    def applies_to(self, step: "Step") -> bool:
        """The classes of a step that observes are not known until it has ended."""
        return self.selects(*step.group) and (self.class_name in (None, *step.shapes) or step.watched is not None)

    def selects(self, scenario: str, variant: str, count: int) -> bool:
        if self.scenario not in (None, scenario) or self.count not in (None, count):
            return False
        if self.variant is None:
            return variant != DIRECT
        return variant == self.variant


class Policy(Input):
    """The default policy, for changing it."""

    min_completion: _PartOfAll = "100%"
    """The share of Jobs that must complete; 100% by default."""
    max_kueue_memory: Quantity = "2Gi"
    """The most memory that Kueue may use; by default its pod's limit, else 2Gi. Using over 80% of the pod's limit
    always fails."""
    max_kueue_restarts: Annotated[int, Field(ge=0)] = 0
    """How many times Kueue may restart; 0 by default. A restart that is allowed here still makes the run
    Inconclusive."""
    max_oom_kills: Annotated[int, Field(ge=0)] = 0
    """Jobs that may be killed for lack of memory; 0 by default."""
    max_apiserver_rise: Percent = "20%"
    """How far the apiserver's p95 may rise above its reference; 20% by default."""
    apiserver_floor: Duration = "1s"
    """An apiserver p95 under this always passes; 1s by default, which is Kubernetes' own latency objective."""
    require_telemetry: bool = True
    """Set false to let a run pass when Kueue's or the apiserver's metrics are missing, without the checks that need
    them."""
    stall_timeout: PositiveDuration = "5m"
    """The run ends when none of a step's Jobs has run or changed for this long; 5m by default."""


class Baseline(Input):
    """Earlier results to compare with. A regression beyond the noise fails the run."""

    rules = (
        Rule(
            "has(self.run) != has(self.lastPassed)",
            lambda b: (b.run is None) != (b.last_passed is None),
            "set exactly one of run and lastPassed",
        ),
    )

    run: ObjectName | None = None
    """A finished BenchmarkRun of this namespace."""
    last_passed: Annotated[int, Field(ge=1, le=50)] | None = None
    """The last N runs that passed, of the schedule that made this run."""
    schedule: ObjectName | None = None
    """With lastPassed: take them from this BenchmarkSchedule's history instead."""
