"""A replay's report in sentences and tables, for the terminal, Markdown and the page alike."""

from collections.abc import Callable, Iterator

from kueuebench.replay.figures import NOTICEABLE, unit_of
from kueuebench.replay.results import ArmResult, Change, Comparison, Group, Report, Spread, Waits
from kueuebench.report.table import ABSENT, Table
from kueuebench.report.text import counted

METHOD = (
    "Kueue made each decision while a virtual clock stood still, so these waits hold no time for Kueue to work, and "
    "none for pods to start or stop. A preempted job starts again from the beginning. "
    "Arrivals are fixed, although real users react to their waits."
)
MOST_NAMED = 4
_WAIT = "the time from a job's arrival to its first start"
_SLOWDOWN = "a job's whole time over its run time, or over 10 s if that is longer; at least 1"
_MEANINGS = {
    "Never started": "jobs that Kueue never admitted",
    "Still waiting": "jobs that had not started when the replay was cut short",
    "Never resumed": "jobs that were preempted and not admitted again",
    "Preemptions": "times that a job was preempted",
    **{f"Wait {figure}": _WAIT for figure in ("mean", "p50", "p95", "p99")},
    **{f"Slowdown {figure}": _SLOWDOWN for figure in ("mean", "p95")},
    **{f"Real {figure}": "the wait that the trace records" for figure in ("mean", "p50", "p95")},
    **{f"Replay {figure}": "the same jobs' wait in the replay" for figure in ("mean", "p50", "p95")},
    "Used": "the mean use, as a share of the nominal quota; above 100% is borrowed",
    "Used, net of lost work": "the same, less what preempted jobs had done",
    "Finish sooner": "jobs that end earlier than in the base",
    "Finish later": "jobs that end later than in the base",
    "Never finish": "the change in the number of jobs that never end",
}
_UNITS = (("days", 86400, 3), ("h", 3600, 1.5), ("min", 60, 1.5))
"""Each with its seconds, and from how many of it on it is used."""


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    for name, size, least in _UNITS:
        if seconds >= least * size:
            return f"{seconds / size:,.1f} {name}"
    return f"{seconds:.3g} s"


def _percent(part: float | None) -> str:
    return ABSENT if part is None else f"{part:.1%}"


def _title(subject: Group | Change) -> str:
    return f"{subject.queue} at priority {subject.priority}"


def _key(subject: Group | Change) -> list[str]:
    return [subject.queue or "All", subject.priority or ""]


def _gist(arm: ArmResult) -> str:
    total = arm.total
    parts = [counted(total.jobs, "job")]
    if total.wait:
        parts.append(f"mean wait {duration(total.wait.mean_seconds)}, p95 {duration(total.wait.p95_seconds)}")
    if total.never_started:
        parts.append(f"{total.never_started:,} never started")
    if total.preemptions:
        parts.append(counted(total.preemptions, "preemption"))
    return f"{arm.name}{'' if arm.is_complete else ' (cut short)'}: {', '.join(parts)}."


def _how(change: Change) -> str:
    parts = []
    if change.delay_seconds is not None:
        parts.append(f"mean delay {duration(change.base_delay_seconds)} to {duration(change.delay_seconds)}")
    if change.unfinished:
        parts.append(f"{abs(change.unfinished):,} {'more' if change.unfinished > 0 else 'fewer'} never finish")
    return ", and ".join(parts) or "no job finishes in either"


def _size(change: Change) -> tuple[int, float]:
    return abs(change.unfinished), abs((change.delay_seconds or 0) - (change.base_delay_seconds or 0))


def _winners_and_losers(comparison: Comparison) -> list[str]:
    sentences = [f"{comparison.arm} against {comparison.base}: {_how(comparison.total)} over all jobs."]
    is_mixed = any(change.verdict == "Mixed" for change in comparison.groups)
    for verdict in ("Wins", "Loses", "Mixed"):
        changes = sorted((each for each in comparison.groups if each.verdict == verdict), key=_size, reverse=True)
        named = [f"{_title(change)} ({_how(change)})" for change in changes[:MOST_NAMED]]
        if len(changes) > MOST_NAMED:
            named.append(f"{len(changes) - MOST_NAMED} more")
        if named:
            sentences.append(f"{verdict}: {'; '.join(named)}.")
        elif not is_mixed and verdict != "Mixed":
            sentences.append(f"Nobody {verdict.lower()}.")
    return sentences


