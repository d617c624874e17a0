"""Picks from Kueue's log, which is about everyone, the lines that one run may keep."""

import re
from collections.abc import Iterable

from kueuebench.diagnose.logs.lines import NAME

_NAMESPACE = re.compile(rf'"[Nn]amespace": ?"({NAME})"')
_NESTED = re.compile(rf'"name": ?"({NAME})", ?"namespace":|"namespace": ?"{NAME}", ?"name": ?"({NAME})"')
_SLASHED = re.compile(r"(?<![-\w./:])([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9.]*+)(?![\w/]|:\d)")
# These name another Workload by its UID or its queue.
_PREEMPTION = re.compile(r"[Pp]reempt(?:ed|or|ing|ee)|UID: ")


def own_lines(log: Iterable[str], namespace: str, prefix: str, local_queues: set[str]) -> list[str]:
    """Those that name the namespace, no other, and in it nothing but the run's objects and its queues."""

    def is_own(line: str) -> bool:
        plain = line.replace('\\"', '"')
        slashed = _SLASHED.findall(plain)
        namespaces = {*_NAMESPACE.findall(plain), *(first for first, _ in slashed)}
        names = {*(a or b for a, b in _NESTED.findall(plain)), *(name for _, name in slashed)}
        known = all(prefix in name or name in local_queues for name in names)
        return namespaces == {namespace} and known and not _PREEMPTION.search(plain)

    return [line for line in log if namespace in line and is_own(line)]
