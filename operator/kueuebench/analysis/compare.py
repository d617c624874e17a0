"""Two sets of repeats, compared. Jobs of one step share its luck, so the step is the sample, not the Job."""

import math
import statistics
from collections.abc import Iterator

from kueuebench.analysis import estimates
from kueuebench.analysis.estimates import Difference, Estimate, Subject, judged_together
from kueuebench.api.plan import DIRECT
from kueuebench.api.record import Repeat

MIN_CHANGE = estimates.MIN_CHANGE
MIN_MILLISECONDS = estimates.MIN_MILLISECONDS
CONFIDENCE = 0.90
"""For all the gates together. One side raises an alarm, so the noise between repeats does in at most 5% of pairs."""
PARTS_ALPHA = 0.05
"""For the figures of all classes and queues together."""

GATES = ["admissionLatency.p50", "admissionLatency.p95", "turnaround.p95", "completedPerHour"]
SHOWN = ["overhead.p50", "controlPlane.kueueCpu", "controlPlane.kueuePeakMemory", "controlPlane.apiserverP95"]


def _figures(repeat: Repeat) -> Iterator[tuple[Subject, int]]:
    group = repeat.scenario, repeat.variant, repeat.count
    for metric in GATES + SHOWN:
        if metric in repeat.figures:
            yield Subject(*group, metric), repeat.figures[metric]
    for name, figures in (repeat.classes or {}).items():
        yield from ((Subject(*group, metric, job_class=name), value) for metric, value in figures.items())
    for name, figures in (repeat.queues or {}).items():
        yield from ((Subject(*group, metric, queue=name), value) for metric, value in figures.items())


def _logs(repeats: list[Repeat]) -> dict[Subject, list[float]]:
    found: dict[Subject, list[float]] = {}
    for repeat in repeats:
        for subject, value in _figures(repeat):
            found.setdefault(subject, []).append(math.log(max(1, value)))
    return found


def _is_part(subject: Subject) -> bool:
    return bool(subject.job_class or subject.queue)


def _gates(subject: Subject) -> bool:
    return (subject.metric in GATES or _is_part(subject)) and subject.variant != DIRECT


def _unpaired(base: list[Repeat], new: list[Repeat]) -> list[Estimate]:
    before = _logs(base)
    return [Estimate.unpaired(s, _gates(s), before[s], values) for s, values in _logs(new).items() if s in before]


def compare(base: list[Repeat], new: list[Repeat]) -> list[Difference]:
    """Of whole steps: Student's t on the logarithms, with the confidence shared out over the gates (Bonferroni)."""
    whole = [estimate for estimate in _unpaired(base, new) if not _is_part(estimate.subject)]
    alpha = (1 - CONFIDENCE) / max(1, sum(estimate.gates for estimate in whole))
    return [estimate.difference(alpha) for estimate in whole]


def compare_parts(base: list[Repeat], new: list[Repeat]) -> list[Difference]:
    """Of each class and queue."""
    return judged_together([estimate for estimate in _unpaired(base, new) if _is_part(estimate.subject)], PARTS_ALPHA)


def compare_rounds(rounds: list[tuple[list[Repeat], list[Repeat]]], alpha: float) -> list[Difference]:
    """Of whole steps, classes and queues. A round's repeats share its sandbox, so the round is the sample."""
    pairs: dict[Subject, tuple[list[float], list[float]]] = {}
    for base, new in rounds:
        before = _logs(base)
        for subject, values in _logs(new).items():
            if subject in before:
                of_base, of_new = pairs.setdefault(subject, ([], []))
                of_base.append(statistics.fmean(before[subject]))
                of_new.append(statistics.fmean(values))
    return judged_together([Estimate.paired(s, _gates(s), *sides) for s, sides in pairs.items()], alpha)


def regressions(differences: list[Difference]) -> list[Difference]:
    return [difference for difference in differences if difference.gates and difference.judgement == "Regression"]


def can_tell(differences: list[Difference]) -> bool:
    gates = [difference for difference in differences if difference.gates]
    return bool(gates) and all(difference.judgement != "TooFewRepeats" for difference in gates)