def opening(report: Report) -> list[list[str]]:
    """Each headline, with the sentences that go into its details."""
    return [*([_gist(arm)] for arm in report.arms), *map(_winners_and_losers, report.comparisons)]


def headlines(report: Report) -> list[str]:
    return [" ".join(sentences) for sentences in opening(report)]


def _spread(spread: Spread) -> str:
    if not spread.differing_jobs:
        return f"The starts were the same in {spread.passes} passes."
    return (
        f"Over {spread.passes} passes, the starts of {counted(spread.differing_jobs, 'job')} differed, and the mean "
        f"wait ran from {duration(spread.least_mean_wait_seconds)} to {duration(spread.most_mean_wait_seconds)}."
    )


def caveats(report: Report) -> list[str]:
    """What all arms have in common is said once."""
    said: dict[str, list[str]] = {}
    for arm in report.arms:
        for note in [*arm.doubts, *arm.notes, *([_spread(arm.spread)] if arm.spread else [])]:
            said.setdefault(note, []).append(arm.name)
    found = [note if len(names) == len(report.arms) else f"{', '.join(names)}: {note}" for note, names in said.items()]
    if report.arms_not_run:
        found.append(f"The replay was cut short before {', '.join(report.arms_not_run)}.")
    if report.dropped_rows:
        found.append(
            f"The replay dropped {report.dropped_rows:,} of the trace's {counted(report.rows, 'row')}. "
            "If those were work that needed quota, the waits may be too low."
        )
    if report.guessed_run_times:
        found.append(
            f"The run times of {report.guessed_run_times:,} of {counted(report.jobs, 'job')} are guesses or lower "
            "bounds, as where they had not ended when the record did. The waits of the jobs behind them may be too low."
        )
    if report.left_out:
        found.append(f"The set-up was replayed without {', '.join(report.left_out)}.")
    if report.requeue_delay_seconds:
        found.append(
            f"Jobs that did not fit were tried again {duration(report.requeue_delay_seconds)} after quota was freed."
        )
    if carried_over := report.arms[0].total.carried_over:
        found.append(
            f"The record began with {counted(carried_over, 'job')} running or waiting. "
            "Those take quota, and are in no wait or slowdown."
        )
    return found


def source(report: Report) -> str:
    return f"{report.trace} ({report.format}): {counted(report.rows, 'row')} gave {counted(report.jobs, 'job')}."


def _rows(report: Report) -> Iterator[tuple[ArmResult, Group]]:
    """The arms of a group stand together, and the total comes last."""
    by_key: dict[tuple[str | None, str | None], list[tuple[ArmResult, Group]]] = {}
    for arm in report.arms:
        for group in [*arm.groups, arm.total] if len(arm.groups) > 1 else arm.groups:
            by_key.setdefault((group.queue, group.priority), []).append((arm, group))
    for rows in by_key.values():
        yield from rows


def _by_group(
    report: Report, title: str, columns: dict[str, Callable[[Group], str]], meanings: dict[str, str] = _MEANINGS
) -> Table:
    has_arms = len(report.arms) > 1
    rows = [
        [*_key(group), *[arm.name] * has_arms, *(show(group) for show in columns.values())]
        for arm, group in _rows(report)
    ]
    return Table(title, ["Queue", "Priority", *["Arm"] * has_arms, *columns], rows, 2 + has_arms, meanings)


def _time(of: Callable[[Group], Waits | None], figure: str) -> Callable[[Group], str]:
    return lambda group: duration(getattr(of(group), f"{figure}_seconds", None))


def _waits(report: Report) -> Table:
    columns: dict[str, Callable[[Group], str]] = {
        "Jobs": lambda group: f"{group.jobs:,}",
        "Never started": lambda group: f"{group.never_started:,}",
    }
    if any(arm.total.still_waiting for arm in report.arms):
        columns["Still waiting"] = lambda group: f"{group.still_waiting:,}"
    for figure in ("mean", "p50", "p95", "p99"):
        columns[f"Wait {figure}"] = _time(lambda group: group.wait, figure)
    columns["Slowdown mean"] = lambda group: f"{group.slowdown.mean:,.2f}" if group.slowdown else ABSENT
    columns["Slowdown p95"] = lambda group: f"{group.slowdown.p95:,.2f}" if group.slowdown else ABSENT
    return _by_group(report, "Waits and bounded slowdown", columns)


