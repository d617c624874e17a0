"""A threshold against a result."""

import math

from kueuebench.api.figures import FIGURES
from kueuebench.api.policy import Threshold
from kueuebench.api.results import ClassResult, Outcome, Result

MOST_NAMED = 8


def _subject(threshold: Threshold, result: Result) -> Result | ClassResult | None:
    if threshold.class_name:
        return next((entry for entry in result.classes or [] if entry.name == threshold.class_name), None)
    return result


def margin(threshold: Threshold, result: Result) -> float:
    """How far the figure is within its nearer bound. It is negative beyond one, and infinite if not measured."""
    figure = FIGURES[threshold.metric]
    subject = _subject(threshold, result)
    value = figure.read(subject) if subject else None
    if value is None:
        return math.inf
    below_max = math.inf if threshold.max is None else figure.bound(threshold.max) - value
    above_min = math.inf if threshold.min is None else value - figure.bound(threshold.min)
    return float(min(below_max, above_min))


def _where(threshold: Threshold, result: Result, subject: Result | ClassResult | None) -> str:
    if not threshold.class_name:
        return result.caption
    if subject is None or result.partial or result.observed:
        return f"class {threshold.class_name} of the {result.caption}"
    return f"class {threshold.class_name}, {subject.submitted // result.repeats:,} of {result.caption}"


def judge(threshold: Threshold, result: Result) -> tuple[Outcome, str]:
    figure = FIGURES[threshold.metric]
    subject = _subject(threshold, result)
    where = _where(threshold, result, subject)
    value = figure.read(subject) if subject else None
    lower_bound = FIGURES.get(f"observed.atLeast.{threshold.metric}")
    at_least = lower_bound.read(subject) if lower_bound and subject and not result.partial else None
    counting = f"at least {figure.show(at_least or 0)} counting the Workloads that did not get that far"
    if at_least is not None and threshold.max is not None and at_least > figure.bound(threshold.max):
        return "Failed", f"{threshold.metric} is {counting} ({where}), above the max of {threshold.max}"
    if subject is None and result.observed:
        known = ", ".join(entry.name for entry in (result.classes or [])[:MOST_NAMED]) or "none"
        return "NotCheckable", f"no Workload of class {threshold.class_name} was seen; the classes are: {known}"
    if value is None:
        why = "; ".join(omission.reason for omission in result.omitted or []) or "this result has no such figure"
        return "NotCheckable", f"{threshold.metric} was not measured ({where}): {why}"
    if result.partial:
        return "NotCheckable", f"{threshold.metric} is partial ({where}): a step was cut short"
    seen = f"{threshold.metric} is {figure.show(value)}{'' if at_least is None else f', and {counting}'} ({where})"
    if threshold.max is not None and value > figure.bound(threshold.max):
        return "Failed", f"{seen}, above the max of {threshold.max}"
    if threshold.min is not None and value < figure.bound(threshold.min):
        return "Failed", f"{seen}, below the min of {threshold.min}"
    bounds = [
        f"{side} {bound}" for side, bound in (("min", threshold.min), ("max", threshold.max)) if bound is not None
    ]
    return "Passed", f"{seen}, within {' and '.join(bounds)}"
