"""A threshold against a result."""

from kueuebench.api.figures import FIGURES
from kueuebench.api.policy import Threshold
from kueuebench.api.results import ClassResult, Outcome, Result


def judge(threshold: Threshold, result: Result) -> tuple[Outcome, str]:
    figure = FIGURES[threshold.metric]
    subject: Result | ClassResult | None = result
    if threshold.class_name:
        subject = next((entry for entry in result.classes or [] if entry.name == threshold.class_name), None)
    where = f"{result.variant}, count {result.count}" + (
        f", class {threshold.class_name}" if threshold.class_name else ""
    )
    value = figure.read(subject) if subject else None
    if value is None:
        why = "; ".join(omission.reason for omission in result.omitted or []) or "this result has no such figure"
        return "NotCheckable", f"{threshold.metric} was not measured ({where}): {why}"
    if result.partial:
        return "NotCheckable", f"{threshold.metric} is partial ({where}): a step was cut short"
    seen = f"{threshold.metric} is {figure.show(value)} ({where})"
    if threshold.max is not None and value > figure.bound(threshold.max):
        return "Failed", f"{seen}, above the max of {threshold.max}"
    if threshold.min is not None and value < figure.bound(threshold.min):
        return "Failed", f"{seen}, below the min of {threshold.min}"
    bounds = [
        f"{side} {bound}" for side, bound in (("min", threshold.min), ("max", threshold.max)) if bound is not None
    ]
    return "Passed", f"{seen}, within {' and '.join(bounds)}"