def _work(report: Report, resource: str) -> Table:
    # A group that held none of a resource has no entry for it. Nor has anyone where it could not be measured.
    is_known = any(resource in arm.total.utilisation for arm in report.arms)
    used, lost = f"Utilisation of {resource}", f"Lost work, {unit_of(resource)[1]}-hours"
    columns: dict[str, Callable[[Group], str]] = {
        used: lambda group: _percent(group.utilisation.get(resource, 0 if is_known else None)),
        "Preemptions": lambda group: f"{group.preemptions:,}",
        lost: lambda group: f"{group.lost_work_hours.get(resource, 0):,.2f}",
    }
    meanings = _MEANINGS | {used: "its mean share of all queues' quota", lost: "what preempted jobs had done"}
    if any(arm.total.never_resumed for arm in report.arms):
        columns["Never resumed"] = lambda group: f"{group.never_resumed:,}"
    return _by_group(
        report, f"Use of all the quota over {duration(report.utilisation_seconds)}, and lost work", columns, meanings
    )


def _against_real(report: Report) -> Table:
    columns: dict[str, Callable[[Group], str]] = {"Jobs": lambda g: f"{g.real_wait.jobs if g.real_wait else 0:,}"}
    for figure in ("mean", "p50", "p95"):
        columns[f"Real {figure}"] = _time(lambda group: group.real_wait, figure)
        columns[f"Replay {figure}"] = _time(lambda group: group.replayed_wait, figure)
    return _by_group(report, "The trace's real waits beside the replay's", columns)


def _quota(report: Report) -> Table:
    has_arms = len(report.arms) > 1
    uses = [(use, arm) for arm in report.arms for use in arm.quota]
    rows = [
        [
            use.cluster_queue,
            use.resource,
            *[arm.name] * has_arms,
            use.nominal,
            _percent(use.utilisation),
            _percent(use.net_utilisation),
        ]
        for use, arm in sorted(uses, key=lambda each: (each[0].cluster_queue, each[0].resource))
    ]
    headings = ["ClusterQueue", "Resource", *["Arm"] * has_arms, "Nominal quota", "Used", "Used, net of lost work"]
    return Table("Use of each ClusterQueue's own quota", headings, rows, 2 + has_arms, _MEANINGS)


def _changes(comparison: Comparison) -> Table:
    changes = [*comparison.groups, comparison.total] if len(comparison.groups) > 1 else comparison.groups
    rows = [
        [
            *_key(change),
            change.verdict,
            duration(change.base_delay_seconds),
            duration(change.delay_seconds),
            f"{change.sooner:,}",
            f"{change.later:,}",
            f"{change.unfinished:+,}" if change.unfinished else "0",
        ]
        for change in changes
    ]
    delays = [f"Mean delay, {comparison.base}", f"Mean delay, {comparison.arm}"]
    headings = ["Queue", "Priority", "Verdict", *delays, "Finish sooner", "Finish later", "Never finish"]
    meanings = _MEANINGS | dict.fromkeys(delays, "the time that a job loses, waiting or preempted")
    return Table(f"Who wins and who loses with {comparison.arm}", headings, rows, 3, meanings)


def tables(report: Report) -> list[Table]:
    found = [*map(_changes, report.comparisons), _waits(report)]
    if any(arm.total.real_wait for arm in report.arms):
        found.append(_against_real(report))
    if report.main_resource:
        found += [_work(report, report.main_resource), _quota(report)]
    return [table.condensed() for table in found]


def method(report: Report) -> str:
    if not report.comparisons:
        return METHOD
    return (
        f"{METHOD} A job's delay is all the time that it loses, waiting or preempted. A group wins or loses if more "
        f"or fewer of its jobs finish, or if its mean delay changes by {NOTICEABLE:.0%} or more. Mixed is both at once."
    )
